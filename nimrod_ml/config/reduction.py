"""Settings of the source reconstruction."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nimrod_ml.config.base import Section
from nimrod_ml.core.limits import MAX_CHARGE

Charge = Annotated[int, Field(ge=3, le=MAX_CHARGE)]


class Source(Section):
    """How the quasi-projectile is rebuilt and its excitation energy measured."""

    method: Literal["three-source", "rapidity", "central", "all", "tag"] = "three-source"
    """The quasi-projectile among three sources; one rapidity cut for all; one source at the centre
    of mass; every particle; or `branches.source_tag`."""
    recipe: Literal["learnt", "paper"] = "learnt"
    """Ours: a network assigns the particles (for `three-source`), and neutrons take their own
    event's temperature. Or the random draw and Eq. 1 exactly as published."""
    charge: Charge | tuple[Charge, Charge] = 12
    """Events whose source has this charge are analysed. A range, `[12, 18]`, includes its ends."""
    neutrons: Literal["balance", "measured", "counted"] = "balance"
    """From the projectile's N/Z; from the Z = 0 entries; or from a neutron ball's count."""
    rapidity_cut: float = Field(0.65, gt=0.35, lt=1)
    """Fragments above this fraction of the beam rapidity join the source, unless it is learnt."""
    veto: bool = True
    """Drop events whose source is not of the wanted kind (not for the methods `all` and `tag`)."""
    unseen: bool = True
    """Correct Ex for the light particles that the detector missed (`three-source` only)."""
    multiplicity_classes: tuple[int, ...] = Field((), max_length=7)
    """Charged multiplicities at which a new class, with its own fits, begins."""
    fit_events: int = Field(200_000, ge=1000)
    """Events of each reaction, spread over its files, that the sources are fitted to."""
    fit: dict[str, float | tuple[float, float]] = Field({})
    """Parameters of the three-source fit to fix or bound, for all species or for one:
    `quasi_projectile.velocity = [0.8, 1.0]`, `d.mid_velocity.temperature = 14`."""
    proton_barrier: float = Field(0.0, ge=0)
    """MeV taken from the protons' mean energy where the paper's recipe has no fit to give T."""
    neutron_factor: float = Field(1.5, ge=0)
    """Each unmeasured neutron carries this many times the temperature."""

    @property
    def is_learnt(self) -> bool:
        """Whether a network assigns the particles."""
        return self.method == "three-source" and self.recipe == "learnt"

    @field_validator("fit", mode="before")
    @classmethod
    def _dotted(cls, table: Any) -> Any:
        """TOML makes nested tables of dotted keys."""
        if not isinstance(table, dict):
            return table
        flat: dict[str, Any] = {}
        for key, value in table.items():
            inner = cls._dotted(value) if isinstance(value, dict) else {"": value}
            flat |= {f"{key}.{name}".rstrip(".").lower(): own for name, own in inner.items()}
        return flat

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
