"""The transition finder for nuclei: it sets aside the rapid changes that every model shows."""

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Array
from nimrod_ml.observables.partitions import largest_share, onset_end
from nimrod_ml.transition.finder import Transition, find_transition
from nimrod_ml.transition.sample import Sample

# Calorimetry steps with the Q value of each partition, which makes narrow peaks of its own.
_CALORIMETRY_STEP = {"balance": 7.0, "counted": 7.0, "measured": 4.0}  # MeV, for the whole source
_NUCLEONS_PER_PROTON = 2.25  # of a typical source; the step is only a scale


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
