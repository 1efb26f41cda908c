"""The ways in which the reference may be reweighted. All act on the truth, and all are smooth.

An event's weight is exp(design · parameters). The parameters are, in order: the Ex/A spectrum; then
the charge spectrum, smooth changes of the decay with Ex/A, and the simulator's knobs. All but the
spectrum's are scaled so that their prior is a unit normal.
"""

from copy import copy
from dataclasses import astuple, dataclass

import numpy as np

from nimrod_ml.core.records import Array, ratio
from nimrod_ml.response.reference import Reference

STEP_WIDTH = 0.5  # MeV per nucleon: a step is tanh((Ex/A − place) / this)
KNOT_SPACING = 0.5  # MeV per nucleon, of the spectrum
SMOOTH_LENGTH = 8.0  # MeV per nucleon: over less than this, the decay may hardly change
_SMOOTH_TERMS = 0.05  # eigenfunctions weaker than this, beside the strongest, are left out
_GRID = 0.125  # MeV per nucleon, for means and spreads against Ex/A
_OUTLIER = 4.0  # spreads
_AT_ONCE = 4096  # rows of the design, so that they stay in the cache
_ENOUGH = 10_000  # events, for the mean and spread of a knob
# How far, in spreads, the mean of each true number may stray from the reference's. Wider bounds fit
# no better, and leave the weight to few events.
_STRAY = {
    "multiplicity": 0.25, "largest": 0.25, "helium": 0.25, "imf": 0.15, "light_energy": 0.2,
    "protons": 0.15, "deuterons": 0.2, "deuteron_heat": 0.2, "charge": 0.25,
    "neutrons": 0.1, "neutron_excess": 0.06, "velocity": 0.5, "deflection": 0.15,
    "z_ahead": 0.5, "z_near": 0.5, "z_between": 0.5, "e_outside": 0.5,
}  # fmt: skip
_PRODUCTS = (
    ("multiplicity", "multiplicity"), ("largest", "largest"), ("multiplicity", "largest"),
    ("multiplicity", "charge"), ("largest", "charge"), ("velocity", "velocity"),
    ("z_between", "charge"), ("z_near", "charge"), ("velocity", "charge"),
    ("deuteron_heat", "deuteron_heat"),
)  # fmt: skip
_PRODUCT_STRAY, _CHARGE_STRAY, _ORIGIN_STRAY, _KNOB_STRAY = 0.15, 0.35, 2.0, 0.15


@dataclass(frozen=True)
class Freedom:
    """How the true numbers of `_STRAY` may change with Ex/A."""

    curved: int
    """So many of the first may follow any smooth curve."""
    terms: int
    """Of the others' curves: 2 is a shift and a slope."""
    reach: float
    """A factor on how far the first ones, and the knobs, may stray."""


# A stiff reference shows a step most clearly. A supple one finds its place better, since it takes
# up the ways in which one decay model differs from another.
STIFF, SUPPLE = Freedom(3, 2, 1.0), Freedom(9, 3, 3.5)


def _knob_scales(reference: Reference) -> Array:
    """[(mean, 1/spread), reaction, knob]; the second is 0 for a knob that was not varied."""
    knobs, reaction = reference.knobs, reference.truth["reaction"]
    scales = np.zeros((2, int(reaction.max()) + 1, knobs.shape[1]), np.float32)
    for index in range(scales.shape[1]):
        rows = np.flatnonzero((reaction == index) & ~np.isnan(knobs[:, 0]))[:_ENOUGH]
        if len(rows):
            some = knobs[rows].astype(np.float32)
            scales[:, index] = (
                some.mean(axis=0),
                (np.ptp(some, axis=0) > 0) / (some.std(axis=0) + 1e-6),
            )
    return scales


def _smooth_curves(grid: Array) -> Array:
    """[point of the grid, term]: the broadest first."""
    strength, shapes = np.linalg.eigh(np.exp(-0.5 * ((grid - grid[:, None]) / SMOOTH_LENGTH) ** 2))
    kept = strength > _SMOOTH_TERMS**2 * strength[-1]
    return np.asarray((shapes[:, kept] * np.sqrt(strength[kept]))[:, ::-1], np.float32)


