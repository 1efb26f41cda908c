"""The computed quantities: one number for each event, stored in ``events.root``.

An entry in `QUANTITIES` is all that a new one needs. It can then be cut on, sorted by, split by
and drawn. docs/selection.md defines each.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array
from nimrod_ml.observables import event_sums


@dataclass(frozen=True)
class Seen:
    """What was seen of some events. A quantity has one value for each of `rows`."""

    detected: Particles
    rows: Array
    """The positions in `detected` of the events in question."""
    fragments: Particles
    """The source of each."""
    velocity: Array
    """[row, 3]: the source's laboratory velocity over c."""
    beam: Beam | None

    @cached_property
    def totals(self) -> event_sums.Totals:
        return event_sums.totals(self.detected, self.rows)

    @cached_property
    def flow(self) -> event_sums.Flow:
        """In the reaction's centre of mass; with no beam, in that of the detected particles."""
        frame = self.totals.velocity
        if self.beam is not None:
            frame = np.zeros_like(frame)
            frame[:, 2] = math.tanh(self.beam.centre_of_mass_rapidity)
        return event_sums.flow(self.detected, self.rows, frame)

    @cached_property
    def source(self) -> event_sums.SourceSums:
        return event_sums.source_sums(self.fragments, self.velocity)

    @cached_property
    def surroundings(self) -> event_sums.Surroundings:
        return event_sums.surroundings(self.detected, self.rows, self.fragments, self.velocity)

    def charge_partition(self, top_charge: int) -> Array:
        """Z·M(Z) of each source, for Z = 1 to `top_charge`."""
        return event_sums.charge_partition(self.fragments.offsets, self.fragments.z, top_charge)


@dataclass(frozen=True)
class Quantity:
    """`label` is for an axis, with the unit; `name` is the branch."""

    name: str
    label: str
    compute: Callable[[Seen], Array]


QUANTITIES = (
    Quantity("z_total", r"$Z_\mathrm{total}$", lambda seen: seen.totals.charge),
    Quantity("pz_total", r"Total $p_z$ (MeV/$c$)", lambda seen: seen.totals.pz),
    Quantity("mult_total", "Charged multiplicity", lambda seen: seen.totals.multiplicity),
    Quantity("z_bound", r"$Z_\mathrm{bound}$", lambda seen: seen.totals.bound_charge),
    Quantity("e_t12", r"$E_\mathrm{t12}$ (MeV)", lambda seen: seen.totals.light_transverse_energy),
    Quantity("theta_flow", r"$\theta_\mathrm{flow}$ (degrees)", lambda seen: seen.flow.angle),
    Quantity("sphericity", "Sphericity", lambda seen: seen.flow.sphericity),
    Quantity("z_max", r"$Z_\mathrm{max}$", lambda seen: seen.source.largest),
    Quantity("z_2", "$Z_2$", lambda seen: seen.source.second),
    Quantity("n_over_z", "$N/Z$", lambda seen: seen.source.n_over_z),
    Quantity("q_shape", r"$Q_\mathrm{shape}$", lambda seen: seen.source.shape),
    Quantity("z_ahead", r"$Z_\mathrm{ahead}$", lambda seen: seen.surroundings.ahead),
    Quantity("z_near", r"$Z_\mathrm{near}$", lambda seen: seen.surroundings.near),
    Quantity("z_between", r"$Z_\mathrm{between}$", lambda seen: seen.surroundings.between),
    Quantity(
        "e_outside", r"$E_\mathrm{outside}$ (MeV)", lambda seen: seen.surroundings.transverse_energy
    ),
)

_LABELS = {quantity.name: quantity.label for quantity in QUANTITIES} | {
    "ex_per_a": r"$E_\mathrm{ex}/A$ (MeV)",
    "ex_true": r"True $E_\mathrm{ex}/A$ (MeV)",
    "t_ap": r"$T_\mathrm{ap}$ (MeV)",
    "z_source": r"$Z_\mathrm{source}$",
}


def label_of(name: str) -> str:
    """The axis label of a column; a user's own column or expression is called by its text."""
    return _LABELS.get(name, name.replace("$", r"\$"))
