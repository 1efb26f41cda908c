"""Settings that say what the input files hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from nimrod_ml.config.base import Section
from nimrod_ml.config.formats import PRESETS, Blocks, FormatName
from nimrod_ml.core.expressions import Expression
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import parse_nuclide


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _known_nuclide(name: str) -> str:
    parse_nuclide(name)
    return name


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
NuclideName = Annotated[str, AfterValidator(_known_nuclide)]
Format = Annotated[
    Annotated[FormatName, Tag("name")] | Annotated[Blocks, Tag("table")],
    Discriminator(lambda given: "table" if isinstance(given, dict | Blocks) else "name"),
]

_CUTS = ("good", "mass_measured", "source_tag", "event_cut", "true_source")
IDENTITY_FORMS = (("Z", "A"), ("Z", "N"), ("pdg",), ("Z",))
KINEMATIC_FORMS = {
    ("px", "py", "pz"): ("momentum",),
    ("vx", "vy", "vz"): ("velocity",),
    ("energy", "theta", "phi"): ("energy", "angle"),
    ("energy", "ring", "module", "geometry"): ("energy", "angle"),
}


class Branches(Section):
    """Which branch or column holds what. A reaction's own table overrides it key by key."""

    count: str | None = None
    """The counter of fixed-size arrays, as a branch or a leaf."""
    event: Names = ()
    """The event-number column, or columns, of a table with one row per particle."""
    Z: str | None = None
    """Charge number."""
    A: str | None = None
    """Mass number. Without `A`, `N` or `pdg`, every mass comes from `mass_formula`."""
    N: str | None = None
    """Neutron number, in place of `A`."""
    pdg: str | None = None
    """PDG code, in place of `Z` and `A`."""
    mass_formula: Literal["natural", "2Z"] | None = None
    """A of fragments that have none (`natural`, the rounded atomic weight, if left out). Stating
    it also lets A ≤ 0 mean "not measured"."""
    px: str | None = None
    """Momentum along x."""
    py: str | None = None
    """Momentum along y."""
    pz: str | None = None
    """Momentum along z."""
    vx: str | None = None
    """Velocity along x."""
    vy: str | None = None
    """Velocity along y."""
    vz: str | None = None
    """Velocity along z."""
    energy: str | None = None
    """Kinetic energy."""
    theta: str | None = None
    """Polar angle from the z axis."""
    phi: str | None = None
    """Azimuth about the z axis."""
    ring: str | None = None
    """Ring number, in place of the angles."""
    module: str | None = None
    """Module number within the ring."""
    geometry: str | None = None
    """A text table of the modules' angles, as for `detector.geometry`, relative to the config."""
    good: str | None = None
    """Per-particle expression: only these particles count."""
    mass_measured: str | None = None
    """Per-particle expression: only these feed the thermometers."""
    source_tag: str | None = None
    """Per-particle expression: these make up the source under `method = "tag"`, and are its true
    members in `[[models]]`."""
    event_cut: str | None = None
    """Per-event expression: only these events count."""
    weight: str | None = None
    """Event weight."""
    parent: str | None = None
    """Events that share it stay together in splits and resampling."""
    run: str | None = None
    """The run number, by which `check` compares means. Left out, each file is a run."""
    extra_energy: str | None = None
    """Energy in MeV added to each event's excitation energy."""
    excitation: str | None = None
    """Excitation energy in MeV per nucleon, used in place of calorimetry."""
    true_excitation: str | None = None
    """A model's true Ex/A, stored as `ex_true` and drawn against the reconstructed value."""
    true_source: str | None = None
    """Per-event expression, for `[[models]]`: the event has a source of the wanted kind."""
    neutron_count: str | None = None
    """What a neutron ball counted, for `source.neutrons = "counted"`."""
    extra: Names = ()
    """Per-event branches to carry into `events.root`."""

    @property
    def cuts(self) -> dict[str, Expression]:
        """The keys that hold expressions, if they are given."""
        return {key: Expression(text) for key in _CUTS if (text := getattr(self, key))}

    @property
    def columns_named(self) -> list[str]:
        """Every branch that these settings ask for."""
        plain = self.model_dump(exclude={*_CUTS, "mass_formula", "geometry"}, exclude_none=True)
        names = [name for own in plain.values() for name in _listed(own)]
        return names + [name for cut in self.cuts.values() for name in cut.names]


class Units(Section):
    """The kinematic form in use must state its unit. "/u" means divided by the mass number."""

    momentum: Literal["MeV/c", "GeV/c", "MeV/c/u", "GeV/c/u"] | None = None
    """Unit of `px`, `py` and `pz`."""
    energy: Literal["MeV", "GeV", "MeV/u", "GeV/u"] | None = None
    """Unit of `energy`."""
    angle: Literal["deg", "rad"] | None = None
    """Unit of `theta` and `phi`, in the tree or the geometry table."""
    velocity: Literal["cm/ns", "mm/ns", "c"] | None = None
    """Unit of `vx`, `vy` and `vz`."""
    frame: Literal["lab", "cm", "projectile"] = "lab"
    """The frame of the stored values; `projectile` sets a model's source at rest in flight."""
    beam_axis: Literal["x", "y", "z", "-x", "-y", "-z"] = "z"
    """The direction of the beam in the stored coordinates."""