class Tilts:
    """The design of one reference."""

    def __init__(self, reference: Reference) -> None:
        truth = self.truth = reference.truth
        self._knobs, self._knob_scales = reference.knobs, _knob_scales(reference)
        self._is_varied = self._knob_scales[1].any(axis=0)
        self.ex_per_a, self.is_source = truth["ex_per_a"], truth["is_source"] > 0
        top = self.ex_per_a[self.is_source].max()
        self.knots, self.grid = (np.arange(0, top + step, step) for step in (KNOT_SPACING, _GRID))
        self._point = np.minimum(np.rint(self.ex_per_a / _GRID).astype(np.intp), len(self.grid) - 1)
        self._charge = np.where(
            self.is_source, truth["charge"] - truth["charge"][self.is_source].mean(), 0
        )
        self._freedom, self._smooth = STIFF, _smooth_curves(self.grid)

        numbers = dict(truth)
        numbers["neutron_excess"] = truth["nucleons"] - 2 * truth["charge"]
        each = self._by_excitation(truth["deuteron_energy"], truth["weight"]) / (
            self._by_excitation(truth["deuterons"], truth["weight"]) + 1e-3
        )
        numbers["deuteron_heat"] = truth["deuteron_energy"] - each * truth["deuterons"]
        scores = {
            name: self.in_spreads(numbers[name], truth["weight"], by_charge=name != "charge").clip(
                -_OUTLIER, _OUTLIER
            )
            for name in _STRAY
            if np.ptp(numbers[name][self.is_source]) > 1e-4
        }
        columns = [_STRAY[name] * score for name, score in scores.items()]
        for first, second in _PRODUCTS:
            if first in scores and second in scores:
                product = scores[first] * scores[second]
                columns.append(
                    _PRODUCT_STRAY * (product - self._by_excitation(product, truth["weight"]))
                )
        for key in ("origin", "reaction", "kind"):
            kinds = np.unique(truth[key])
            columns += [_ORIGIN_STRAY * (truth[key] == kind) for kind in kinds if len(kinds) > 1]
        self._numbers = np.stack(columns, axis=1, dtype=np.float16) * self.is_source[:, None]
        self._charges = np.unique(truth["charge"][self.is_source])

    @property
    def is_supple(self) -> bool:
        return self._freedom == SUPPLE

    def supple(self) -> Tilts:
        """The same, with the freedom `SUPPLE`."""
        other = copy(self)
        other._freedom = SUPPLE
        return other

    def _by_excitation(self, values: Array, weight: Array) -> Array:
        """The mean of `values` among the sources near each event's Ex/A."""
        weight = weight * self.is_source
        sums = (np.bincount(self._point, own, len(self.grid)) for own in (weight * values, weight))
        mean = ratio(*(np.convolve(own, [1, 2, 3, 2, 1], "same") for own in sums))
        return np.asarray(np.nan_to_num(mean).astype(np.float32)[self._point])

    def in_spreads(self, values: Array, weight: Array, by_charge: bool = True) -> Array:
        """Each value in spreads about the mean of the sources of its Ex/A, and of its charge."""
        residual = values - self._by_excitation(values, weight)
        if by_charge and self._charge.any():
            lever = self._charge - self._by_excitation(self._charge, weight)
            slope = self._by_excitation(residual * lever, weight) / (
                self._by_excitation(lever**2, weight) + 1e-6
            )
            residual = residual - slope * lever
        variance = self._by_excitation(residual**2, weight)
        return np.asarray(residual / np.sqrt(variance + 0.02 * variance.mean() + 1e-12), np.float32)

    def design(self, rows: Array) -> Array:
        """[event, parameter] for the events at `rows`."""
        design = np.empty((len(rows), self._design(rows[:1]).shape[1]), np.float32)
        for first in range(0, len(rows), _AT_ONCE):
            design[first : first + _AT_ONCE] = self._design(rows[first : first + _AT_ONCE])
        return design

    def _design(self, rows: Array) -> Array:
        ex_per_a, is_source = self.ex_per_a[rows], self.is_source[rows, None]
        spectrum = np.maximum(
            0,
            1
            - np.abs(ex_per_a[:, None] - self.knots.astype(np.float32)) / np.float32(KNOT_SPACING),
        )
        smooth = self._smooth[self._point[rows]]
        charges = self.truth["charge"][rows, None] == self._charges
        numbers = self._numbers[rows, :, None].astype(np.float32)
        curved, terms, reach = astuple(self._freedom)
        changes = numbers[:, :curved] * (reach * smooth[:, None, :])
        drifts = numbers[:, curved:] * smooth[:, None, :terms]
        mean, per_spread = self._knob_scales[:, self.truth["reaction"][rows].astype(np.intp)]
        knobs = np.nan_to_num((self._knobs[rows] - mean) * per_spread)[:, self._is_varied]
        blocks = [
            spectrum * is_source,
            np.float32(_CHARGE_STRAY) * np.hstack([charges & is_source, ~is_source]),
            changes.reshape(len(rows), -1),
            drifts.reshape(len(rows), -1),
            np.float32(reach * _KNOB_STRAY) * knobs,
        ]
        return np.hstack(blocks, dtype=np.float32)


def step_shape(ex_per_a: Array, place: float | Array, width: float = STEP_WIDTH) -> Array:
    return np.asarray(np.tanh((ex_per_a - place) / width))
