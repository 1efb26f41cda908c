"""From a reader's columns to events in the laboratory frame, in MeV and MeV/c."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.limits import MAX_CHARGE
from nimrod_ml.core.nuclides import assumed_mass_numbers, flat_masses
from nimrod_ml.core.particles import MASS_MEASURED, TAGGED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.trees import decoding
from nimrod_ml.trees.chunk import Chunk
from nimrod_ml.trees.columns import Reader
from nimrod_ml.trees.decoding import FAULTS, IGNORED
from nimrod_ml.trees.expressions import Expression
from nimrod_ml.trees.geometry import Geometry
from nimrod_ml.trees.pdg import from_pdg
from nimrod_ml.trees.tally import Tally

_EVENT_VALUES = ("weight", "parent", "extra_energy", "excitation", "true_excitation")
_USABLE, _CUT, _WEIGHTLESS, _UNPHYSICAL = range(4)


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

    @cached_property
    def entry(self) -> Array:
        return np.arange(self.first, self.first + len(self.usable))


class EventSource:
    """Reads any input of one reaction."""

    def __init__(self, reaction: Reaction, folder: str, keep_neutrons: bool) -> None:
        self._reaction, self._keep_neutrons = reaction, keep_neutrons
        self._branches = branches = reaction.branches
        self._identity = [getattr(branches, key) for key in reaction.identity]
        self._motion = [getattr(branches, key) for key in reaction.kinematics[:3]]
        self._values = {key: name for key in _EVENT_VALUES if (name := getattr(branches, key))}
        self._cuts = {
            key: Expression(text)
            for key in ("good", "mass_measured", "source_tag", "event_cut")
            if (text := getattr(branches, key))
        }
        self._geometry = branches.geometry and Geometry(str(Path(folder) / branches.geometry))
        # Twice the beam's energy leaves room for pile-up and poor calibrations.
        self._max_kinetic = 2 * beam.kinetic_energy + 300 if (beam := reaction.beam) else 1e5

    def read(self, reader: Reader, start: int, stop: int | None) -> Iterator[Events]:
        """The events from entry `start` up to `stop`, a chunk at a time."""
        branches = self._branches
        names = [*self._identity, *self._motion, *self._values.values(), *branches.extra]
        names += [name for cut in self._cuts.values() for name in cut.names]
        names += [branches.count] if branches.count else []
        for first, columns in reader.chunks(dict.fromkeys(names), start, stop):
            with np.errstate(all="ignore"):  # junk is flagged, not warned about
                events = self._events(Chunk(reader.label, first, columns, names[0], branches.count))
            yield events

    def _events(self, chunk: Chunk) -> Events:
        tally = Tally()
        values = {key: chunk.per_event(name) for key, name in self._values.items()}
        status = self._event_status(chunk, values)
        flags = self._flags(chunk, status)
        stored = [chunk.per_particle(name) for name in self._identity + self._motion]
        z, a, mass = self._nuclides(stored[:-3], flags)
        motion = [column.astype(np.float32) for column in stored[-3:]]
        if self._branches.energy:
            motion[1:] = self._directions(motion[1], motion[2], flags, tally)
        px, py, pz = decoding.laboratory_momenta(self._reaction, motion, a, mass)
        speeds = decoding.check_motion(mass, px, py, pz, flags, self._max_kinetic)
        tally.extremes |= dict(zip(("speed", "cluster_speed"), speeds, strict=True))

        particles, culprits = Particles(chunk.offsets, z, a, px, py, pz, flags), np.empty(0, int)
        if flags.max(initial=0) >= IGNORED:
            keep = flags & IGNORED == 0
            culprits = np.flatnonzero(keep & (flags > IGNORED))
            if len(culprits):
                status[particles.event[culprits]] = _UNPHYSICAL
                keep &= status[particles.event] == _USABLE
            particles = particles.where(keep)
        outcomes = [
            int(np.count_nonzero(status == kind)) for kind in (_CUT, _WEIGHTLESS, _UNPHYSICAL)
        ]
        tally.counts = dict(
            zip(("failed_event_cut", "zero_weight", "unphysical"), outcomes, strict=True)
        )
        tally.counts["read"] = len(status)
        if tally["unphysical"]:
            event = int(np.argmax(status == _UNPHYSICAL))
            shown = {self._values[key]: column[event] for key, column in values.items()}
            reason = "an event value is not finite, or a weight is negative"
            if len(culprits) and (at := culprits[0]) < chunk.offsets[event + 1]:
                shown = {
                    n: v[at] for n, v in zip(self._identity + self._motion, stored, strict=True)
                }
                reason = next(text for flag, text in FAULTS.items() if flags[at] & flag)
            listed = ", ".join(f"{name} = {value:.10g}" for name, value in shown.items())
            tally.example = f"entry {chunk.first + event} has {listed}: {reason}"
        extra = {name: chunk.per_event(name) for name in self._branches.extra}
        return Events(chunk.first, particles, status == _USABLE, values, extra, tally)

    def _event_status(self, chunk: Chunk, values: dict[str, Array]) -> Array:
        status = np.zeros(len(chunk.counts), np.uint8)
        if "weight" in values:
            status[values["weight"] == 0] = _WEIGHTLESS
            status[values["weight"] < 0] = _UNPHYSICAL
        for key in values.keys() - {"true_excitation"}:
            status[~np.isfinite(values[key])] = _UNPHYSICAL
        if cut := self._cuts.get("event_cut"):
            passed = cut.evaluate({name: chunk.per_event(name) for name in cut.names})
            status[np.broadcast_to(passed == 0, status.shape)] = _CUT
        return status

    def _flags(self, chunk: Chunk, status: Array) -> Array:
        flags = np.full(chunk.offsets[-1], MASS_MEASURED, np.uint8)
        for key, flag, when in (
            ("good", IGNORED, False),
            ("mass_measured", MASS_MEASURED, False),
            ("source_tag", TAGGED, True),
        ):
            if cut := self._cuts.get(key):
                holds = cut.evaluate({n: chunk.per_particle(n, spread=True) for n in cut.names})
                flags ^= ((holds != 0) == when) * np.uint8(flag)
        if status.any():
            flags |= np.repeat(status != _USABLE, chunk.counts) * np.uint8(IGNORED)
        return flags

    def _nuclides(self, columns: list[Array], flags: Array) -> tuple[Array, Array, Array]:
        form, formula = self._reaction.identity, self._branches.mass_formula
        if form == ("pdg",):
            columns = list(from_pdg(columns[0]))
        charge, number = columns[0].astype(np.float32), columns[-1]
        if number.dtype == np.int8 and number.min(initial=0) < -1:
            # A Char_t shows gold's 197 nucleons as -59; -1 stays a mark for "no value".
            number = np.where(number == -1, number, number.view(np.uint8))
        number = (charge == 0 if form == ("Z",) else number).astype(np.float32)
        if form == ("Z", "N"):
            number = np.where(number >= 0, charge + number, -1)
        if formula or form == ("Z",) or "mass_measured" in self._cuts:
            unknown = ~(number > 0) & (charge > 0) & (charge <= MAX_CHARGE)
            if not formula and form != ("Z",):
                unknown &= flags & MASS_MEASURED == 0
            number[unknown] = assumed_mass_numbers(formula or "natural")[
                np.rint(charge[unknown]).astype(int)
            ]
            flags[unknown] &= ~np.uint8(MASS_MEASURED)
        return decoding.identify(charge, number, flags, self._keep_neutrons, flat_masses())

    def _directions(self, theta: Array, phi: Array, flags: Array, tally: Tally) -> list[Array]:
        if self._geometry:
            theta, phi = self._geometry.angles(theta, phi)
        for name, angle in (("theta", theta), ("phi", phi)):
            size = np.abs(angle)
            tally.extremes[name] = float(
                np.where((flags < IGNORED) & (size < 400), size, 0).max(initial=0)
            )
        scale = np.float32(math.pi / 180 if self._reaction.units.angle == "deg" else 1)
        theta, phi = theta.astype(np.float32) * scale, phi.astype(np.float32) * scale
        theta[~((theta >= 0) & (theta <= math.pi + 1e-4) & (abs(phi) <= 4 * math.pi))] = np.nan
        across = np.sin(theta)
        return [across * np.cos(phi), across * np.sin(phi), np.cos(theta)]
