"""What the sizes and directions of the stored values say about their units and frame."""

import numpy as np

from nimrod_ml.core.kinematics import LIGHT_SPEED_CM_PER_NS
from nimrod_ml.core.nuclides import AMU
from nimrod_ml.core.records import Array
from nimrod_ml.io.guess.recognising import Line

_LIGHT = {"c": 1.0, "cm/ns": LIGHT_SPEED_CM_PER_NS, "mm/ns": 10 * LIGHT_SPEED_CM_PER_NS}
_FEWEST_EVENTS = 5  # with several particles, to judge by the balance of their momenta


def judged(value: str | int, evidence: str, is_proved: bool, choices: str = "") -> Line:
    """A setting that is stated if it is proved, and otherwise only offered."""
    mark = "" if is_proved else f"FILL IN{', ' * bool(choices)}{choices}: "
    return Line(value, mark + evidence, bool(is_proved))


class Motion:
    """`values` by their key in ``[branches]``, and the mass number and event of each particle.

    Nothing counts as proved that rests on masses that were only assumed.
    """

    def __init__(self, values: dict[str, Array], a: Array, event: Array, has_masses: bool) -> None:
        self.units: dict[str, Line] = {}
        self.at_rest = self.one_source = False
        self._a, self._event, self._has_masses = a, event, has_masses
        if "pz" in values:
            velocity = self._from_momenta(np.array([values[f"p{axis}"] for axis in "xyz"]))
        elif "vz" in values:
            velocity = self._from_velocities(np.array([values[f"v{axis}"] for axis in "xyz"]))
        elif "theta" in values:
            directions = self._directions(values["theta"], values["phi"])
            velocity = self._from_energies(values["energy"], directions) * directions
        else:
            self._from_energies(values["energy"], None)
            self.units["angle"] = judged("deg", "the geometry table's", False, "deg or rad")
            return
        self._frame(velocity)

    def _imbalance(self, momenta: Array) -> float:
        """The typical event's net momentum across the beam, as a share of its particles'."""
        several = np.bincount(self._event) > 1
        if np.count_nonzero(several) < _FEWEST_EVENTS:
            return np.nan
        shares = [
            np.abs(np.bincount(self._event, own)) / np.sqrt(np.bincount(self._event, own**2))
            for own in momenta
        ]
        return float(np.sort(np.median(np.nan_to_num(shares, nan=1)[:, several], axis=1))[1])

    def _is_per_nucleon(
        self, size: Array, momenta: Array | None, factor: Array
    ) -> tuple[bool, bool, str]:
        """Whether the values are divided by A, whether that is proved, and the evidence.

        `momenta` are the particles' if the values are whole, and `factor` times less otherwise.
        """
        if momenta is not None and self._has_masses:
            whole, divided = self._imbalance(momenta), self._imbalance(momenta * factor)
            if min(whole, divided) < 0.5 * max(whole, divided) > 0.05:
                how = "times A" if divided < whole else "as they are"
                return bool(divided < whole), True, f"each event's momenta balance {how}"
        known = size > 0
        if len(np.unique(self._a[known])) < 3:
            return False, False, "too few masses to see how it scales"
        # Values that are flat in A prove nothing: so are the momenta of a two-body decay.
        slope = np.polyfit(np.log(self._a[known]), np.log(size[known]), 1)[0]
        return bool(slope < 0.15), bool(slope > 0.5), f"it scales as A^{slope:.2f}"

    def _from_momenta(self, momenta: Array) -> Array:
        size = np.linalg.norm(momenta, axis=0)
        divided, is_proved, evidence = self._is_per_nucleon(size, momenta, self._a)
        momenta = momenta if divided else momenta / self._a
        typical = float(np.median(size if divided else size / self._a))
        in_mev, is_clear = typical > 5, 0.005 < typical < 2 or 10 < typical < 2000
        unit = ("MeV/c" if in_mev else "GeV/c") + "/u" * divided
        evidence = f"typically {typical:.3g} per nucleon; {evidence}"
        self.units["momentum"] = judged(unit, evidence, is_proved and is_clear)
        momenta = momenta / AMU * (1 if in_mev else 1000)
        return np.asarray(momenta / np.sqrt(1 + np.sum(momenta**2, axis=0)))

    def _from_velocities(self, velocities: Array) -> Array:
        top = float(np.quantile(np.linalg.norm(velocities, axis=0), 0.999))
        unit = next((name for name, speed in _LIGHT.items() if top < speed), "mm/ns")
        evidence = f"the fastest is {top:.3g}, which is {top / _LIGHT[unit]:.2f} c"
        # Below 0.12 c, the next smaller unit would leave nothing above 1 MeV per nucleon.
        is_proved = 0.12 < top / _LIGHT[unit] < 1
        if top > _LIGHT[unit]:
            evidence = f"they reach {top:.3g}, faster than light; are these positions?"
        self.units["velocity"] = judged(unit, evidence, is_proved)
        return np.asarray(velocities / max(_LIGHT[unit], top))

    def _from_energies(self, energy: Array, directions: Array | None) -> Array:
        momenta = None if directions is None else np.sqrt(np.abs(energy) * self._a) * directions
        divided, is_proved, evidence = self._is_per_nucleon(energy, momenta, np.sqrt(self._a))
        per_nucleon = np.abs(energy if divided else energy / self._a)
        low, high = np.quantile(per_nucleon, [0.05, 0.99])
        in_mev = high > 2
        if low > (900 if in_mev else 0.9):
            is_proved, evidence = False, "it seems to include the mass, and must be kinetic"
        unit = ("MeV" if in_mev else "GeV") + "/u" * divided
        evidence = f"typically {np.median(energy):.3g}; {evidence}"
        is_clear = high < 0.9 or 5 < high < 3000
        self.units["energy"] = judged(unit, evidence, is_proved and is_clear, "with or without /u")
        gamma = 1 + per_nucleon * (1 if in_mev else 1000) / AMU
        return np.asarray(np.sqrt(1 - gamma**-2))

    def _directions(self, theta: Array, phi: Array) -> Array:
        degrees = theta.max() > 3.15 or np.abs(phi).max() > 6.3
        evidence = f"theta reaches {theta.max():.3g} and phi {np.abs(phi).max():.3g}"
        is_proved = theta.max() <= 180.01 and (degrees or np.ptp(phi) > 4)
        self.units["angle"] = judged("deg" if degrees else "rad", evidence, is_proved)
        theta, phi = (np.radians(angle) if degrees else angle for angle in (theta, phi))
        return np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])

    def _frame(self, velocity: Array) -> None:
        """A speed that rests on a doubtful unit proves no frame."""
        has_scale = all(line.sure for line in self.units.values())
        mean = np.average(velocity, axis=1, weights=self._a)
        nucleons = np.maximum(np.bincount(self._event, self._a), 1)
        centre = np.array([np.bincount(self._event, self._a * v) / nucleons for v in velocity])
        spreads = np.average((velocity - centre[:, self._event]) ** 2, axis=1, weights=self._a)
        # Projectile and target together are stretched along the beam; one source is round.
        self.one_source = bool(spreads.max() < 1.5 * np.median(spreads))
        axis, typical = int(np.abs(mean).argmax()), np.sqrt(np.mean(velocity**2))
        self.at_rest = bool(abs(mean[axis]) < min(0.01, 0.2 * typical))
        if self.at_rest:
            axis = int(spreads.argmax())
            # A projectile's fragments, seen from the projectile, add up to zero as well.
            self.units["frame"] = judged("cm", "the momenta add up to zero", not self.one_source)
        else:
            drift = min(abs(mean[axis]), 0.999)
            energy = AMU * (1 / np.sqrt(1 - drift**2) - 1)
            evidence = f"the fragments drift at {drift:.2f} c ({energy:.1f} MeV per nucleon)"
            backward = np.average(velocity[axis] * np.sign(mean[axis]) < -0.02, weights=self._a)
            is_lab = backward < 0.2 and drift > (0.15 if self.one_source else 0.08)
            self.units["frame"] = judged("lab", evidence, is_lab and has_scale, "lab or cm")
        if not (self.at_rest and self.one_source):
            name = "-" * bool(not self.at_rest and mean[axis] < 0) + "xyz"[axis]
            is_clear = self.at_rest or np.sort(np.abs(mean))[1] < 0.3 * abs(mean[axis])
            self.units["beam_axis"] = judged(name, "the direction of the flow", is_clear)
