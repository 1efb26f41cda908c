"""The classical signals against Ex/A, and where each would put a transition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from nimrod_ml.core.records import Array, Curve, Estimate, Numbers, ratio
from nimrod_ml.core.resampling import resample, spread
from nimrod_ml.signals import observables as of

ZIPF_RANKS = 6
MIN_BIN_EVENTS = 30
_SURVIVING_SHARE = 0.9
_PEAK_SIGNIFICANCE = 3
_ROWS_AT_ONCE = 100_000

# How each signal marks a place: by a maximum, a minimum, or crossing a value.
MARKERS: dict[str, str | float] = {
    "zmax_variance": "maximum",
    "imf_multiplicity": "maximum",
    "multiplicity_derivative": "maximum",
    "gamma2": "maximum",
    "entropy": "maximum",
    "fisher_tau": "minimum",
    "zipf": 1.0,
    "bimodality": 0.0,
}


@dataclass(frozen=True)
class Campi:
    """Where events lie in Campi's plane, and their share."""

    log_s2: Numbers
    log_zmax: Numbers
    share: Numbers


@dataclass(frozen=True)
class Signals:
    curves: dict[str, Curve]
    markers: dict[str, Estimate]
    """The Ex/A that each signal points to; none if it has no stable one inside the range."""
    campi: Campi


def power_law_exponent(x: Array, y: Array) -> Array:
    """τ of y ∝ x^−τ along the last axis, by least squares on the logarithms."""
    weight = (y > 0).astype(float)
    log_x, log_y = np.log(x), np.log(np.where(y > 0, y, 1))
    lever = log_x - ratio((weight * log_x).sum(axis=-1), weight.sum(axis=-1))[..., None]
    exponent = -ratio((weight * lever * log_y).sum(axis=-1), (weight * lever**2).sum(axis=-1))
    return np.where((y > 0).sum(axis=-1) >= 3, exponent, np.nan)


def _terms(zm: Array) -> dict[str, Array]:
    """Per-row quantities whose sums over events give every signal."""
    zmax, gamma2 = of.largest_charge(zm), of.campi_gamma2(zm)
    scalars = [np.ones(len(zm)), zmax, zmax**2, of.imf_multiplicity(zm), of.bimodality(zm)]
    return {
        "scalars": np.column_stack([*scalars, np.nan_to_num(gamma2), np.isfinite(gamma2)]),
        "yields": of.numbers(zm),
        "ranks": of.ranked_charges(zm, ZIPF_RANKS),
        "multiplicities": of.multiplicity(zm)[:, None] == of.charges_of(zm),
    }


def measure_signals(zm: Array, table: Any, x: Array, replicates: Array) -> Signals:
    """`table` is the sparse weight [group · bins + bin, row of `zm`]; `x` each bin's mean Ex/A."""
    table, sums = table.tocsc(), dict[str, Array]()
    for start in range(0, len(zm), _ROWS_AT_ONCE):
        own = slice(start, start + _ROWS_AT_ONCE)
        sums = {
            k: sums.get(k, 0) + table[:, own] @ v.astype(float) for k, v in _terms(zm[own]).items()
        }
    used = np.isfinite(x)
    totals = {
        name: resample(replicates, values.reshape(replicates.shape[1], len(x), -1)[:, used])
        for name, values in sums.items()
    }
    means = {name: total / totals["scalars"][..., :1] for name, total in totals.items()}
    _, zmax, zmax2, imf, bimodality, gamma2, broken = np.moveaxis(means["scalars"], -1, 0)
    x, charges = x[used], of.charges_of(zm)
    multiplicity = means["yields"].sum(axis=-1)
    fitted = slice(1, max(4, min(round(0.6 * len(charges)), 15)))  # Z = 2 to 7 for a source of 12
    ranks = np.arange(1, ZIPF_RANKS + 1)
    signals = {
        "zmax": zmax,
        "zmax_variance": (zmax2 - zmax**2) / zmax,
        "imf_multiplicity": imf,
        "multiplicity": multiplicity,
        "multiplicity_derivative": np.diff(multiplicity) / np.diff(x),
        "gamma2": ratio(gamma2, broken),
        "fisher_tau": power_law_exponent(charges[fitted], means["yields"][..., fitted]),
        "zipf": power_law_exponent(ranks, means["ranks"]),
        "entropy": entr(means["multiplicities"]).sum(axis=-1),
        "bimodality": bimodality,
    }
    curves, markers = {}, {}
    for name, values in signals.items():
        at = x if values.shape[1] == len(x) else (x[1:] + x[:-1]) / 2
        known = np.isfinite(values[0])
        curves[name] = Curve(at[known], values[0, known], spread(values)[known])
        if name in MARKERS:
            markers[name] = _marker(at[known], values[:, known], MARKERS[name])
    return Signals(curves, markers, _campi(zm, table.sum(axis=0)))


def _marker(x: Array, replicated: Array, rule: str | float) -> Estimate:
    def place(y: Array) -> float:
        if not isinstance(rule, str):
            steps = np.flatnonzero((y[:-1] >= rule) & (y[1:] < rule))
            return (
                float(np.interp(rule, y[[steps[0] + 1, steps[0]]], x[[steps[0] + 1, steps[0]]]))
                if len(steps)
                else np.nan
            )
        top = int(np.argmax(y if rule == "maximum" else -y))
        if not 0 < top < len(y) - 1:
            return np.nan
        bend, slope, _ = np.polyfit(x[top - 1 : top + 2], y[top - 1 : top + 2], 2)
        return float(-slope / (2 * bend)) if bend else np.nan

    if len(x) < 3:
        return Estimate()
    if isinstance(rule, str):
        # A peak must stand clear of the noise on both sides.
        signed = replicated if rule == "maximum" else -replicated
        top = int(signed[0].argmax())
        drops = signed[:, top, None] - signed
        clear = drops[0] > _PEAK_SIGNIFICANCE * spread(drops)
        if not (clear[:top].any() and clear[top:].any()):
            return Estimate()
    places = np.array([place(y) for y in replicated])
    if np.isnan(places[0]) or np.isfinite(places).mean() < _SURVIVING_SHARE:
        return Estimate()
    return Estimate(float(places[0]), float(spread(places)))


def _campi(zm: Array, weight: Array) -> Campi:
    step = max(1, len(zm) // _ROWS_AT_ONCE)
    zm, weight = zm[::step], weight[::step]
    s2 = ratio(of.campi_moment(zm, 2), of.campi_moment(zm, 1))
    broken = np.isfinite(s2) & (weight > 0)
    points = np.log([s2[broken], of.largest_charge(zm)[broken]])
    cell = np.unique(np.rint(points * 10), axis=1, return_inverse=True)[1].ravel()
    share = np.bincount(cell, weight[broken])
    log_s2, log_zmax = (np.bincount(cell, weight[broken] * values) / share for values in points)
    return Campi(log_s2, log_zmax, share / weight.sum())
