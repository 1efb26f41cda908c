"""Settings of the source reconstruction, the detector and the simulator."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nimrod_ml.config.base import Section
from nimrod_ml.config.reading import NuclideName
from nimrod_ml.core.limits import MAX_CHARGE

Charge = Annotated[int, Field(ge=3, le=MAX_CHARGE)]


class Source(Section):
    """How the quasi-projectile is rebuilt and its excitation energy measured."""

    method: Literal["three-source", "rapidity", "central", "all", "tag"] = "three-source"
    """The quasi-projectile among three sources; one rapidity cut for all; one source at the centre
    of mass; every particle; or `branches.source_tag`."""
    recipe: Literal["paper"] = "paper"
    """The random draw and Eq. 1 exactly as published."""
    charge: Charge | tuple[Charge, Charge] = 12
    """Events whose source has this charge are analysed. A range, `[12, 18]`, includes its ends."""
    neutrons: Literal["balance", "measured"] = "balance"
    """From the projectile's N/Z, or from the Z = 0 entries."""
    rapidity_cut: float = Field(0.65, gt=0.35, lt=1)
    """Fragments above this fraction of the beam rapidity join the source."""
    veto: bool = True
    """Drop events whose source is not of the wanted kind (not for the methods `all` and `tag`)."""
    unseen: bool = True
    """Add the light particles that the fit says were missed."""
    multiplicity_classes: tuple[int, ...] = Field((), max_length=7)
    """Charged multiplicities at which a new class, with its own fits, begins."""
    fit_events: int = Field(200_000, ge=1000)
    """Events of each reaction, spread over its files, that the sources are fitted to."""
    proton_barrier: float = Field(0.0, ge=0)
    """MeV taken from the protons' mean energy when there is no fit to give a temperature."""
    neutron_factor: float = Field(1.5, ge=0)
    """Each unmeasured neutron carries this many times the temperature."""

    @property
    def charges(self) -> range:
        """Every wanted charge."""
        low, high = (self.charge, self.charge) if isinstance(self.charge, int) else self.charge
        return range(low, high + 1)

    @property
    def charge_label(self) -> str:
        """Such as '12' or '12–18'."""
        return "–".join(map(str, sorted({self.charges[0], self.charges[-1]})))

    @field_validator("charge", mode="wrap")
    @classmethod
    def _one_or_a_range(cls, given: Any, validate: Any) -> Any:
        """One message in place of pydantic's, which has a line for each form that was not met."""
        try:
            charge = validate(given)
            if isinstance(charge, int) or charge[0] <= charge[1]:
                return charge
        except ValueError:
            pass
        raise ValueError(
            f"must be a whole number from 3 to {MAX_CHARGE}, or a rising pair such as [12, 18]"
        )

    @model_validator(mode="after")
    def _classes_rise(self) -> Self:
        if any(low >= high for low, high in pairwise((0, *self.multiplicity_classes))):
            raise ValueError("multiplicity_classes must be positive and rising")
        return self


class Detector(Section):
    """The acceptance of the source fits, and the filter for simulated and model events.

    Leave the table out and the fits read the blind angles and thresholds off the spectra. An
    empty `[detector]` is NIMROD-like.
    """

    rings: tuple[tuple[float, float, float], ...] = Field(
        (
            (3.6, 5.0, 0.95), (5.0, 7.6, 0.95), (8.0, 10.8, 0.95), (10.8, 14.7, 0.95),
            (15.3, 20.9, 0.95), (20.9, 27.6, 0.95), (28.6, 35.8, 0.95), (35.8, 45.0, 0.95),
            (45.0, 70.0, 0.85), (70.0, 100.0, 0.85), (100.0, 135.0, 0.85), (135.0, 167.0, 0.85),
        ),
        min_length=1,
    )  # fmt: skip
    """Each ring's lower and upper polar angle in degrees, and its efficiency."""
    thresholds: tuple[float, ...] = Field((2.0, 2.0, 3.0, 4.0), min_length=1)
    """Lowest MeV per nucleon seen, for Z = 1, 2, ...; the last holds for all heavier."""
    mass_resolved_up_to: int = Field(3, ge=0)
    """The highest Z whose isotopes the filter tells apart."""

    @model_validator(mode="after")
    def _rings_in_order(self) -> Self:
        edges = [0.0, *(edge for ring in self.rings for edge in ring[:2]), 180.0]
        if edges != sorted(edges) or any(low == high for low, high, _ in self.rings):
            raise ValueError("rings must rise from 0 to 180 degrees without overlapping")
        if not all(0 < ring[2] <= 1 for ring in self.rings):
            raise ValueError("the efficiency of each of the rings must be above 0 and at most 1")
        return self


class Emitter(Section):
    """A moving source of light particles in the simulator."""

    multiplicities: tuple[float, float, float, float, float, float]
    """Mean numbers of p, d, t, 3He, 4He and 7Li."""
    temperature: float = Field(gt=0)
    """MeV."""
    velocity: float = Field(ge=0, le=1)
    """As a fraction of the beam's."""
    barrier: float = Field(0.0, ge=0)
    """MeV per unit charge."""


class Simulation(Section):
    """What `nimrod-ml simulate` generates; its `--set` and `--config` take these keys."""

    seed: int = Field(1, ge=0, lt=2**31)
    """Seed of every draw."""
    projectile: NuclideName = "40Ar"
    """The beam."""
    target: NuclideName = "27Al"
    """The target."""
    beam_energy: float = Field(47.0, gt=0)
    """MeV per nucleon."""
    charges: tuple[int, int] = (11, 15)
    """The quasi-projectile's charge is drawn evenly from this range, ends included."""
    excitation: tuple[float, float] = (0.5, 12.0)
    """Its Ex/A is drawn evenly from this range, in MeV."""
    velocity: float = Field(0.9, gt=0, le=1)
    """Its mean velocity, as a fraction of the beam's."""
    velocity_spread: tuple[float, float] = (0.02, 0.04)
    """The spread of its velocity along and across the beam, in the same unit."""
    free_volume: float = Field(2.0, gt=0)
    """The free volume at break-up, in normal nuclear volumes."""
    planted_change: float | None = None
    """Ex/A at which the volume is made to grow suddenly, to test the transition finder."""
    planted_size: float = Field(2.4, gt=0, le=4)
    """The volume is multiplied by exp(this · tanh((Ex/A − planted_change) / 0.5 MeV))."""
    mid_velocity: Emitter = Emitter(
        multiplicities=(1.0, 0.5, 0.25, 0.12, 0.4, 0.03), temperature=14.0, velocity=0.5
    )
    """Emits from its volume."""
    quasi_target: Emitter = Emitter(
        multiplicities=(1.2, 0.45, 0.2, 0.1, 0.7, 0.03), temperature=4.5, velocity=0.1, barrier=1.5
    )
    """Emits from its surface."""
    filter: bool = True
    """Pass the events through the simulator's own `[detector]` table."""
    detector: Detector = Detector()

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        if not 4 <= self.charges[0] <= self.charges[1] <= 30:
            raise ValueError("charges must be a rising pair from 4 to 30")
        if not 0 < self.excitation[0] < self.excitation[1] <= 30:
            raise ValueError("excitation must be a rising pair above 0 and up to 30")
        return self
