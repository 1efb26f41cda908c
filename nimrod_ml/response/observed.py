"""Selected events as the response compares them: a few numbers each, summed in cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.events import joined_columns
from nimrod_ml.core.particles import MASS_MEASURED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.core.resampling import quantiles
from nimrod_ml.source.table import SelectedEvents

_CELL_EVENTS = 300  # in a cell, so that its sums are Gaussian
_BINS, _CHARGE_CLASSES = 24, 3  # at most
_OUTLIER = 3.0  # spreads; beyond, a square would let single events steer the fit
_SQUARED = ("multiplicity", "largest", "charge")
TITLES = {
    "events": "number of events",
    "multiplicity": "charged multiplicity",
    "largest": "largest fragment's share",
    "helium": "number of helium nuclei",
    "imf": "number of fragments with Z ≥ 3",
    "light_ahead": "light particles ahead",
    "deuterons": "number of deuterons",
    "deuteron_energy": "deuterons' energy",
    "deuteron_energy2": "deuterons' squared energy",
    "charge": "source's charge",
    "velocity": "source's velocity",
    "deflection": "source's deflection",
    "z_ahead": "charge ahead of the source",
    "z_near": "charge just behind the source",
    "z_between": "charge at mid-velocity",
    "e_outside": "transverse energy at mid-velocity",
    "energy_ahead": "energy of the light particles ahead",
}
SURROUNDINGS = ("z_ahead", "z_near", "z_between", "e_outside")  # columns of the events
_UNCLIPPED = ("deuteron_energy", "deuteron_energy2")


def equal_edges(ex_per_a: Array, weight: Array, bins: int) -> Array:
    """Of equal bins that hold all but the outermost events."""
    low, high = quantiles(ex_per_a, weight, [0.002, 0.998])
    return np.asarray(np.linspace(low, high, bins + 1))


def deuteron_sums(fragments: Particles, velocity: Array) -> dict[str, Array]:
    """The number of measured deuterons, and sums of their energy K across the beam, and of K².

    K is in MeV, in the source's frame. For any isotropic emission, Eq. 2 of Wang et al. (2020)
    gives T² = ⟨K²⟩/2.
    """
    own = fragments.where(
        (fragments.z == 1) & (fragments.a == 2) & (fragments.flags & MASS_MEASURED != 0)
    )
    px, py, _ = own.in_frame(velocity)[0]
    energy = (px**2 + py**2) / (2 * own.mass)
    return {
        "deuterons": own.counts,
        "deuteron_energy": own.total(energy),
        "deuteron_energy2": own.total(energy**2),
    }


def light_energy(fragments: Particles, velocity: Array) -> Array:
    """The kinetic energy of hydrogen and helium in the source's frame, in MeV."""
    own = fragments.where((fragments.z == 1) | (fragments.z == 2))
    return own.total(own.in_frame(velocity)[1])


def partition_numbers(fragments: Particles) -> dict[str, Array]:
    """Of each event's charged fragments; no event may be empty."""
    z = fragments.z
    return {
        "multiplicity": fragments.total(z > 0),
        "largest": np.maximum.reduceat(z, fragments.offsets[:-1]) / fragments.total(z),
        "helium": fragments.total(z == 2),
        "imf": fragments.total(z >= 3),
    }


def _of_fragments(
    fragments: Particles, velocity: Array, with_surroundings: bool
) -> dict[str, Array]:
    numbers = partition_numbers(fragments)
    if with_surroundings:
        # Ahead of the source there is little from other emitters, and behind it there is much.
        ahead = fragments.pz > fragments.energy * velocity[2][fragments.event]
        numbers["light_ahead"] = fragments.total(ahead & (fragments.z <= 2))
        fragments = fragments.where(ahead)
        numbers["energy_ahead"] = light_energy(fragments, velocity)
    return numbers | deuteron_sums(fragments, velocity)


@dataclass(frozen=True)
class Observed:
    """Reconstructed values. `numbers` describe the source's decay and the collision around it."""

    ex_per_a: Array
    charge: Array
    weight: Array
    numbers: dict[str, Array]

    def __len__(self) -> int:
        return len(self.weight)

    @classmethod
    def of(cls, events: SelectedEvents, with_surroundings: bool) -> Observed:
        numbers = joined_columns(
            _of_fragments(fragments, velocity, with_surroundings)
            for _, fragments, velocity in events.fragment_chunks()
        )
        numbers["charge"] = events["z_source"]
        if with_surroundings:
            velocity = events["beta"]
            numbers["velocity"] = velocity[:, 2]
            numbers["deflection"] = np.hypot(velocity[:, 0], velocity[:, 1])
            numbers |= {name: events[name] for name in SURROUNDINGS}
        numbers = {name: values.astype(np.float32) for name, values in numbers.items()}
        return cls(events["ex_per_a"], events["z_source"], events["weight"], numbers)

    @classmethod
    def joined(cls, parts: Sequence[Observed]) -> Observed:
        columns = joined_columns(
            {"ex": p.ex_per_a, "z": p.charge, "weight": p.weight} for p in parts
        )
        return cls(
            columns["ex"],
            columns["z"],
            columns["weight"],
            joined_columns(part.numbers for part in parts),
        )

    def take(self, rows: Array) -> Observed:
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        return Observed(self.ex_per_a[rows], self.charge[rows], self.weight[rows], numbers)

    @property
    def effective_events(self) -> float:
        return float(self.weight.sum() ** 2 / (self.weight @ self.weight))


