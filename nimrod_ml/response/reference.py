"""The reference sample: events with truth, through the data's detector and reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nimrod_ml.config.detector import Detector
from nimrod_ml.config.model import Config
from nimrod_ml.core.events import Events, joined_columns
from nimrod_ml.core.limits import MAX_CHARGE
from nimrod_ml.core.particles import TAGGED
from nimrod_ml.core.records import Array, ratio
from nimrod_ml.detector.filter import filtered
from nimrod_ml.learning.examples import turned_about_the_beam
from nimrod_ml.learning.knobs import DECAY_KNOBS, KNOBS, decay_rules, first_guess, turned
from nimrod_ml.response.observed import Observed, deuteron_sums, partition_numbers
from nimrod_ml.simulation.collision import collide, nearest_nuclide
from nimrod_ml.simulation.decay import Decays, HotNuclei, decay, set_in_flight
from nimrod_ml.simulation.models import ModelSample
from nimrod_ml.source.reconstruction import Method, reconstruct
from nimrod_ml.source.record import Calibration
from nimrod_ml.source.table import EventTable

COLDEST, HOTTEST = 0.1, 25.0  # MeV per nucleon
_BLOCK_NUCLEONS = 1_500_000
_EVENLY = 0.3  # the share of the sources that is drawn without regard to the data
_LOST_CHARGE = (-0.2, 0.25)  # the true charge can be this much below or above the reconstructed one
_KNOB_SPREAD, _DECAY_SPREAD, _UNMATCHED_SPREAD = 0.5, 1.0, 0.8
_MOST_COPIES, _KEPT_ANYWAY = 20.0, 0.05  # bounds on a pilot event's weight, of the mean
_NARROWING = 0.65  # of the knobs' spread after the pilot
_BLUR = 0.2  # MeV per nucleon, so that copies of one pilot event differ
_ISOTOPE_SPREAD = 0.2  # of a source's mass number about the parent's N/Z, per root of it


@dataclass(frozen=True)
class Reference:
    """`truth` and `knobs` have a row for every event, and `seen` one for each that is `selected`.

    `knobs` are the simulator's settings; NaN for whole collisions of a user's model.
    `truth["origin"]` is 0 for the simulator's own decays, and else counts the models from 1.
    """

    truth: dict[str, Array]
    knobs: Array
    selected: Array
    seen: Observed

    @classmethod
    def joined(cls, parts: Sequence["Reference"]) -> "Reference":
        return cls(
            joined_columns(part.truth for part in parts),
            np.concatenate([part.knobs for part in parts]),
            np.concatenate([part.selected for part in parts]),
            Observed.joined([part.seen for part in parts]),
        )


@dataclass(frozen=True)
class Recipes:
    """For each event to be simulated: a row of knob settings, a charge and an Ex/A."""

    knobs: Array
    charge: Array
    ex_per_a: Array


@dataclass(frozen=True)
class Pilot:
    """A first reference, with the weights that made it describe the data."""

    reference: Reference
    weight: Array

    def recipes(self, rng: np.random.Generator, reaction: int, events: int) -> Recipes:
        """Like those of the events that had much weight, so that the next fit needs little."""
        truth, knobs = self.reference.truth, self.reference.knobs
        rows = np.flatnonzero(
            (truth["reaction"] == reaction) & (truth["is_source"] > 0) & (truth["origin"] == 0)
        )
        weight = self.weight[rows] / self.weight[rows].mean()
        weight = np.minimum(weight, _MOST_COPIES) + _KEPT_ANYWAY
        drawn = rng.choice(rows, events, p=weight / weight.sum())
        settings = knobs[drawn].astype(float)
        mean = settings.mean(axis=0)
        ex_per_a = (
            np.abs(truth["ex_per_a"][drawn] + rng.normal(0, _BLUR, events) - COLDEST) + COLDEST
        )
        return Recipes(
            mean + _NARROWING * (settings - mean), truth["charge"][drawn].astype(np.int64), ex_per_a
        )


def truth_of(events: Events) -> dict[str, Array]:
    """What is true of each source, from the particles flagged `TAGGED`; none may lack them."""
    particles = events.particles
    is_member = particles.flags & TAGGED != 0
    own = particles.where(is_member)
    velocity = np.array([own.total(p) for p in (own.px, own.py, own.pz)]) / own.total(own.energy)
    is_foreign = ~is_member & (particles.z > 0)
    pace = ratio(particles.pz, particles.energy * velocity[2][particles.event])  # 1 at the source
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
        "others": particles.total(is_foreign & (pace > 0.5)),
        "neighbours": particles.total(particles.z * (is_foreign & (pace > 0.7))),
    }
    return {name: values.astype(np.float32) for name, values in truth.items()}


@dataclass(frozen=True)
class Experiment:
    """One reaction as it was measured: it makes events like the data's, and treats them alike.

    Attributes
    ----------
    data
        The reaction's selected events, which show where reference events are needed.
    velocities
        [event, 3]: of their sources. Sources with no collision around them are given these.
    """

    config: Config
    reaction: int
    calibration: Calibration
    data: Observed
    velocities: Array

    @cached_property
    def method(self) -> Method:
        """The data's, with its cuts on computed quantities; a simulation has no other branches."""
        method = Method.of(self.config, self.reaction, self.calibration)
        extra = self.config.reactions[self.reaction].branches.extra
        foreign = {
            *extra,
            *(f"extra_{name}" for name in extra),
            "entry",
            "file",
            "weight",
            "parent",
        }
        cuts = {
            name: cut for name, cut in method.cuts.items() if not foreign.intersection(cut.names)
        }
        return replace(method, cuts=cuts)

    @property
    def is_collision(self) -> bool:
        return self.method.selector.seeks_projectile

    @property
    def detector(self) -> Detector | None:
        assignment = self.calibration.assignment
        return assignment.detector if assignment else self.config.detector

    @property
    def block_events(self) -> int:
        selector = self.method.selector
        return _BLOCK_NUCLEONS // (
            selector.beam.composite.a if self.is_collision else 2 * selector.parent.a
        )

    def rebuilt(
        self, rng: np.random.Generator, true: Events, detector: Detector | None
    ) -> EventTable:
        """The events through `detector` and the data's reconstruction."""
        keep_neutrons, branches = (
            self.config.source.neutrons == "measured",
            self.method.selector.reaction.branches,
        )
        values: dict[str, Array] = {
            key: true.values[key]
            for key in ("weight", "parent", "true_excitation")
            if key in true.values
        }
        if branches.extra_energy and "extra_energy" in true.values:
            values["extra_energy"] = true.values["extra_energy"]
        events = replace(true, values=values, extra={})
        if detector:
            events = filtered(events, detector, int(rng.integers(2**31)), keep_neutrons)
        elif not keep_neutrons:
            events = replace(events, particles=events.particles.where(events.particles.z > 0))
        return reconstruct(events, self.method)

    def first_recipes(self, rng: np.random.Generator, events: int) -> Recipes:
        """Wide settings, with charges and Ex/A mostly about the data's reconstructed ones."""
        data, selector = self.data, self.method.selector
        like = rng.choice(len(data), events, p=data.weight / data.weight.sum())
        top = min(1.3 * np.quantile(data.ex_per_a, 0.999) + 1, HOTTEST)
        ex_per_a = np.abs(
            data.ex_per_a[like] * np.exp(rng.normal(0.05, 0.2, events)) + rng.normal(0, 0.5, events)
        )
        anywhere = (rng.random(events) < _EVENLY) | (ex_per_a > top) | (ex_per_a < COLDEST)
        ex_per_a = np.where(anywhere, rng.uniform(COLDEST, top, events), ex_per_a)
        # Apart from Ex/A: hot sources pick up foreign particles, and so only seem heavier.
        charge = data.charge[rng.permutation(like)].astype(float)
        if self.is_collision or self.detector:
            low, high = _LOST_CHARGE
            charge *= 1 + rng.uniform(low if self.is_collision else 0, high, events)
        beam = selector.reaction.beam
        heaviest = min(beam.composite.z if beam else selector.parent.z, MAX_CHARGE)
        assignment, is_decay = self.calibration.assignment, np.isin(KNOBS, DECAY_KNOBS)
        spread = np.where(
            is_decay, _DECAY_SPREAD, _KNOB_SPREAD if assignment else _UNMATCHED_SPREAD
        )
        settings = (
            spread * rng.standard_normal((events, len(KNOBS))) * (is_decay | self.is_collision)
        )
        if assignment:
            settings += np.where(is_decay, assignment.knobs / 2, assignment.knobs)
        return Recipes(settings, np.clip(np.rint(charge), 3, heaviest).astype(np.int64), ex_per_a)

    def simulated(self, rng: np.random.Generator, recipes: Recipes, given: Decays | None) -> Events:
        """Events before the detector. `given` decays bring their own charge and Ex/A."""
        settings, charge, ex_per_a, events = (
            recipes.knobs,
            recipes.charge,
            recipes.ex_per_a,
            len(recipes.charge),
        )
        if self.is_collision:
            conditions = replace(
                turned(first_guess(self.method.selector.reaction), settings), charges=charge
            )
            return collide(
                rng, conditions, given.ex_per_a if given else ex_per_a, given
            ).as_events()
        velocity = self.velocities[rng.integers(len(self.velocities), size=events)].T.astype(float)
        if given:
            products, ex_per_a, gammas = (
                set_in_flight(rng, given.products, velocity),
                given.ex_per_a,
                given.gamma_energy,
            )
        else:
            parent = self.method.selector.parent
            nucleons = np.floor(charge * parent.a / parent.z + 0.5)
            if len(self.config.source.charges) > 1:
                nucleons += _ISOTOPE_SPREAD * np.sqrt(nucleons) * rng.standard_normal(events)
            hot = HotNuclei(charge, nearest_nuclide(charge, nucleons), ex_per_a, velocity)
            rules = decay_rules(dict(zip(KNOBS, settings.T, strict=True)))
            products, gammas = decay(
                rng, hot, rules, parent.with_charge(min(int(charge.max()) + 3, MAX_CHARGE))
            )
        tagged = replace(products, flags=products.flags | np.uint8(TAGGED))
        return Events.of(tagged, true_excitation=ex_per_a, extra_energy=gammas)

    def model_events(self, rng: np.random.Generator, model: ModelSample, rows: Array) -> Events:
        """Whole collisions of a model, each turned about the beam."""
        own = model.events.take(rows)
        return replace(
            own, particles=turned_about_the_beam(rng, own.particles), entry=np.arange(len(rows))
        )

    def block(
        self, rng: np.random.Generator, origin: int, model: ModelSample | None, pilot: Pilot | None
    ) -> Reference:
        """One block of the reference."""
        events = self.block_events
        if model is None or model.model.at_rest:
            recipes = (
                pilot.recipes(rng, self.reaction, events)
                if pilot
                else self.first_recipes(rng, events)
            )
            given = None if model is None else model.decays.take(model.drawn_rows(rng, events))
            true, knobs = self.simulated(rng, recipes, given), recipes.knobs
        else:
            true = self.model_events(rng, model, model.rows_with_truth(rng, events))
            knobs = np.full((events, len(KNOBS)), np.nan)
        table = self.rebuilt(rng, true, self.detector)
        truth = truth_of(true) | {"origin": np.full(len(true), origin, np.float32)}
        truth["reaction"] = np.full(len(true), self.reaction, np.float32)
        return Reference(
            truth, knobs.astype(np.float16), table.selected, Observed.of(table, self.is_collision)
        )
