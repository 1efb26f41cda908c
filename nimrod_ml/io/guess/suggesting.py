"""``nimrod-ml init``: the best reading of a file, as a commented config."""

import json
from pathlib import Path

import numpy as np

from nimrod_ml.core.kinematics import LIGHT_SPEED_CM_PER_NS
from nimrod_ml.core.nuclides import AMU
from nimrod_ml.core.records import Array
from nimrod_ml.io.guess.preview import Preview, first_entries
from nimrod_ml.io.guess.recognising import Line, Recognition
from nimrod_ml.io.inputs import parse_location
from nimrod_ml.io.opening import open_input

_BEAM = {
    "projectile": Line("40Ar", "FILL IN", False),
    "target": Line("27Al", "FILL IN", False),
    "beam_energy": Line(47, "FILL IN, in MeV per nucleon", False),
}


def suggest_config(location: str) -> str:
    """A config for ``FILE[:TREE]``, with the evidence for each line and what must be filled in."""
    place = parse_location(location, Path.cwd())
    with open_input(place) as reader:
        preview, label = Preview(first_entries(reader)), reader.label
    found, reaction = Recognition(preview), dict(_BEAM)
    units: dict[str, Line] = {}
    source = {"method": Line("three-source", "the paper's"), "charge": Line(12, "the paper's")}
    if {"pz", "vz", "energy"} & found.names.keys():
        z, a = (column[found.good & (found.nuclides()[1] > 0)] for column in found.nuclides())
        keep = found.good & (found.nuclides()[1] > 0)
        event = np.repeat(np.arange(len(preview.counts)), preview.counts)[keep]
        motion = _Motion(found, keep, a, event)
        units, charges = motion.units, np.bincount(event, z).astype(int)
        usual = int(np.bincount(charges[charges > 0], minlength=1).argmax())
        if motion.one_source and (share := np.mean(charges[charges > 0] == usual)) > 0.8:
            source = {
                "method": Line("all", "the fragments all move together, as from a single source"),
                "charge": Line(usual, f"{share:.0%} of the events have this total charge"),
            }
            if motion.at_rest:
                nucleons = np.median(np.bincount(event, a))
                note = f"FILL IN: the source; as stored, Z = {usual} and A = {nucleons:.0f}"
                reaction = {"projectile": Line("27Mg", note, False)}
                units["frame"] = Line("lab", "as stored: the source is at rest")
        if (z == 0).any():
            source["neutrons"] = Line(
                "balance", 'there are Z = 0 entries; "measured" would use them'
            )
    reaction["files"] = Line([label], "add more files, or a glob")
    reaction["simulated"] = Line(True, "for a model's events: it labels every figure", False)
    tables = {"[reactions]": reaction, "branches": found.lines, "units": units, "source": source}
    lines = [
        f"# A best reading of the first {len(preview.counts)} events. Complete and uncomment each",
        "# line marked FILL IN, and check the evidence for the others.",
        "seed = 1",
    ]
    for title, table in tables.items():
        lines += ["", f"[{title}]", *(_rendered(key, line) for key, line in table.items())]
    return "\n".join(lines) + "\n"


def _rendered(key: str, line: Line) -> str:
    setting = f"{'' if line.sure else '# '}{key} = {json.dumps(line.value, ensure_ascii=False)}"
    return f"{setting:<28}  # {' '.join(line.evidence.split())}"


