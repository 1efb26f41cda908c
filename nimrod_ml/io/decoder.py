"""From a reader's columns to events in the laboratory frame, in MeV and MeV/c."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.events import Events, Status
from nimrod_ml.core.expressions import split_element
from nimrod_ml.core.limits import MAX_CHARGE
from nimrod_ml.core.nuclides import assumed_mass_numbers, flat_masses
from nimrod_ml.core.particles import MASS_MEASURED, TAGGED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io import decoding, plausibility
from nimrod_ml.io.chunk import Chunk
from nimrod_ml.io.columns import Reader
from nimrod_ml.io.decoding import FAULTS, IGNORED
from nimrod_ml.io.geometry import Geometry
from nimrod_ml.io.inputs import local_path
from nimrod_ml.io.pdg import PHOTON, from_pdg, refuse_rounded
from nimrod_ml.io.tally import Tally

_EVENT_VALUES = (
    "weight",
    "parent",
    "run",
    "extra_energy",
    "excitation",
    "true_excitation",
    "neutron_count",
)


def _is_usual(column: Array) -> bool:
    """Whether it is stored as ROOT's Int_t, for which a compiled loop is worth having."""
    return bool(column.dtype == np.int32 and column.flags.carray)


class EventDecoder:
    """Reads any input of one reaction, as its ``[branches]`` and ``[units]`` describe it."""

    def __init__(self, reaction: Reaction, folder: str, keep_neutrons: bool) -> None:
        self._reaction, self._keep_neutrons = reaction, keep_neutrons
        self._branches = branches = reaction.branches
        self._identity = [getattr(branches, key) for key in reaction.identity]
        self._motion = [getattr(branches, key) for key in reaction.kinematics[:3]]
        self._values = {key: name for key in _EVENT_VALUES if (name := getattr(branches, key))}
        self._cuts = branches.cuts
        self._geometry = branches.geometry and Geometry(
            local_path(branches.geometry, Path(folder)),
            360.0 if reaction.units.angle == "deg" else 2 * math.pi,
        )
        # Twice the beam's energy leaves room for pile-up and poor calibrations.
        self._max_kinetic = 2 * beam.kinetic_energy + 300 if (beam := reaction.beam) else 1e5

    def read(
        self, reader: Reader, file: int, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[Events, Tally]]:
        """The events from entry `start` up to `stop`, a chunk at a time, and what was noticed."""
        branches = self._branches
        names = [*self._identity, *self._motion, *self._values.values(), *branches.extra]
        for name in (name for cut in self._cuts.values() for name in cut.names):
            array, position = split_element(name)
            names.append(name if position is None or name in reader.names else array)
        names += [branches.count] if branches.count else []
        names += reader.event_labels
        is_empty, noted = True, 0
        for first, columns in reader.chunks(dict.fromkeys(names), start, stop):
            is_empty = False
            chunk = Chunk(reader.label, first, columns, names[0], branches.count)
            with np.errstate(all="ignore"):  # junk is flagged, not warned about
                events, tally = self._events(chunk, file, reader.event_labels)
            tally.notes, noted = reader.notes[noted:], len(reader.notes)
            yield events, tally
        if is_empty and reader.notes:  # it is cut off in its first event
            raise InputError(reader.notes[0])

    def _events(self, chunk: Chunk, file: int, labels: tuple[str, ...]) -> tuple[Events, Tally]:
        tally = Tally()
        values = {key: chunk.per_event(name) for key, name in self._values.items()}
        status = self._event_status(chunk, values)
        flags = self._flags(chunk, status)
        stored = [chunk.particle_branch(name) for name in self._identity + self._motion]
        plausibility.refuse_copied_columns(chunk.label, self._reaction, stored)
        identity = stored[:-3]
        if self._branches.pdg:
            identity = self._from_pdg(stored[0], flags, chunk.label, tally)
        z, a, mass = self._nuclides(identity, flags)
        motion = [np.require(column, np.float32, ["C", "A", "W"]) for column in stored[-3:]]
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
                status[particles.event[culprits]] = Status.UNPHYSICAL
                keep &= status[particles.event] == Status.SELECTED
            particles = particles.where(keep)
        tally.counts["read"] = len(status)
        for dropped in (Status.FAILED_EVENT_CUT, Status.ZERO_WEIGHT, Status.UNPHYSICAL):
            tally.counts[dropped.name.lower()] = int(np.count_nonzero(status == int(dropped)))
        if tally["unphysical"]:
            event = int(np.argmax(status == Status.UNPHYSICAL))
            shown = {self._values[key]: column[event] for key, column in values.items()}
            reason = "an event value is not finite, or a weight is negative"
            if len(culprits) and (at := culprits[0]) < chunk.offsets[event + 1]:
                shown = {
                    n: v[at] for n, v in zip(self._identity + self._motion, stored, strict=True)
                }
                reason = next(text for flag, text in FAULTS.items() if flags[at] & flag)
                if np.isnan(list(shown.values())).any():
                    reason = "a value is missing, or is not a number"
            shown = {name: chunk.per_event(name)[event] for name in labels} | shown
            listed = ", ".join(f"{name} = {value:.10g}" for name, value in shown.items())
            tally.example = f"entry {chunk.first + event} has {listed}: {reason}"
        if cut := self._cuts.get("true_source"):
            values["true_source"] = cut.per_event(chunk) != 0
        plausibility.tally_excitation(self._reaction, values, status, tally)
        if self._branches.event and labels:
            plausibility.tally_charges(self._reaction, particles, tally)
        if self._keep_neutrons:
            tally.extremes["has_neutrons"] = float((particles.z == 0).any())
        extra = {name: chunk.per_event(name) for name in self._branches.extra}
        entry = np.arange(chunk.first, chunk.first + len(status))
        return Events(particles, status, file, entry, values, extra), tally

    def _event_status(self, chunk: Chunk, values: dict[str, Array]) -> Array:
        status = np.zeros(len(chunk.counts), np.uint8)
        if "weight" in values:
            status[values["weight"] == 0] = Status.ZERO_WEIGHT
            status[values["weight"] < 0] = Status.UNPHYSICAL
        for key in values.keys() - {"true_excitation"}:
            status[~np.isfinite(values[key])] = Status.UNPHYSICAL
        if cut := self._cuts.get("event_cut"):
            status[cut.per_event(chunk) == 0] = Status.FAILED_EVENT_CUT
        return status

    def _flags(self, chunk: Chunk, status: Array) -> Array:
        flags = np.full(chunk.offsets[-1], MASS_MEASURED, np.uint8)
        for key, flag, when in (
            ("good", IGNORED, False),
            ("mass_measured", MASS_MEASURED, False),
            ("source_tag", TAGGED, True),
        ):
            if cut := self._cuts.get(key):
                holds = cut.per_particle(chunk).astype(bool, copy=False)
                flags ^= (holds if when else ~holds).view(np.uint8) * np.uint8(flag)
        if status.any():
            flags |= np.repeat(status != Status.SELECTED, chunk.counts) * np.uint8(IGNORED)
        return flags

    def _from_pdg(self, codes: Array, flags: Array, label: str, tally: Tally) -> list[Array]:
        refuse_rounded(codes, self._identity[0], label)
        z, a = from_pdg(codes)
        others = (z == 0) & (a == 0) & (codes != PHOTON) & (flags < IGNORED)
        tally.sums["not_nuclei"] = int(np.count_nonzero(others))
        return [z, a]

    def _nuclides(self, columns: list[Array], flags: Array) -> tuple[Array, Array, Array]:
        form, formula = self._reaction.identity, self._branches.mass_formula
        assumes_masses = formula or form == ("Z",) or "mass_measured" in self._cuts
        if form == ("Z", "A") and not assumes_masses and all(map(_is_usual, columns)):
            return decoding.identify(
                columns[0], columns[1], flags, self._keep_neutrons, flat_masses()
            )
        charge, number = columns[0].astype(np.float32), columns[-1]
        if number.dtype == np.int8 and number.min(initial=0) < -1:
            # A Char_t shows gold's 197 nucleons as -59; -1 stays a mark for "no value".
            number = np.where(number == -1, number, number.view(np.uint8))
        number = (charge == 0 if form == ("Z",) else number).astype(np.float32)
        if form == ("Z", "N"):
            number = np.where(number >= 0, charge + number, -1)
        if assumes_masses:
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
