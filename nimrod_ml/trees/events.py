"""From a reader's columns to events in the laboratory frame, in MeV and MeV/c."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.kinematics import LIGHT_SPEED_CM_PER_NS
from nimrod_ml.core.nuclides import assumed_mass_numbers, masses
from nimrod_ml.core.particles import MASS_MEASURED, TAGGED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.trees import decoding
from nimrod_ml.trees.chunk import Chunk
from nimrod_ml.trees.columns import Reader
from nimrod_ml.trees.expressions import Expression
from nimrod_ml.trees.geometry import Geometry
from nimrod_ml.trees.pdg import from_pdg
from nimrod_ml.trees.tally import Tally

_EVENT_VALUES = ("weight", "parent", "extra_energy", "excitation", "true_excitation")
_SCALES = {
    "MeV": 1.0, "GeV": 1000.0, "c": 1.0,
    "cm": 1 / LIGHT_SPEED_CM_PER_NS, "mm": 0.1 / LIGHT_SPEED_CM_PER_NS,
}  # fmt: skip
_FAULTS = {
    decoding.BAD_NUCLIDE: "no such nuclide exists",
    decoding.BAD_MOTION: "a value is missing, negative, out of range or faster than light",
    decoding.TOO_ENERGETIC: "that is far more energy than the reaction has",
}
_NO_DIRECTION = np.zeros((3, 0), np.float32)


@dataclass(frozen=True)
class Events:
    """Consecutive entries of one file. An event that is not `usable` has no particles."""

    first: int
    particles: Particles
    usable: Array
    values: dict[str, Array]
    """Per-event branches, by their key in ``[branches]``."""
    extra: dict[str, Array]
    tally: Tally

    @property
    def entry(self) -> Array:
        return self.first + np.arange(len(self.usable))


class EventSource:
    """Reads any input of one reaction."""

    def __init__(self, reaction: Reaction, folder: str, keep_neutrons: bool) -> None:
        self._reaction, self._branches = reaction, reaction.branches
        branches = reaction.branches
        self._identity = [getattr(branches, key) for key in reaction.identity]
        self._motion = [getattr(branches, key) for key in reaction.kinematics[:3]]
        self._values = {key: name for key in _EVENT_VALUES if (name := getattr(branches, key))}
        self._cuts = {
            key: Expression(text)
            for key in ("good", "mass_measured", "source_tag", "event_cut")
            if (text := getattr(branches, key))
        }
        self._geometry = branches.geometry and Geometry(str(Path(folder) / branches.geometry))
        self._how = _decoding(reaction, keep_neutrons)

    def read(self, reader: Reader, start: int, stop: int | None) -> Iterator[Events]:
        """The events from entry `start` up to `stop`, a chunk at a time."""
        branches = self._branches
        names = [*self._identity, *self._motion, *self._values.values(), *branches.extra]
        names += [name for cut in self._cuts.values() for name in cut.names]
        names += [branches.count] if branches.count else []
        for first, columns in reader.chunks(dict.fromkeys(names), start, stop):
            yield self._events(Chunk(reader.label, first, columns, names[0], branches.count))

    def _events(self, chunk: Chunk) -> Events:
        tally = Tally()
        values = {key: chunk.per_event(name) for key, name in self._values.items()}
        status = self._event_status(chunk, values)
        flags = self._flags(chunk)
        identity = [chunk.per_particle(name) for name in self._identity]
        motion = [chunk.per_particle(name) for name in self._motion]
        z, a = self._nuclides(identity)
        with np.errstate(over="ignore", invalid="ignore"):  # junk is judged in the loop
            stored = tuple(np.array(column, np.float32) for column in (z, a, *motion))
        direction = _NO_DIRECTION
        if self._how.form == decoding.ENERGY:
            counted = np.repeat(status == decoding.USABLE, chunk.counts) & (stored[0] > 0)
            counted &= flags & decoding.REJECTED == 0
            direction = self._directions(stored[3], stored[4], counted, tally)

        size, offsets = len(flags), np.zeros(len(status) + 1, np.int64)
        kinds = (np.uint8, np.uint16, np.float32, np.float32, np.float32, np.uint8)
        out = tuple(np.empty(size, kind) for kind in kinds)
        assumed = assumed_mass_numbers(self._branches.mass_formula or "natural")
        culprit, fastest, fastest_cluster = decoding.decode(
            self._how, masses(), assumed, chunk.offsets, status,
            stored, flags, direction, offsets, out,  # type: ignore[arg-type]
        )  # fmt: skip

        outcomes = np.bincount(status, minlength=decoding.WEIGHTLESS + 1).tolist()
        unphysical = sum(outcomes[decoding.BAD_NUCLIDE : decoding.WEIGHTLESS])
        tally.counts = {
            "read": len(status),
            "failed_event_cut": outcomes[decoding.CUT],
            "zero_weight": outcomes[decoding.WEIGHTLESS],
            "unphysical": unphysical,
        }
        tally.extremes |= {"speed": fastest, "cluster_speed": fastest_cluster}
        if unphysical:
            event = np.flatnonzero((status > decoding.CUT) & (status < decoding.WEIGHTLESS))[0]
            if status[event] == decoding.BAD_EVENT_VALUE:
                shown = [(self._values[key], column[event]) for key, column in values.items()]
                reason = "an event value is not finite, or a weight is negative"
            else:
                names = self._identity + self._motion
                shown = [(n, v[culprit]) for n, v in zip(names, identity + motion, strict=True)]
                reason = _FAULTS[status[event]]
            listed = ", ".join(f"{name} = {value:.10g}" for name, value in shown)
            tally.example = f"entry {chunk.first + event} has {listed}: {reason}"
        particles = Particles(offsets, *(column[: offsets[-1]] for column in out))
        extra = {name: chunk.per_event(name) for name in self._branches.extra}
        return Events(chunk.first, particles, status == decoding.USABLE, values, extra, tally)

    def _event_status(self, chunk: Chunk, values: dict[str, Array]) -> Array:
        status = np.zeros(len(chunk.counts), np.uint8)
        if "weight" in values:
            status[values["weight"] == 0] = decoding.WEIGHTLESS
            status[values["weight"] < 0] = decoding.BAD_EVENT_VALUE
        for key in values.keys() - {"true_excitation"}:
            status[~np.isfinite(values[key])] = decoding.BAD_EVENT_VALUE
        if cut := self._cuts.get("event_cut"):
            passed = cut.evaluate({name: chunk.per_event(name) for name in cut.names})
            status[np.broadcast_to(passed == 0, status.shape)] = decoding.CUT
        return status

    def _flags(self, chunk: Chunk) -> Array:
        flags = np.full(chunk.offsets[-1], MASS_MEASURED, np.uint8)
        for key, flag, when in (
            ("good", decoding.REJECTED, False),
            ("mass_measured", MASS_MEASURED, False),
            ("source_tag", TAGGED, True),
        ):
            if cut := self._cuts.get(key):
                holds = cut.evaluate({n: chunk.per_particle(n, spread=True) for n in cut.names})
                flags ^= ((holds != 0) == when) * np.uint8(flag)
        return flags

    def _nuclides(self, columns: list[Array]) -> tuple[Array, Array]:
        form = self._reaction.identity
        if form == ("pdg",):
            return from_pdg(columns[0])
        z = columns[0]
        if form == ("Z",):
            return z, (z == 0).astype(np.uint8)
        other = columns[1]
        if other.dtype == np.int8 and other.min(initial=0) < -1:
            # A Char_t shows gold's 197 nucleons as -59; -1 stays a mark for "no value".
            other = np.where(other == -1, other, other.view(np.uint8))
        return z, other if form == ("Z", "A") else z.astype(np.float32) + other

    def _directions(self, theta: Array, phi: Array, counted: Array, tally: Tally) -> Array:
        if self._geometry:
            theta, phi = self._geometry.angles(theta, phi)
        for name, angle in (("theta", theta), ("phi", phi)):
            size = np.abs(angle)
            tally.extremes[name] = float(size.max(where=counted & (size < 400), initial=0))
        scale = np.float32(math.pi / 180 if self._reaction.units.angle == "deg" else 1)
        theta, phi = theta.astype(np.float32) * scale, phi.astype(np.float32) * scale
        theta[~((theta >= 0) & (theta <= math.pi + 1e-4) & (abs(phi) <= 4 * math.pi))] = np.nan
        phi[np.isnan(theta)] = 0
        across = np.sin(theta)
        return np.array([across * np.cos(phi), across * np.sin(phi), np.cos(theta)])


def _decoding(reaction: Reaction, keep_neutrons: bool) -> decoding.Decoding:
    units, beam = reaction.units, reaction.beam
    form, unit = {
        "px": (decoding.MOMENTUM, units.momentum),
        "vx": (decoding.VELOCITY, units.velocity),
        "energy": (decoding.ENERGY, units.energy),
    }[reaction.kinematics[0]]
    rapidity = 0.0
    if beam and units.frame != "lab":
        rapidity = beam.centre_of_mass_rapidity if units.frame == "cm" else beam.rapidity
    return decoding.Decoding(
        form=form,
        scale=_SCALES[str(unit).partition("/")[0]],
        per_nucleon=str(unit).endswith("/u"),
        axis="xyz".index(units.beam_axis[-1]),
        sign=-1.0 if units.beam_axis.startswith("-") else 1.0,
        rapidity=rapidity,
        keep_neutrons=keep_neutrons,
        assume_masses=reaction.identity == ("Z",) or reaction.branches.mass_formula is not None,
        max_kinetic=2 * beam.kinetic_energy + 300 if beam else 1e5,
    )