class _Motion:
    """What the sizes and directions of the stored values say about units and frame."""

    def __init__(self, found: Recognition, keep: Array, a: Array, event: Array) -> None:
        self.units: dict[str, Line] = {}
        self.at_rest = self.one_source = False
        self._a, self._event = a, event
        values = {role: np.nan_to_num(found.values(role)[keep]) for role in found.names}
        if not keep.any():
            return
        if "pz" in values:
            velocity = self._from_momenta(np.array([values[f"p{axis}"] for axis in "xyz"]))
        elif "vz" in values:
            velocity = self._from_velocities(np.array([values[f"v{axis}"] for axis in "xyz"]))
        else:
            speed = self._from_energies(values["energy"])
            if "theta" not in values:
                self.units["angle"] = Line(
                    "deg", "FILL IN: the geometry table's, deg or rad", False
                )
                return
            velocity = speed * self._directions(values["theta"], values["phi"])
        self._frame(velocity)

    def _per_nucleon(self, size: Array) -> tuple[bool, bool, str]:
        """Whether the values do not grow with A, whether that is clear, and the evidence."""
        known = size > 0
        if len(np.unique(self._a[known])) < 3:
            return False, False, "too few masses to see how it scales"
        slope = np.polyfit(np.log(self._a[known]), np.log(size[known]), 1)[0]
        return bool(slope < 0.15), not 0.05 < slope < 0.25, f"it scales as A^{slope:.2f}"

    def _from_momenta(self, momenta: Array) -> Array:
        size = np.linalg.norm(momenta, axis=0)
        divided, clear, scaling = self._per_nucleon(size)
        momenta = momenta if divided else momenta / self._a
        typical = np.median(size if divided else size / self._a)
        unit = ("MeV/c" if typical > 5 else "GeV/c") + "/u" * divided
        evidence = f"typically {typical:.3g} per nucleon; {scaling}"
        self.units["momentum"] = Line(unit, "FILL IN: " * (not clear) + evidence, clear)
        return np.asarray(momenta / AMU * (1 if typical > 5 else 1000))

    def _from_velocities(self, velocities: Array) -> Array:
        top = np.quantile(np.linalg.norm(velocities, axis=0), 0.999)
        light = {"c": 1.0, "cm/ns": LIGHT_SPEED_CM_PER_NS, "mm/ns": 10 * LIGHT_SPEED_CM_PER_NS}
        unit = next((name for name, speed in light.items() if top < speed), "mm/ns")
        clear = top > 0.12 * light[unit]  # in the next smaller unit, nothing would reach 1 MeV/u
        evidence = f"the fastest is {top:.3g}, which is {top / light[unit]:.2f} c"
        self.units["velocity"] = Line(unit, "FILL IN: " * (not clear) + evidence, clear)
        return np.asarray(velocities / light[unit])

    def _from_energies(self, energy: Array) -> Array:
        divided, _, scaling = self._per_nucleon(energy)
        # In a source's own frame the energy does not grow with A either.
        clear, per_nucleon = not divided, energy if divided else energy / self._a
        in_mev = np.quantile(per_nucleon, 0.99) > 2
        unit = ("MeV" if in_mev else "GeV") + "/u" * divided
        evidence = f"typically {np.median(energy):.3g}; {scaling}"
        self.units["energy"] = Line(
            unit, "FILL IN, with or without /u: " * (not clear) + evidence, clear
        )
        return np.asarray(np.sqrt(2 * np.abs(per_nucleon) * (1 if in_mev else 1000) / AMU))

    def _directions(self, theta: Array, phi: Array) -> Array:
        degrees = theta.max() > 3.15 or np.abs(phi).max() > 6.3
        evidence = f"theta reaches {theta.max():.3g} and phi {np.abs(phi).max():.3g}"
        self.units["angle"] = Line("deg" if degrees else "rad", evidence)
        theta, phi = (np.radians(angle) if degrees else angle for angle in (theta, phi))
        return np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])

    def _frame(self, velocity: Array) -> None:
        mean = np.average(velocity, axis=1, weights=self._a)
        nucleons = np.maximum(np.bincount(self._event, self._a), 1)
        centre = np.array([np.bincount(self._event, self._a * v) / nucleons for v in velocity])
        spreads = np.average((velocity - centre[:, self._event]) ** 2, axis=1, weights=self._a)
        # Projectile and target together are stretched along the beam; one source is round.
        self.one_source = spreads.max() < 1.5 * np.median(spreads)
        axis = int(np.abs(mean).argmax())
        self.at_rest = abs(mean[axis]) < 0.01
        if self.at_rest:
            axis = int(spreads.argmax())
            self.units["frame"] = Line("cm", "the momenta add up to zero")
        else:
            drift = abs(mean[axis])
            energy = AMU * (1 / np.sqrt(1 - min(drift, 0.99) ** 2) - 1)
            evidence = f"the fragments drift at {drift:.2f} c ({energy:.1f} MeV per nucleon)"
            backward = np.average(velocity[axis] * np.sign(mean[axis]) < -0.02, weights=self._a)
            clear = drift > 0.15 or (not self.one_source and backward < 0.2 and drift > 0.08)
            self.units["frame"] = Line(
                "lab", "FILL IN, lab or cm: " * (not clear) + evidence, clear
            )
        if not (self.at_rest and self.one_source):
            name = "-" * bool(mean[axis] < -0.01) + "xyz"[axis]
            self.units["beam_axis"] = Line(name, "the direction of the flow")