def _overridden(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Branches over branches. A switch of form (N for A, say) sheds the keys of the other."""
    for forms in (IDENTITY_FORMS, tuple(KINEMATIC_FORMS)):
        family = {key for form in forms for key in form}
        fitting = [form for form in forms if {k for k in family if upper.get(k)} <= set(form)]
        lower = lower | dict.fromkeys(family.difference(*fitting))
    return lower | upper


def _stated(table: Section) -> dict[str, Any]:
    return table.model_dump(exclude_unset=True, exclude_none=True)


def _layered(
    own: Reaction | Model, branches: Branches, units: Units, has_beam: bool
) -> dict[str, Any]:
    """The tables of `own`, over the shared ones, over what its format says."""
    preset = PRESETS.get(own.format) if isinstance(own.format, str) else None
    names = _overridden(preset.branches if preset else {}, _stated(branches))
    names = _overridden(names, own.branches.model_dump(exclude_unset=True))
    stated = _stated(units) | own.units.model_dump(exclude_unset=True)
    if preset:
        stated = (preset.units if has_beam else preset.units | {"frame": "lab"}) | stated
        if "frame" not in stated:
            raise ValueError(f'format = "{own.format}" can be in any frame, so state units.frame')
    return {"branches": Branches.model_validate(names), "units": Units.model_validate(stated)}


class Reaction(Section):
    """One table per reaction; their selected events are pooled."""

    projectile: NuclideName
    """Such as `"40Ar"`. With no target, it names the decaying source."""
    target: NuclideName | None = None
    """May be left out with the methods `all` and `tag`."""
    beam_energy: float | None = Field(None, gt=0)
    """MeV per nucleon."""
    files: Names = ()
    """`file[:tree]`, relative to the config: paths, globs, URLs or `"@list.txt"`."""
    format: Format = "auto"
    """`auto` knows ROOT, Parquet, Geant4's CSV, HepMC, OSCAR and tables with a header. A model's
    format also fills in `[branches]` and `[units]`. A table of keys describes any other
    [event blocks](inputs.md#model-output)."""
    columns: Names = ()
    """The names of a text table's columns, in order, if it has no header."""
    friends: Names = ()
    """Friend trees: `":tree"` in the same file, or a pattern that matches one file per input."""
    simulated: bool = False
    """Puts "Simulation" on every figure."""
    filter: bool = False
    """Pass these events through `[detector]` first; for model events."""
    branches: Branches = Branches()
    units: Units = Units()

    @property
    def name(self) -> str:
        return f"{self.projectile}+{self.target}" if self.target else self.projectile

    @property
    def beam(self) -> Beam | None:
        if self.target is None or self.beam_energy is None:
            return None
        return Beam(parse_nuclide(self.projectile), parse_nuclide(self.target), self.beam_energy)

    @property
    def identity(self) -> tuple[str, ...]:
        """The keys that say what each particle is."""
        return self._form_among(IDENTITY_FORMS)

    @property
    def kinematics(self) -> tuple[str, ...]:
        """The keys that say how each particle moves."""
        return self._form_among(tuple(KINEMATIC_FORMS))

    @property
    def is_planned(self) -> bool:
        """Whether there are no data yet, which is enough for `nimrod-ml sensitivity` alone."""
        return not self.files and not self.branches.model_dump(exclude_defaults=True)

    def _form_among(self, forms: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
        given = {key for form in forms for key in form if getattr(self.branches, key)}
        for form in forms:
            if set(form) == given:
                return form
        options = " or ".join(f"({', '.join(form)})" for form in forms)
        found = ", ".join(sorted(given)) or "none of them"
        raise ValueError(f"[branches] for {self.name} must give {options}; it gives {found}")

    def inheriting(self, branches: Branches, units: Units) -> Reaction:
        """This reaction with the shared tables filled in under its own keys."""
        return self.model_copy(update=_layered(self, branches, units, self.beam is not None))


class Model(Section):
    """A model's events, before any detector. They go through `[detector]` and the same
    reconstruction as the data. Its `branches` and `units` stand alone: nothing is inherited."""

    name: str = Field("model", min_length=1, max_length=40)
    """What figures and results call it."""
    files: Names = Field(min_length=1)
    """As for a reaction."""
    format: Format = "auto"
    """As for a reaction."""
    columns: Names = ()
    """As for a reaction."""
    at_rest: bool = False
    """The events are lone decays, to be set in flight in simulated collisions."""
    reaction: int | None = Field(None, ge=0)
    """The index of the one reaction that it describes. By default it stands for all of them."""
    branches: Branches = Branches()
    units: Units = Units()

    @model_validator(mode="after")
    def _with_its_format(self) -> Self:
        self.__dict__.update(_layered(self, Branches(), Units(), has_beam=not self.at_rest))
        return self

    @property
    def has_truth(self) -> bool:
        """Whether the source's true members are known."""
        return self.at_rest or bool(self.branches.source_tag)

    @property
    def has_true_excitation(self) -> bool:
        """Whether the members and the Ex/A of the source are both known."""
        return self.at_rest or (self.has_truth and bool(self.branches.true_excitation))

    def describes(self, reaction: int) -> bool:
        return self.reaction in (None, reaction)

    def as_reaction(self, like: Reaction) -> Reaction:
        """How its files are read, if they hold events of the reaction `like`."""
        keys = ("files", "format", "columns", "branches", "units")
        own = {key: getattr(self, key) for key in keys} | {"friends": ()}
        no_beam = {"target": None, "beam_energy": None} if self.at_rest else {}
        return like.model_copy(update=own | no_beam | {"filter": False, "simulated": True})
