"""What can be read off one charge partition. Each takes rows of Z·M(Z), Z = 1, 2, ..."""

import numpy as np

from nimrod_ml.core.records import Array, ratio

MIN_IMF_CHARGE, MAX_IMF_CHARGE = 3, 30

ONSET_SHARE = 0.75  # while ⟨Zmax⟩/Z is above this, decay channels are still opening
_CLEARLY_BROKEN = 0.65  # once ⟨Zmax⟩/Z has been below this, a later rise is no onset
_ONSET_BINS = 40


def charges_of(zm: Array) -> Array:
    return np.arange(1, zm.shape[1] + 1)


def numbers(zm: Array) -> Array:
    """M(Z): how many fragments have each charge."""
    return np.asarray(zm // charges_of(zm))


def multiplicity(zm: Array) -> Array:
    return np.asarray(numbers(zm).sum(axis=1))


def ranked_charges(zm: Array, ranks: int) -> Array:
    """The largest charge, the second largest, and so on; 0 where there is none."""
    at_least = numbers(zm)[:, ::-1].cumsum(axis=1)
    return np.stack([(at_least > rank).sum(axis=1) for rank in range(ranks)], axis=1)


def largest_charge(zm: Array) -> Array:
    return np.asarray(zm.shape[1] - np.argmax(zm[:, ::-1] > 0, axis=1))


def largest_share(zm: Array) -> Array:
    """Zmax over the source's charge."""
    return np.asarray(largest_charge(zm) / zm.sum(axis=1))


def scaled_by_charge(zm: Array) -> Array:
    """Each row scaled to sum to the number of columns, as that of the heaviest source does.

    Sources of different charge then differ only in how they share it out.
    """
    charge = zm.sum(axis=1, keepdims=True)
    if (charge == zm.shape[1]).all():
        return zm
    return np.asarray(zm * np.nan_to_num(ratio(zm.shape[1], charge)), np.float32)


def imf_multiplicity(zm: Array) -> Array:
    """Fragments of Z ≥ 3; for sources above Z = 30, those up to Z = 30."""
    return np.asarray(numbers(zm)[:, MIN_IMF_CHARGE - 1 : MAX_IMF_CHARGE].sum(axis=1))


def campi_moment(zm: Array, order: int) -> Array:
    """ΣZᵏ over all fragments but the largest."""
    return np.asarray(numbers(zm) @ charges_of(zm) ** order - largest_charge(zm) ** order)


def campi_gamma2(zm: Array) -> Array:
    """γ₂ = M₀M₂/M₁²; NaN for an unbroken source."""
    return ratio(campi_moment(zm, 0) * campi_moment(zm, 2), campi_moment(zm, 1) ** 2)


def bimodality(zm: Array) -> Array:
    """(charge in heavy − charge in light fragments) / all; heavy from a third of the source up."""
    charge = zm.sum(axis=1)
    heavy = (zm * (3 * charges_of(zm) >= charge[:, None])).sum(axis=1)
    return np.asarray(2.0 * heavy / charge - 1)


def partition_name(row: Array) -> str:
    """Such as '8+2+1×2'."""
    counts = [(z, n) for z, n in enumerate(numbers(row[None])[0], 1) if n]
    return "+".join(f"{z}×{n}" if n > 1 else str(z) for z, n in reversed(counts))


def onset_end(
    control: Array,
    weight: Array,
    share: Array,
    span: tuple[float, float],
    whole_share: float = ONSET_SHARE,
) -> float:
    """Where the mean of `share`, Zmax/Z, falls through `whole_share` as `control` rises.

    It is NaN for a sample that is already broken up in the whole lower half of its `span`.
    """
    edges = np.linspace(*span, _ONSET_BINS + 1)
    where, middles = np.searchsorted(edges[1:-1], control), (edges[1:] + edges[:-1]) / 2
    total, events = (
        np.convolve(np.bincount(where, values, _ONSET_BINS), [1, 2, 1], "same")
        for values in (weight * share, weight)
    )
    mean = ratio(total, events)
    whole = np.flatnonzero(mean >= whole_share)
    if not len(whole) or whole[0] >= _ONSET_BINS // 2:
        return np.nan
    broken = np.flatnonzero(mean < _CLEARLY_BROKEN)
    last = whole[whole < broken[broken > whole[0]].min(initial=_ONSET_BINS)][-1]
    if last == _ONSET_BINS - 1:
        return float(edges[-1])
    pair = [last + 1, last]
    return float(np.interp(whole_share, np.nan_to_num(mean[pair]), middles[pair]))
