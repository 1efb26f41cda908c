"""What a reduction records beside its events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from nimrod_ml.config.detector import Detector
from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Number, Numbers
from nimrod_ml.source.moving import SourceFit

EVENTS_FORMAT = 2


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
    not_central: int = 0
    no_source: int = 0
    no_source_mass: int = 0
    failed_selection: dict[str, int] = field(default_factory=dict)
    """By the name of the first cut of ``[selection]`` that the event failed."""
    selected: int = 0
    neutrons_clipped: int = 0
    untabulated_mass: int = 0

    @classmethod
    def of(cls, counts: Mapping[str, int], cuts: Iterable[str]) -> CutFlow:
        """From the summed `EventTable.counts`, and the names of the selection's cuts."""
        own = {name: count for name, count in counts.items() if not name.startswith("selection.")}
        failed = {name: counts.get(f"selection.{name}", 0) for name in cuts}
        return cls(**own, failed_selection=failed)

    def rows(self) -> list[tuple[str, int]]:
        """The lines of the cut flow, in words. Built-in reasons that count nothing are left out."""
        dropped = {
            "failed the event cut": self.failed_event_cut,
            "zero weight": self.zero_weight,
            "unphysical values": self.unphysical,
            "source of another charge": self.other_charge,
            "fusion-like residue": self.ambiguous_residue,
            "source not projectile-like": self.not_projectile_like,
            "source not at the centre of mass": self.not_central,
            "fused, or with no quasi-projectile": self.no_source,
            "source has no known mass": self.no_source_mass,
        }
        remarks = {
            "with the neutron count clipped at 0": self.neutrons_clipped,
            "with an untabulated mass": self.untabulated_mass,
        }
        return [
            ("read", self.read),
            *((f"dropped: {reason}", count) for reason, count in dropped.items() if count),
            *(
                (f"dropped: failed the cut '{name}'", n)
                for name, n in self.failed_selection.items()
            ),
            ("selected", self.selected),
            *((f"selected, {remark}", count) for remark, count in remarks.items() if count),
        ]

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
class Assignment:
    """A trained network, and what else its training showed."""

    trained_on: str
    layers: dict[str, Numbers]
    least_chance: float
    """An event with a smaller chance of having a source is vetoed."""
    light_efficiency: list[Number]
    """The shares of the source's hydrogen and helium that the detector sees."""
    neutron_share: Number
    """The share of all free neutrons that are the source's."""
    heaviest_resolved: int
    """The highest Z whose masses the data really measure."""
    detector: Detector
    """As configured, or else as read off the data."""
    knobs: Numbers
    """The settings at which the simulator best matches the data."""
    knob_covariance: Numbers


@dataclass(frozen=True)
class Calibration:
    """What is learnt from a sample of one reaction, before any single event is rebuilt."""

    fits: list[SourceFit] = field(default_factory=list)
    neutron_temperature: list[Number] = field(default_factory=list)
    """MeV, for each multiplicity class; empty where the calorimetry needs none."""
    assignment: Assignment | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reduction:
    """The cut flow, the source fits, and what they were made from."""

    key: str
    config: Config
    inputs: list[InputRecord]
    events: CutFlow
    calibrations: list[Calibration]
    """One for each reaction."""
    format_version: int = EVENTS_FORMAT

    @property
    def fits(self) -> list[SourceFit]:
        return [fit for calibration in self.calibrations for fit in calibration.fits]

    @property
    def neutron_temperature(self) -> list[list[float]]:
        """MeV, by reaction and multiplicity class."""
        return [calibration.neutron_temperature for calibration in self.calibrations]

    @property
    def warnings(self) -> list[str]:
        """What went wrong in the fit stage, and any inputs that were skipped."""
        found = [line for calibration in self.calibrations for line in calibration.warnings]
        if skipped := sum(record.skipped is not None for record in self.inputs):
            found.append(f"{skipped} of {len(self.inputs)} input files were bad, and were skipped.")
        return found

    def __str__(self) -> str:
        return "\n".join([*(f"Warning: {line}" for line in self.warnings), str(self.events)])
