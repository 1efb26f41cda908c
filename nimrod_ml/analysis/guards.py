"""The transition finder for nuclei: it sets aside the rapid changes that every model shows."""

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Array, ratio
from nimrod_ml.observables.partitions import largest_share
from nimrod_ml.transition.finder import Transition, find_transition
from nimrod_ml.transition.sample import Sample

ONSET_SHARE = 0.75  # while ⟨Zmax⟩/Z is above this, decay channels are still opening
_CLEARLY_BROKEN = 0.65  # once ⟨Zmax⟩/Z has been below this, a later rise is no onset
_ONSET_BINS = 40
# Calorimetry steps with the Q value of each partition, which makes narrow peaks of its own.
_CALORIMETRY_STEP = {"balance": 7.0, "counted": 7.0, "measured": 4.0}  # MeV, for the whole source
_NUCLEONS_PER_PROTON = 2.25  # of a typical source; the step is only a scale


def onset_end(control: Array, weight: Array, share: Array, span: tuple[float, float]) -> float:
    """Where the mean of `share`, Zmax/Z, falls through `ONSET_SHARE` as `control` rises.

    It is NaN for a sample that is already broken up in the whole lower half of its `span`.
    """
    edges = np.linspace(*span, _ONSET_BINS + 1)
    where, middles = np.searchsorted(edges[1:-1], control), (edges[1:] + edges[:-1]) / 2
    total, events = (
        np.convolve(np.bincount(where, values, _ONSET_BINS), [1, 2, 1], "same")
        for values in (weight * share, weight)
    )
    mean = ratio(total, events)
    whole = np.flatnonzero(mean >= ONSET_SHARE)
    if not len(whole) or whole[0] >= _ONSET_BINS // 2:
        return np.nan
    broken = np.flatnonzero(mean < _CLEARLY_BROKEN)
    last = whole[whole < broken[broken > whole[0]].min(initial=_ONSET_BINS)][-1]
    if last == _ONSET_BINS - 1:
        return float(edges[-1])
    pair = [last + 1, last]
    return float(np.interp(ONSET_SHARE, np.nan_to_num(mean[pair]), middles[pair]))


def calorimetry_step(config: Config) -> float:
    """Structures in Ex/A narrower than this, in MeV, are the calorimetry's own and are ignored."""
    given = all(reaction.branches.excitation for reaction in config.reactions)
    if given or config.analysis.sort_by != "ex_per_a":
        return 0.0
    nucleons = _NUCLEONS_PER_PROTON * config.source.charges[0]
    return _CALORIMETRY_STEP[config.source.neutrons] / nucleons


def guarded_transition(features: Sample, zm: Array, config: Config) -> Transition:
    """Search for a rapid change, leaving out the onset of decay and the calorimetry's steps.

    `zm` holds the partition of each of the sample's rows. The onset lies at the end where the
    source is whole: at low Ex/A, but at high `z_bound`.
    """
    step, share = calorimetry_step(config), largest_share(zm)[features.row]
    low, high = features.span(0.001)
    lever = features.control - np.average(features.control, weights=features.weight)
    below = above = None
    if config.analysis.sort_by == "ex_per_a" or (features.weight * lever) @ share < 0:
        below = onset_end(features.control, features.weight, share, (low, high)) + step
    else:
        above = -onset_end(-features.control, features.weight, share, (-high, -low))
    return find_transition(features, below, step, config.seed, ignore_above=above)
