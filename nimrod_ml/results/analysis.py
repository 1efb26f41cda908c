"""Everything in ``results.json``."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nimrod_ml.config.model import Config
from nimrod_ml.core.files import write_file
from nimrod_ml.core.records import Curve, Estimate, Numbers
from nimrod_ml.errors import InputError
from nimrod_ml.results.latent import Latent
from nimrod_ml.results.reduction import CutFlow, InputRecord
from nimrod_ml.results.uncertainty import Uncertainties
from nimrod_ml.signals.curves import Signals
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.thermometry.caloric import CaloricCurve
from nimrod_ml.thermometry.heat_capacity import HeatCapacity
from nimrod_ml.transition.confusion import Scan
from nimrod_ml.transition.controls import Controls
from nimrod_ml.transition.finder import Transition

RESULTS_FORMAT = 1


@dataclass(frozen=True)
class Provenance:
    version: str
    libraries: dict[str, str]
    events_key: str
    """A digest of the reduction's settings, seed, version and the inputs' contents."""


@dataclass(frozen=True)
class EventTemperatures:
    outside_range: int
    """Events with no T_ap, because their Ex/A is outside the caloric fit."""
    ex_per_a: Numbers
    """Of the tenth of the events, about 4,000 at most, that Figure 2 shows."""
    t_ap: Numbers


@dataclass(frozen=True)
class InTemperature:
    """The transition finder's answer, carried through the caloric curve."""

    fisher_information: Curve
    """F_T = F_E · (dE/dT)², where the curve rises significantly."""
    peaks: list[Estimate]


@dataclass(frozen=True)
class Results:
    """The whole analysis. Energies and temperatures are in MeV."""

    format_version: int
    seed: int
    simulated: bool
    events: CutFlow
    transition: Transition
    transition_in_temperature: InTemperature
    confusion: dict[str, Scan]
    controls: Controls
    caloric: CaloricCurve
    heat_capacity: HeatCapacity
    uncertainties: Uncertainties
    thermometers: dict[str, Curve]
    event_temperatures: EventTemperatures
    signals: Signals
    latent: Latent
    calorimetry_check: Curve | None
    """Mean and spread of the reconstructed Ex/A against the true one, where that is known."""
    fits: list[SourceFit]
    neutron_temperature: Numbers
    config: Config
    inputs: list[InputRecord]
    provenance: Provenance

    def __repr__(self) -> str:
        from nimrod_ml.results.summary import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from nimrod_ml.results.summary import as_html

        return as_html(self)


def save_results(results: Results, out: Path) -> None:
    """Write ``results.json``: strict JSON, with null for a missing number."""
    from nimrod_ml.results.summary import conclusions

    numbers = json.loads(TypeAdapter(Results).dump_json(results), parse_constant=lambda _: None)
    text = json.dumps({"conclusions": conclusions(results)} | numbers, indent=1)
    write_file(out / "results.json", text + "\n")


def load_results(out: str | os.PathLike[str]) -> Results:
    """The results stored in an output folder."""
    path = Path(out) / "results.json"
    if not path.exists():
        raise InputError(f"{path} does not exist. Run `nimrod-ml run` or `analyse` first.")
    try:
        table = json.loads(path.read_bytes())
        if table["format_version"] > RESULTS_FORMAT:
            raise InputError(f"{path} is from a newer nimrod-ml. Upgrade to read it.")
        return TypeAdapter(Results).validate_python(table)
    except (ValueError, ValidationError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or not from nimrod-ml. Run `analyse` again."
        ) from error
