"""What `nimrod-ml check` found."""

from dataclasses import dataclass

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Array, Curve, Density
from nimrod_ml.source.record import CutFlow


@dataclass(frozen=True)
class RingSpectrum:
    """Particles per MeV of one species in one ring, and what the three-source fit expects."""

    angles: tuple[float, float]
    """Degrees."""
    measured: Curve
    fitted: Array | None


@dataclass(frozen=True)
class RunMeans:
    """Means of a few quantities, against the run."""

    names: list[str]
    means: dict[str, Curve]
    """By the name of the quantity; x is the position in `names`."""
    odd: dict[int, str]
    """The runs that stand out, and how."""


@dataclass(frozen=True)
class ReactionCheck:
    """The pictures of one reaction's events, before any selection."""

    reaction: int
    name: str
    events: int
    """How many were drawn."""
    maps: dict[str, Density]
    velocities: dict[str, Density]
    """By species."""
    spectra: dict[str, list[RingSpectrum]]
    source_charge: Curve | None
    excitation: Curve | None
    runs: RunMeans


@dataclass(frozen=True)
class Check:
    """Whether the selection is sound."""

    config: Config
    events: CutFlow | None
    """None if the reduction stopped before it had counted."""
    reactions: list[ReactionCheck]
    reduction_warnings: list[str]
    run_warnings: list[str]
    refusal: str = ""
    """Why the reduction gave no events, if it gave none."""

    @property
    def warnings(self) -> list[str]:
        return [*filter(None, [self.refusal]), *self.reduction_warnings, *self.run_warnings]

    @property
    def simulated(self) -> bool:
        return self.config.simulated

    def __repr__(self) -> str:
        return "\n".join([str(self.events or "No cut flow."), *self.warnings])
