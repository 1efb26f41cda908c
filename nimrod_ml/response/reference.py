"""The reference sample: events with truth, through the data's detector and reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.events import Events, joined_columns
from nimrod_ml.core.particles import TAGGED
from nimrod_ml.core.records import Array
from nimrod_ml.observables.event_sums import surroundings
from nimrod_ml.response.observed import Observed, deuteron_sums, light_energy, partition_numbers
from nimrod_ml.simulation.course import Course

COLDEST, HOTTEST = 0.1, 25.0  # MeV per nucleon
# Three kinds of collision, among which the data choose. In the first, the source is what the fast
# particles leave of the projectile. In the second its charge is free. The third has no
# pre-equilibrium emission either, as in the picture of three sources.
KINDS = 3
CONSERVING, FREE, THREE_SOURCES = range(KINDS)
_MOST_COPIES, _KEPT_ANYWAY = 20.0, 0.05  # bounds on a pilot event's weight, of the mean
_NEGLIGIBLE = 0.003  # of the selected events
_NEIGHBOURS = 200  # on either side, among which a recipe of some Ex/A is drawn
_BLUR = 0.2  # MeV per nucleon, so that copies of one pilot event differ


@dataclass(frozen=True)
class Reference:
    """`truth` and `knobs` have a row for every event, and `seen` one for each that is `selected`.

    `knobs` are the simulator's settings; NaN for whole collisions of a user's model.
    `courses` are those of a pilot's collisions, packed.
    `truth["origin"]` is 0 for the simulator's own decays, and else counts the models from 1.
    """

    truth: dict[str, Array]
    knobs: Array
    courses: Array
    selected: Array
    seen: Observed

    @classmethod
    def joined(cls, parts: Sequence[Reference]) -> Reference:
        width = max(part.courses.shape[1] for part in parts)  # a model's collisions have none
        courses = [np.pad(p.courses, [(0, 0), (0, width - p.courses.shape[1])]) for p in parts]
        return cls(
            joined_columns(part.truth for part in parts),
            np.concatenate([part.knobs for part in parts]),
            np.concatenate(courses),
            np.concatenate([part.selected for part in parts]),
            Observed.joined([part.seen for part in parts]),
        )


@dataclass(frozen=True)
class Recipes:
    """For each event to be simulated: a row of knob settings, a charge, an Ex/A and a kind.

    A charge of 0 follows from the collision.
    """

    knobs: Array
    charge: Array
    ex_per_a: Array
    kind: Array
    course: Course | None = None
    """Of the collision around the source, where a pilot has shown what it should be."""

    def nearest(self, rng: np.random.Generator, ex_per_a: Array) -> Recipes:
        """For each of these values, one of the recipes whose Ex/A is about the same."""
        order = np.argsort(self.ex_per_a)
        place = np.searchsorted(self.ex_per_a[order], ex_per_a).clip(
            _NEIGHBOURS, len(order) - _NEIGHBOURS
        )
        rows = order[place + rng.integers(-_NEIGHBOURS, _NEIGHBOURS, len(place))]
        course = self.course and Course.unpacked(self.course.packed[rows]).varied(rng)
        return Recipes(self.knobs[rows], self.charge[rows], ex_per_a, self.kind[rows], course)


@dataclass(frozen=True)
class Pilot:
    """A first reference, with the weights that made it describe the data."""

    reference: Reference
    weight: Array
    chi2_per_degree: float
    narrowing: float = 0.65
    """Of the knobs' spread, in the events that follow."""

    def recipes(
        self, rng: np.random.Generator, reaction: int, charges: range, events: int
    ) -> Recipes:
        """Like those of the events that had much weight, so that the next fit needs little.

        Besides the wanted `charges`, there are only those that are often mistaken for them.
        """
        truth, knobs = self.reference.truth, self.reference.knobs
        rows = np.flatnonzero(
            (truth["reaction"] == reaction) & (truth["is_source"] > 0) & (truth["origin"] == 0)
        )
        charge = truth["charge"][rows].astype(np.intp)
        selected = np.bincount(charge, self.weight[rows] * self.reference.selected[rows])
        is_needed = (selected >= _NEGLIGIBLE * selected.sum()) | np.isin(
            range(len(selected)), charges
        )
        rows = rows[is_needed[charge]]
        weight = self.weight[rows] / self.weight[rows].mean()
        weight = np.minimum(weight, _MOST_COPIES) + _KEPT_ANYWAY
        drawn = rng.choice(rows, events, p=weight / weight.sum())
        settings = knobs[drawn].astype(float)
        kind = truth["kind"][drawn].astype(np.intp)
        trends = np.column_stack(
            [np.eye(KINDS)[kind], truth["ex_per_a"][drawn], truth["charge"][drawn]]
        )
        mean = trends @ np.linalg.lstsq(trends.T @ trends, trends.T @ settings)[0]
        ex_per_a = (
            np.abs(truth["ex_per_a"][drawn] + rng.normal(0, _BLUR, events) - COLDEST) + COLDEST
        )
        courses = self.reference.courses[drawn]
        course = Course.unpacked(courses).varied(rng) if courses.size else None
        charge = truth["charge"][drawn].astype(np.int64)
        return Recipes(mean + self.narrowing * (settings - mean), charge, ex_per_a, kind, course)


def truth_of(events: Events) -> dict[str, Array]:
    """What is true of each source, from the particles flagged `TAGGED`; none may lack them."""
    particles = events.particles
    is_member = particles.flags & TAGGED != 0
    own = particles.where(is_member)
    velocity = np.array([own.total(p) for p in (own.px, own.py, own.pz)]) / own.total(own.energy)
    around = surroundings(particles, np.arange(len(events)), own, velocity.T)
    truth = partition_numbers(own) | deuteron_sums(own, velocity)
    truth |= {
        "ex_per_a": events.values["true_excitation"],
        "is_source": events.values.get("true_source", np.ones(len(events))),
        "weight": events.weight,
        "charge": own.total(own.z),
        "nucleons": own.total(own.a),
        "neutrons": own.total(own.z == 0),
        "protons": own.total((own.z == 1) & (own.a == 1)),
        "velocity": velocity[2],
        "deflection": np.hypot(velocity[0], velocity[1]),
        "light_energy": light_energy(own, velocity),
        "z_ahead": around.ahead,
        "z_near": around.near,
        "z_between": around.between,
        "e_outside": around.transverse_energy,
    }
    return {name: values.astype(np.float32) for name, values in truth.items()}
