"""Settings of the detector, which the fits, the filter and the simulator share."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from nimrod_ml.config.base import Section

MAX_MODULES = 5000
Count = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
type ByCharge = Annotated[tuple[Annotated[float, Field(ge=0)], ...], Field(min_length=1)]
type Module = tuple[int, int, float, float, float, float]
_BY_RING = ("segments", "thresholds", "punch_through", "energy_resolution", "mass_resolved_up_to")
_BY_CHARGE = ("thresholds", "punch_through")


class Detector(Section):
    """The acceptance of the source fits, and the filter for simulated and model events.

    An empty `[detector]` is NIMROD-like. Leave the table out, and blind angles and thresholds are
    read off the data. A key marked *by ring* takes one value, or a list with one for each ring in
    the order of their angles.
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
    segments: Annotated[int, Field(ge=1)] | tuple[Annotated[int, Field(ge=1)], ...] = 1
    """Equal modules in each of `rings`, the first starting at φ = 0 (by ring). Rings and modules
    are numbered from 1."""
    geometry: str | None = None
    """In place of `rings`: a text table of modules, relative to the config. It has the columns
    ring, module, and either theta_min, theta_max, phi_min and phi_max, or the centres theta and
    phi."""
    geometry_unit: Literal["deg", "rad"] = "deg"
    """Of the angles in that table."""
    modules: tuple[Module, ...] = Field((), max_length=MAX_MODULES)
    """In place of `rings`: ring, module, and the limits of θ and of φ in degrees. It is filled in
    from `geometry`."""
    efficiency: float = Field(1.0, gt=0, le=1)
    """Of each of `modules`."""
    dead: tuple[tuple[int, int], ...] = ()
    """The ring and module numbers of modules that see nothing."""
    thresholds: ByCharge | tuple[ByCharge, ...] = (2.0, 2.0, 3.0, 4.0)
    """Lowest MeV per nucleon seen, for Z = 1, 2, ...; the last holds for all heavier (by ring)."""
    punch_through: ByCharge | tuple[ByCharge, ...] | None = None
    """Highest MeV per nucleon that is stopped, in the same form; faster particles are lost."""
    energy_resolution: Share | tuple[Share, ...] = 0.0
    """The standard deviation of the measured energy, as a share of it (by ring)."""
    mass_resolved_up_to: Count | tuple[Count, ...] = 3
    """The highest Z whose isotopes are told apart (by ring)."""
    angles: Literal["exact", "centre", "random"] = "exact"
    """What is reported: the true direction, the module's centre, or a random point in the
    module."""
    double_hits: Literal["separate", "lost", "merged"] = "separate"
    """Two particles in one module are both seen; both lost; or seen as the heavier one, with the
    energy of both."""
    neutron_efficiency: float | None = Field(None, gt=0, le=1)
    """Of a neutron ball, which counts the neutrons of the whole reaction."""
    neutron_background: float = Field(0.0, ge=0)
    """The ball's mean count with no reaction."""

    @property
    def ring_count(self) -> int:
        return len({module[0] for module in self.modules} or self.rings)

    def by_ring(self, key: str) -> list[Any]:
        """The value of a key for each ring."""
        value = getattr(self, key)
        inner = value[0] if key in _BY_CHARGE and value else value
        return list(value) if isinstance(inner, tuple) else [value] * self.ring_count

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        edges = [0.0, *(edge for ring in self.rings for edge in ring[:2]), 180.0]
        if edges != sorted(edges) or any(low == high for low, high, _ in self.rings):
            raise ValueError("rings must rise from 0 to 180 degrees without overlapping")
        if not all(0 < ring[2] <= 1 for ring in self.rings):
            raise ValueError("the efficiency of each of the rings must be above 0 and at most 1")
        if self.geometry and not self.modules:
            return self  # the rest is checked once the table has been read
        for key in _BY_RING:
            if (given := len(self.by_ring(key))) != self.ring_count:
                raise ValueError(f"{key} has {given} entries, for {self.ring_count} rings")
        segments = self.by_ring("segments")
        if not self.modules and sum(segments) > MAX_MODULES:
            raise ValueError(f"segments give more than the limit of {MAX_MODULES:,} modules")
        unsegmented = not self.modules and max(segments) == 1
        if unsegmented and (self.angles != "exact" or self.double_hits != "separate"):
            raise ValueError("angles and double_hits need modules: give segments or a geometry")
        return self
