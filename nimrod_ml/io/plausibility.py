"""Checks that need a whole sample: how much is unphysical, and whether the units can be right."""

import math

from nimrod_ml.config.reading import KINEMATIC_FORMS, Reaction
from nimrod_ml.core.nuclides import AMU
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.io.tally import Tally

MAX_UNPHYSICAL_SHARE = 0.001
_ENOUGH_TO_JUDGE = 50  # events


def too_many_unphysical(tally: Tally, share: float = MAX_UNPHYSICAL_SHARE) -> bool:
    """Whether more than `share` of the events read were impossible."""
    return tally["unphysical"] > share * tally["read"]


def unphysical_error(label: str, reaction: Reaction, own: Tally, total: Tally) -> InputError:
    """The refusal of a sample with too many impossible events; `own` is the worst file's."""
    advice = f"Check the branches and {_stated_units(reaction)}, or cut junk with branches.good."
    if reaction.units.angle == "rad" and own.extremes.get("theta", 0) > 2 * math.pi:
        advice = 'The angles look like degrees: set units.angle = "deg".'
    elif reaction.branches.geometry:
        advice += " Every ring and module must be in the geometry table."
    return InputError(
        f"{total['unphysical']:,} of {total['read']:,} events hold unphysical values, which is "
        f"more than {MAX_UNPHYSICAL_SHARE:.1%}. In {label}, {own.example}. {advice}"
    )


def check_units(label: str, reaction: Reaction, tally: Tally, needs_beam: bool) -> None:
    """Refuse units that make every particle too slow, or every angle too small."""
    if tally["read"] - tally["failed_event_cut"] - tally["unphysical"] < _ENOUGH_TO_JUDGE:
        return
    extremes = tally.extremes
    small = 0 < extremes.get("theta", 0) <= 3.15 and extremes.get("phi", 0) <= 6.3
    if reaction.units.angle == "deg" and small:
        raise ConfigError(
            f"{label}: no theta is above {extremes['theta']:.2f} and no phi above "
            f'{extremes["phi"]:.2f}, so the angles look like radians. Set units.angle = "rad".'
        )
    beam = reaction.beam_energy or 0.0
    floors = {"speed": max(1.0, min(5.0, beam / 10)), "cluster_speed": needs_beam * beam / 4}
    for name, floor in floors.items():
        fastest = AMU * (math.hypot(1, extremes.get(name, 0)) - 1)
        if 0 < fastest < floor:
            what = "particle" if name == "speed" else "cluster (A ≥ 4)"
            raise ConfigError(
                f"{label}: the fastest {what} has only {fastest:.2g} MeV per nucleon, which is "
                f"too slow for this reaction. Check {_stated_units(reaction)} and units.frame."
            )


def _stated_units(reaction: Reaction) -> str:
    quantities = KINEMATIC_FORMS[reaction.kinematics]
    return " and ".join(f'units.{name} = "{getattr(reaction.units, name)}"' for name in quantities)
