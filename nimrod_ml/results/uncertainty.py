"""Statistical and systematic errors of the headline numbers, kept apart."""

import math
from dataclasses import dataclass

from nimrod_ml.core.records import Estimate, Number

QUANTITIES = {
    "minimum_ex_per_a": "Ideal accuracy minimum, {axis}",
    "minimum_t_ap": "Ideal accuracy minimum, T",
    "heat_capacity_ex_per_a": "Heat-capacity peak, Ex/A",
    "heat_capacity_t": "Heat-capacity peak, T",
    "transition_ex_per_a": "Fisher-information peak, {axis}",
    "transition_t": "Fisher-information peak, T",
}


@dataclass(frozen=True)
class Variation:
    """The headline numbers with one choice made differently."""

    source: str
    setting: str
    values: dict[str, Number]
    note: str
    """The verdict under this variation, or why it could not be run."""


@dataclass(frozen=True)
class Uncertainties:
    statistical: dict[str, Estimate]
    """Each quantity with its error from the event bootstrap."""
    variations: list[Variation]
    systematic: dict[str, Number]
    """The largest shift from each source, added in quadrature."""
    trees_reread: bool
    """Whether `nimrod-ml systematics` has added the variations of the reduction."""


def combined(
    statistical: dict[str, Estimate], variations: list[Variation], trees_reread: bool
) -> Uncertainties:
    """Add up the variations."""
    systematic = {}
    for name, nominal in statistical.items():
        largest: dict[str, float] = {}
        for variation in variations:
            shift = abs(variation.values.get(name, math.nan) - nominal.value)
            if math.isfinite(shift):
                largest[variation.source] = max(largest.get(variation.source, 0.0), shift)
        systematic[name] = math.hypot(*largest.values()) if largest else math.nan
    return Uncertainties(statistical, variations, systematic, trees_reread)
