"""What a reduction records beside its events."""

from dataclasses import dataclass

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Numbers
from nimrod_ml.source.fits import SourceFit

EVENTS_FORMAT = 1


@dataclass(frozen=True)
class CutFlow:
    """Every event read is selected, or dropped for exactly one reason."""

    read: int = 0
    failed_event_cut: int = 0
    zero_weight: int = 0
    unphysical: int = 0
    other_charge: int = 0
    ambiguous_residue: int = 0
    not_projectile_like: int = 0
    no_source_mass: int = 0
    selected: int = 0
    neutrons_clipped: int = 0
    untabulated_mass: int = 0

    def rows(self) -> list[tuple[str, int]]:
        """The lines of the cut flow, in words; those that count nothing are left out."""
        lines = [
            ("read", self.read),
            ("dropped: failed the event cut", self.failed_event_cut),
            ("dropped: zero weight", self.zero_weight),
            ("dropped: unphysical values", self.unphysical),
            ("dropped: source of another charge", self.other_charge),
            ("dropped: fusion-like residue", self.ambiguous_residue),
            ("dropped: source not projectile-like", self.not_projectile_like),
            ("dropped: source has no known mass", self.no_source_mass),
            ("selected", self.selected),
            ("selected, with the neutron count clipped at 0", self.neutrons_clipped),
            ("selected, with an untabulated mass", self.untabulated_mass),
        ]
        return [(name, count) for name, count in lines if count or name in ("read", "selected")]

    def __str__(self) -> str:
        return "\n".join(f"{count:>12,}  {name}" for name, count in self.rows())


@dataclass(frozen=True)
class InputRecord:
    """One input; its position in the list is the branch ``file``."""

    file: str
    reaction: int
    digest: str
    read: int
    selected: int
    skipped: str | None


@dataclass(frozen=True)
class Reduction:
    """The cut flow, the source fits, and what they were made from."""

    key: str
    config: Config
    inputs: list[InputRecord]
    events: CutFlow
    fits: list[SourceFit]
    neutron_temperature: Numbers
    """MeV, by reaction and multiplicity class."""
    format_version: int = EVENTS_FORMAT

    def __str__(self) -> str:
        return str(self.events)