class Cells:
    """Bins of reconstructed Ex/A within classes of charge, drawn up to suit the data."""

    def __init__(self, data: Observed, bins: int = _BINS) -> None:
        classes = int(np.clip(data.effective_events // (_CELL_EVENTS * bins), 1, _CHARGE_CLASSES))
        charges, share = np.unique(data.charge, return_inverse=True)
        share = np.bincount(share, data.weight).cumsum() / data.weight.sum()
        nearest = np.abs(share[:, None] - np.arange(1, classes) / classes).argmin(axis=0)
        self._charge_edges = np.setdiff1d(charges[nearest], charges[-1:])
        self._fine_edges = equal_edges(data.ex_per_a, data.weight, bins)[1:-1]
        shape = (len(self._charge_edges) + 1, bins)
        events = np.bincount(self._fine(data), data.weight, np.prod(shape)).reshape(shape)
        events *= data.effective_events / data.weight.sum()
        cells, self.number = [], 0
        for row in events:
            own = _merged(row)
            cells.append(self.number + own)
            self.number += own[-1] + 1
        self._cell_of = np.concatenate(cells)

        cell, weight = self.of(data), data.weight
        total, self._scales = np.bincount(cell, weight), {}
        ex, z = (
            _standard(np.bincount(cell, weight * own) / total, total)
            for own in (data.ex_per_a, data.charge)
        )
        self.trends = np.column_stack([np.ones(self.number), 0.5 * ex, 0.5 * z, 0.25 * ex * z])
        """[cell, trend]: the smooth ways in which a reference may be off in all cells at once."""
        for name, values in data.numbers.items():
            mean = np.bincount(cell, weight * values) / total
            spread = np.sqrt(np.bincount(cell, weight * (values - mean[cell]) ** 2) / total)
            if values.std() > 0:  # a number that is the same in a whole cell still needs a scale
                self._scales[name] = (
                    mean,
                    np.maximum(
                        spread, 0.3 * np.sqrt(total @ spread**2 / total.sum()) + 1e-3 * values.std()
                    ),
                )

    def _fine(self, events: Observed) -> Array:
        row = np.searchsorted(self._charge_edges, events.charge)
        return np.asarray(
            row * (len(self._fine_edges) + 1) + np.searchsorted(self._fine_edges, events.ex_per_a)
        )

    def of(self, events: Observed) -> Array:
        """Each event's cell."""
        return np.asarray(self._cell_of[self._fine(events)])

    @property
    def moment_names(self) -> list[str]:
        return [
            "events",
            *self._scales,
            *(f"{name} squared" for name in _SQUARED if name in self._scales),
        ]

    def moments(self, events: Observed) -> Array:
        """[event, moment]: 1, then each number in spreads about the data's mean in the cell."""
        cell, columns = self.of(events), {}
        for name, (mean, spread) in self._scales.items():
            limit = np.inf if name in _UNCLIPPED else _OUTLIER
            columns[name] = np.clip(
                (events.numbers[name] - mean[cell]) / spread[cell], -limit, limit
            )
        squares = [(columns[name] ** 2 - 1) / np.sqrt(2) for name in _SQUARED if name in columns]
        return np.column_stack([np.ones(len(cell)), *columns.values(), *squares]).astype(np.float32)


def _merged(events: Array) -> Array:
    """A number for each bin, such that neighbours share one until they have enough events."""
    merged, number, held = np.zeros(len(events), np.intp), 0, 0.0
    for index, own in enumerate(events):
        merged[index], held = number, held + own
        if held >= _CELL_EVENTS:
            number, held = number + 1, 0.0
    return np.minimum(merged, max(number - 1, 0))


def _standard(values: Array, weight: Array) -> Array:
    """In spreads about the mean; 0 if they are all alike."""
    offset = values - np.average(values, weights=weight)
    return np.asarray(offset / np.sqrt(np.average(offset**2, weights=weight) + 1e-6))
