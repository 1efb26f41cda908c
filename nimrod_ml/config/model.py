"""The whole config, and the rules that tie its tables together."""

from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nimrod_ml.config.analysis import Analysis, Autoencoder, Caloric, Confusion, Figures
from nimrod_ml.config.base import Section
from nimrod_ml.config.detector import Detector
from nimrod_ml.config.reading import KINEMATIC_FORMS, Branches, Model, Reaction, Units
from nimrod_ml.config.reduction import Source
from nimrod_ml.core.files import without_secrets

MAX_THREE_SOURCE_ENERGY = 200.0  # MeV/u; above it the sources no longer overlap in velocity
MAX_CUTS = 100
MAX_MODELS = 6


class Config(Section):
    """An analysis. Keys outside any table come first in the file."""

    seed: int = Field(1, ge=0, lt=2**31)
    """Seed of every draw."""
    replicates: int = Field(100, ge=20, le=2000)
    """Bootstrap replicates behind the statistical errors."""
    folder: str = "."
    """Where relative paths start; by default, the config file's folder."""
    branches: Branches = Branches()
    units: Units = Units()
    reactions: tuple[Reaction, ...] = Field(min_length=1, max_length=100)
    source: Source = Source()
    selection: dict[str, str] = Field({}, max_length=MAX_CUTS)
    """The table `[selection]`: named cuts on the computed quantities, in order."""
    detector: Detector | None = None
    models: tuple[Model, ...] = Field((), max_length=MAX_MODELS)
    analysis: Analysis = Analysis()
    caloric: Caloric = Caloric()
    autoencoder: Autoencoder = Autoencoder()
    confusion: Confusion = Confusion()
    figures: Figures = Figures()

    @field_validator("reactions")
    @classmethod
    def _inherit(
        cls, reactions: tuple[Reaction, ...], info: ValidationInfo
    ) -> tuple[Reaction, ...]:
        branches, units = info.data.get("branches", Branches()), info.data.get("units", Units())
        return tuple(reaction.inheriting(branches, units) for reaction in reactions)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for reaction in self.reactions:
            if not reaction.is_planned:
                check_forms(reaction)
            _check_method(reaction, self.source)
            if reaction.filter and self.detector is None:
                raise ValueError(f"{reaction.name} has filter = true, which needs a [detector]")
            _check_neutrons(reaction, self.source, self.detector)
        for model in self.models:
            if (model.reaction or 0) >= len(self.reactions):
                raise ValueError(f"the model '{model.name}' names a reaction that is not there")
            own = model.as_reaction(self.reactions[model.reaction or 0])
            try:
                check_forms(own)
            except ValueError as error:
                raise ValueError(
                    f"the model '{model.name}' needs branches and units of its own: {error}"
                ) from error
        if len({model.name for model in self.models}) < len(self.models):
            raise ValueError("each of the models needs a name of its own")
        if len({reaction.branches.extra for reaction in self.reactions}) > 1:
            raise ValueError("branches.extra must be the same for every reaction")
        return self

    @property
    def simulated(self) -> bool:
        return any(reaction.simulated for reaction in self.reactions)

    @property
    def wants_response(self) -> bool:
        """Whether it is asked for, and the events are sorted by an Ex/A that is reconstructed."""
        is_given = any(reaction.branches.excitation for reaction in self.reactions)
        return (
            "response" in self.analysis.sections
            and self.analysis.sort_by == "ex_per_a"
            and not is_given
        )

    @property
    def training_models(self) -> list[Model]:
        """Those that the assignment learns from."""
        return [model for model in self.models if model.has_truth and self.source.is_learnt]

    def with_recipe(self, recipe: str) -> Self:
        return self.model_copy(update={"source": self.source.model_copy(update={"recipe": recipe})})

    def shareable(self) -> Self:
        """This config without any credentials in its URLs."""

        def cleaned(table: Section, *keys: str) -> Section:
            return table.model_copy(
                update={key: tuple(map(without_secrets, getattr(table, key))) for key in keys}
            )

        reactions = tuple(cleaned(reaction, "files", "friends") for reaction in self.reactions)
        models = tuple(cleaned(model, "files") for model in self.models)
        return self.model_copy(update={"reactions": reactions, "models": models})

    def reduction_settings(self) -> dict[str, Any]:
        """What decides the selected events, apart from the seed and the files themselves."""
        paths = {"files": True, "friends": True, "simulated": True, "branches": {"geometry"}}
        settings = self.model_dump(
            mode="json",
            include={"reactions", "source", "detector"},
            exclude={"reactions": {"__all__": paths}},  # type: ignore[arg-type]
        )
        settings["source"]["charge"] = self.source.charge_label
        if self.detector and self.detector.geometry:  # a file, which is known by its content
            settings["detector"] |= {"geometry": True, "modules": None}
        settings["models"] = [
            model.model_dump(mode="json", exclude={"files"}) for model in self.training_models
        ]
        return settings | {"selection": list(self.selection.items())}  # their order matters


def check_forms(reaction: Reaction) -> None:
    """Raise ValueError unless the branches give one whole form, with its units."""
    for quantity in KINEMATIC_FORMS[reaction.kinematics]:
        if getattr(reaction.units, quantity) is None:
            raise ValueError(f"units.{quantity} must be stated for {reaction.name}")
    if reaction.identity == ("Z",) and reaction.branches.mass_measured:
        raise ValueError("branches.mass_measured needs A, N or pdg")


def _check_method(reaction: Reaction, source: Source) -> None:
    beam = reaction.beam
    if beam is None and source.method not in ("all", "tag"):
        raise ValueError(f"method '{source.method}' needs target and beam_energy")
    if beam is None and reaction.units.frame != "lab":
        raise ValueError(f"frame '{reaction.units.frame}' needs target and beam_energy")
    if beam and source.method == "three-source" and beam.energy > MAX_THREE_SOURCE_ENERGY:
        raise ValueError(
            f"the three-source fit is for beams of up to {MAX_THREE_SOURCE_ENERGY:g} MeV per "
            f"nucleon, and beam_energy is {beam.energy:g}. Check that it is per nucleon, "
            "or use method = 'rapidity'"
        )
    if (source.method == "tag") != bool(reaction.branches.source_tag):
        raise ValueError("source.method = 'tag' and branches.source_tag go together")


def _check_neutrons(reaction: Reaction, source: Source, detector: Detector | None) -> None:
    if source.neutrons == "measured" and reaction.filter:
        raise ValueError(
            f"{reaction.name} has filter = true, and the filter sees no neutrons. Use "
            "source.neutrons = 'balance', or 'counted' with a neutron ball"
        )
    if source.neutrons != "counted":
        return
    if source.recipe == "paper":
        raise ValueError("the paper's recipe has no source.neutrons = 'counted'")
    if not (detector and detector.neutron_efficiency):
        raise ValueError("source.neutrons = 'counted' needs detector.neutron_efficiency")
    if not (reaction.filter or reaction.is_planned or reaction.branches.neutron_count):
        raise ValueError(
            f"source.neutrons = 'counted' needs branches.neutron_count for {reaction.name}"
        )
