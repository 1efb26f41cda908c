"""The stored outcome of a three-source fit."""

from dataclasses import dataclass

from nimrod_ml.core.records import Number, Numbers
from nimrod_ml.source.moving import MovingSource


@dataclass(frozen=True)
class SourceFit:
    """One light species in one multiplicity class of one reaction."""

    reaction: int
    multiplicity_class: int
    species: str
    particles: int
    """How many were fitted; with weights, the equivalent unweighted number."""
    sources: dict[str, MovingSource]
    errors: dict[str, MovingSource]
    valid: bool
    at_limit: list[str]
    borrowed_from: str | None
    """The species whose shapes were used, where this one had too few particles for its own."""
    deviance: Number
    degrees_of_freedom: int
    unseen: Number
    """Fitted minus detected quasi-projectile multiplicity."""
    speed: Numbers
    """Bin centres in p/m, for the two spectra below, which are summed over angle."""
    observed: Numbers
    fitted: Numbers
    """One row for each source."""
