"""Everything in ``results.json``."""

import html
from dataclasses import dataclass, field

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Curve, Estimate, Number, Numbers
from nimrod_ml.observables.caloric import CaloricCurve
from nimrod_ml.observables.heat_capacity import HeatCapacity, Plateau
from nimrod_ml.observables.scaling_laws import Isoscaling
from nimrod_ml.observables.signal_curves import Signals
from nimrod_ml.response.record import Corrected, ModelTest, Response, Sensitivity
from nimrod_ml.results.latent import Latent
from nimrod_ml.results.uncertainty import Uncertainties
from nimrod_ml.source.moving import SourceFit
from nimrod_ml.source.record import CutFlow, InputRecord
from nimrod_ml.transition.confusion import Scan
from nimrod_ml.transition.controls import Controls
from nimrod_ml.transition.finder import Transition

RESULTS_FORMAT = 2


@dataclass(frozen=True)
class Provenance:
    version: str
    libraries: dict[str, str]
    events_key: str
    """A digest of the reduction's settings, seed, version and the inputs' contents."""


@dataclass(frozen=True)
class EventTemperatures:
    outside_range: int
    """Events with no T_ap, because their Ex/A is outside the caloric fit's rising part."""
    ex_per_a: Numbers
    """Of the tenth of the events, about 4,000 at most, that the paper's Figure 2 would show."""
    t_ap: Numbers


@dataclass(frozen=True)
class InTemperature:
    """The transition finder's answer, carried through the caloric curve."""

    fisher_information: Curve
    """F_T = F_E · (dE/dT)², where the curve rises significantly."""
    peaks: list[Estimate]


@dataclass(frozen=True)
class Sequential:
    """The same analysis of simulated sequential decay, which has no transition."""

    events: int = 0
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """With the keys of ``uncertainties.statistical``."""
    signals: Signals | None = None
    plateaus: dict[str, Plateau] = field(default_factory=dict)
    reason: str = ""
    """Why there is none."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """The whole analysis. Energies and temperatures are in MeV; a section left out is None."""

    conclusions: list[str] = field(default_factory=list)
    """What a referee should be told, most important first."""
    warnings: list[str]
    """What must be known before anything is quoted."""
    summary: dict[str, str] = field(default_factory=dict)
    """The table of headline numbers."""
    format_version: int
    seed: int
    simulated: bool
    events: CutFlow
    measured_events: int | None = None
    """How many of the selected events the numbers come from; a very large sample is thinned."""
    transition: Transition | None
    """At the true level if there is a `response`. Its Fisher information is always
    reconstructed."""
    response: Response | None = None
    corrected: Corrected | None = None
    sensitivity: Sensitivity | None = None
    models: list[ModelTest] = field(default_factory=list)
    preferred_model: str | None = None
    mixing_fraction: Curve | None = None
    """With two models: the second's share of the events, against the reconstructed Ex/A."""
    reconstructed_transition: Transition | None = None
    """The finder's own answer, where the response has replaced it in `transition`."""
    transition_in_temperature: InTemperature | None
    confusion: dict[str, Scan]
    controls: Controls | None
    caloric: CaloricCurve | None
    heat_capacity: HeatCapacity | None
    uncertainties: Uncertainties
    thermometers: dict[str, Curve]
    plateaus: dict[str, Plateau] = field(default_factory=dict)
    """Of those thermometers that have one."""
    event_temperatures: EventTemperatures | None
    signals: Signals | None
    sequential: Sequential | None = None
    isoscaling: Isoscaling | None = None
    """Of the last of `parts` over the first."""
    latent: Latent | None
    calorimetry_check: Curve | None
    """Mean and spread of the reconstructed Ex/A against the true one, where that is known."""
    parts: dict[str, Results] = field(default_factory=dict)
    """The classes of ``analysis.split_by``, each analysed alone."""
    fits: list[SourceFit]
    neutron_temperature: list[list[Number]]
    config: Config
    inputs: list[InputRecord]
    provenance: Provenance

    @property
    def axis(self) -> str:
        """The column that the events are sorted by."""
        return self.config.analysis.sort_by

    @property
    def finder(self) -> Transition | None:
        """What the transition finder sees in the reconstructed events."""
        return self.reconstructed_transition or self.transition

    @property
    def heading(self) -> str:
        """The experiment's name, and the word "Simulation" where it is due."""
        return f"{self.config.figures.label} {'Simulation' if self.simulated else ''}".strip()

    @property
    def paragraphs(self) -> list[str]:
        """The warnings, and then the conclusions."""
        return [*(f"Warning: {line}" for line in self.warnings), *self.conclusions]

    def __repr__(self) -> str:
        rows = (f"{name}: {value}" for name, value in self.summary.items())
        return "\n".join([*self.paragraphs, "", *rows])

    def _repr_html_(self) -> str:
        text = "".join(f"<p>{html.escape(line)}</p>" for line in self.paragraphs)
        rows = (
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(value)}</td></tr>"
            for name, value in self.summary.items()
        )
        return f"{text}<table>{''.join(rows)}</table>"
