"""Samples compared like with like: within cells of reaction, source charge and Ex/A."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.events import joined_columns
from nimrod_ml.core.limits import MAX_CHARGE
from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array, ratio
from nimrod_ml.core.resampling import GROUPS
from nimrod_ml.response.observed import TITLES, partition_numbers
from nimrod_ml.source.table import SelectedEvents
from nimrod_ml.transition.sample import groups_of

FEATURES = {
    **{name: TITLES[name] for name in ("multiplicity", "largest", "helium", "imf")},
    "protons": "number of protons",
    "deuterons": TITLES["deuterons"],
    "tritons": "number of tritons",
    "lithium": "number of lithium nuclei",
    "hydrogen_energy": "energy of hydrogen across the beam",
    "helium_energy": "energy of helium across the beam",
    "fragment_energy": "energy of heavier fragments across the beam",
    "light_ahead": "number of light particles ahead of the source",
}
_FEWEST = 2.0  # events of each sample, in a cell that is used
_RIDGE = 1e-3
_UNITS = 32  # of the set network's hidden layer
_USUAL_ENERGY = 10.0  # MeV, of a fragment in its source's frame


def _hidden_sums(fragments: Particles, momenta: Array, kinetic: Array) -> dict[str, Array]:
    """The first layer of a set network: each unit sees one fragment at a time, and is summed.

    Its weights are random and fixed, so that only the last layer is trained, in one step.
    """
    z, a = fragments.z.astype(np.float32), fragments.a.astype(np.float32)
    forward = ratio(momenta[2], np.linalg.norm(momenta, axis=0))
    inputs = np.array(
        [
            np.log1p(z),
            (a - 2 * z) / np.sqrt(a),
            z == 1,
            z == 2,
            np.sqrt(np.abs(kinetic) / _USUAL_ENERGY),
            np.nan_to_num(forward),
        ],
        np.float32,
    )
    inputs -= np.array([[1.0], [0], [0.5], [0.3], [1.0], [0]], np.float32)  # about their means
    weights = np.random.default_rng(0).standard_normal((_UNITS, len(inputs) + 1), np.float32)
    return {
        f"unit {number}": fragments.total(np.maximum(own[:-1] @ inputs + own[-1] / 2, 0))
        for number, own in enumerate(weights)
    }


def _features(fragments: Particles, velocity: Array) -> dict[str, Array]:
    z, a = fragments.z, fragments.a
    momenta, kinetic = fragments.in_frame(velocity)
    px, py, pz = momenta
    across = (px**2 + py**2) / (2 * fragments.mass)
    each = {
        "protons": (z == 1) & (a == 1),
        "deuterons": (z == 1) & (a == 2),
        "tritons": (z == 1) & (a == 3),
        "lithium": z == 3,
        "hydrogen_energy": across * (z == 1),
        "helium_energy": across * (z == 2),
        "fragment_energy": across * (z >= 3),
        "light_ahead": (pz > 0) & (z > 0) & (z <= 2),
    }
    sums = partition_numbers(fragments) | {name: fragments.total(own) for name, own in each.items()}
    sums = {name: sums[name] for name in FEATURES} | _hidden_sums(fragments, momenta, kinetic)
    return {name: own.astype(np.float32) for name, own in sums.items()}


@dataclass(frozen=True)
class Sources:
    """Selected events. `features` [event, feature] has `FEATURES`, and then the hidden units."""

    ex_per_a: Array
    kind: Array
    """One number for each reaction and source charge."""
    weight: Array
    copies: Array
    """How many of the events share this one's parent."""
    is_test: Array
    features: Array

    @classmethod
    def of(cls, tables: Sequence[SelectedEvents], seed: int) -> Sources:
        named = joined_columns(
            _features(fragments, velocity)
            for table in tables
            for _, fragments, velocity in table.fragment_chunks()
        )
        ex_per_a, reaction, charge, weight, parent = (
            np.concatenate([table[name] for table in tables])
            for name in ("ex_per_a", "reaction", "z_source", "weight", "parent")
        )
        _, family, size = np.unique(parent, return_inverse=True, return_counts=True)
        kind, is_test = (
            reaction.astype(int) * (MAX_CHARGE + 1) + charge,
            groups_of(parent, seed) < GROUPS // 2,
        )
        features = np.stack(list(named.values()), axis=1)
        return cls(ex_per_a, kind, weight, size[family], is_test, features)

    def where(self, keep: Array) -> Sources:
        return Sources(*(values[keep] for values in vars(self).values()))


class Matched:
    """Some samples, each weighted to the same population of the cells that all of them fill."""

    def __init__(self, samples: Sequence[Sources], edges: Array) -> None:
        self.samples, self._bins = samples, len(edges) - 1
        kinds = np.unique(np.concatenate([own.kind for own in samples]))
        self._number = len(kinds) * self._bins
        self._cells = [
            np.searchsorted(kinds, own.kind) * self._bins + np.digitize(own.ex_per_a, edges[1:-1])
            for own in samples
        ]
        self._totals = np.array([self._summed(n, own.weight) for n, own in enumerate(samples)])
        squares = np.array(
            [self._summed(n, own.weight**2 * own.copies) for n, own in enumerate(samples)]
        )
        self._events = np.nan_to_num(ratio(self._totals**2, squares))
        is_filled = (self._events >= _FEWEST).all(axis=0)
        self._events = np.where(is_filled, self._events, np.inf)
        # A cell counts as much as its sparsest sample allows.
        self.share = np.nan_to_num(ratio(1.0, (1 / self._events).sum(axis=0)))

    def _summed(self, sample: int, values: Array) -> Array:
        return np.bincount(self._cells[sample], values, self._number)

    def _cell_means(self, sample: int, values: Array) -> Array:
        return np.nan_to_num(
            ratio(self._summed(sample, self.samples[sample].weight * values), self._totals[sample])
        )

    def means(self, values: Sequence[Array], parts: int = 1) -> tuple[Array, Array]:
        """Each sample's mean of its `values` in equal parts of the Ex/A bins, and the errors."""
        means = np.array([self._cell_means(n, own) for n, own in enumerate(values)])
        squares = np.array(
            [self._cell_means(n, own.astype(float) ** 2) for n, own in enumerate(values)]
        )
        of_means = np.maximum(squares - means**2, 0) / (self._events - 1)
        part = np.arange(self._number) % self._bins * parts // self._bins
        by_part = self.share[:, None] * (part[:, None] == np.arange(parts))
        total = by_part.sum(axis=0)
        return ratio(means @ by_part, total), ratio(np.sqrt(of_means @ by_part**2), total)

    def direction(self, columns: Sequence[Array]) -> Array:
        """Fisher's discriminant of `columns` [event, column]: higher in the first sample."""
        size = columns[0].shape[1]
        means, scatter = [], np.zeros((size, size))
        for n, own in enumerate(columns):
            cell, in_cells = (
                self._cells[n],
                np.column_stack([self._cell_means(n, column) for column in own.T]),
            )
            weight = (
                self.samples[n].weight * np.nan_to_num(ratio(self.share, self._totals[n]))[cell]
            )
            centred = (own - in_cells[cell].astype(np.float32)) * np.sqrt(weight, dtype=np.float32)[
                :, None
            ]
            scatter += centred.T @ centred
            means.append(self.share @ in_cells)
        return np.linalg.solve(
            scatter + np.diag(_RIDGE * scatter.diagonal() + 1e-9), means[0] - means[1]
        )
