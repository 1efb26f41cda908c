"""Closure tests of the response: pools of reconstructed events, and samples drawn from them."""

from dataclasses import dataclass, replace

import numpy as np
import samples

import nimrod_ml
from nimrod_ml.config.model import Config
from nimrod_ml.config.reading import Model, Reaction
from nimrod_ml.config.simulation import Simulation
from nimrod_ml.core.events import Events
from nimrod_ml.detector.filter import filtered
from nimrod_ml.engine.models import read_model
from nimrod_ml.learning.calibrating import calibrate
from nimrod_ml.response.observed import Observed
from nimrod_ml.response.reference import Experiment, truth_of
from nimrod_ml.response.unfolding import Prepared, prepare, unfold
from nimrod_ml.simulation.collision import collide, draw_excitation
from nimrod_ml.simulation.conditions import conditions_for
from nimrod_ml.source.reconstruction import Method, reconstruct
from nimrod_ml.source.record import Calibration

BLOCK, POOL, TRIAL, FALLOFF = 100_000, 1_500_000, 80_000, 8.0
# The background and the source's velocity both depend on Ex/A. The response was not tuned on these.
COLLISION = {
    "mid_velocity": {
        "multiplicities": [1.2, 0.7, 0.3, 0.15, 0.5, 0.04],
        "velocity": 0.5,
        "temperature": 10,
    },
    "velocity": 0.86,
    "slowing": 0.8,
}
OWN_DECAYS = {"charges": (11, 15), "excitation": (0.5, 12), "falloff": 0, "fusion": 0}


@dataclass
class Pool:
    """Many more events than one trial needs. `truth` is of all, and `seen` of the `selected`."""

    truth: dict
    selected: np.ndarray
    seen: Observed
    velocities: np.ndarray

    def chance(self, size=0.0, place=0.0, population=None):
        """Of keeping each event: a falling spectrum, and a step of `size` spreads at `place`."""
        ex, multiplicity = self.truth["ex_per_a"], self.truth["multiplicity"]
        where = (ex / 0.1).astype(int)
        events = np.maximum(np.bincount(where), 1)
        residual = multiplicity - (np.bincount(where, multiplicity) / events)[where]
        spreads = residual / np.sqrt(np.bincount(where, residual**2) / events + 1e-9)[where]
        tilt = np.exp(0.58 * size * np.tanh((ex - place) / 0.5) * spreads.clip(-2, 2))
        chance = tilt / (np.bincount(where, tilt) / events)[where] * np.exp(-ex / FALLOFF)
        return chance * (1 if population is None else population(ex))

    def draw(self, rng, events, chance):
        """About `events` selected events, or as many as the pool allows with none twice."""
        own = chance[self.selected]
        return self.seen.take(
            np.flatnonzero(
                rng.random(len(own)) < own * min(events / own.sum(), 1 / np.quantile(own, 0.99))
            )
        )


def collisions(rng, conditions, model, events):
    """Collisions around a model's decays, or with None around the simulator's own."""
    given = model and model.decays.take(model.drawn_rows(rng, events))
    ex_per_a = given.ex_per_a if given else draw_excitation(rng, conditions, events)
    return collide(rng, conditions, ex_per_a, given).as_events()


def make_pool(rng, conditions, model, method, events):
    """`events` collisions through the detector and the reconstruction of `method`."""
    truths, selected, seen, velocities = [], [], [], []
    for _ in range(events // BLOCK):
        true = collisions(rng, conditions, model, BLOCK)
        detected = filtered(
            Events.of(true.particles), method.selector.config.detector, int(rng.integers(2**31))
        )
        table = reconstruct(detected, method)
        truths.append(truth_of(true))
        selected.append(table.selected)
        seen.append(Observed.of(table, True))
        velocities.append(table["beta"])
    truth = {name: np.concatenate([own[name] for own in truths]) for name in truths[0]}
    return Pool(truth, np.concatenate(selected), Observed.joined(seen), np.concatenate(velocities))


def means_at(places, ex_per_a, values, weight):
    """Within 0.5 MeV of each place."""
    return np.array(
        [np.average(values, weights=weight * (np.abs(ex_per_a - place) < 0.5)) for place in places]
    )


@dataclass
class Closure:
    """One decay model in collisions. Its trials share the trained assignment and the reference."""

    rng: np.random.Generator
    config: Config
    calibration: Calibration
    pool: Pool
    population: object = None
    prepared: Prepared = None

    @classmethod
    def of(cls, name):
        """For "evap", "smm", "gemini" or "simulator"."""
        rng, model = np.random.default_rng(2027), None
        if name != "simulator":
            decays = (
                samples.gemini_decays()
                if name == "gemini"
                else samples.lone_decays(samples.DATA / "geant4" / f"z11_15_{name}.root")
            )
            model = read_model(Model(**decays), Reaction(projectile="40Ar"), ".")
        conditions = conditions_for(Simulation(**COLLISION, **({} if model else OWN_DECAYS)))
        config = nimrod_ml.load_config(samples.config_of("unused", filtered=False))
        true = collisions(rng, conditions, model, 150_000)
        kept = rng.random(len(true)) < np.exp(-true.values["true_excitation"] / FALLOFF)
        seen = filtered(Events.of(true.take(np.flatnonzero(kept)).particles), config.detector, 1)
        (calibration,) = calibrate(config, [lambda: [seen]], [], 1)
        pool = make_pool(rng, conditions, model, Method.of(config, 0, calibration), POOL)
        return cls(rng, config, calibration, pool).populated(None)

    def populated(self, population):
        """With another true spectrum, and a reference that is made for it."""
        own = replace(self, population=population)
        experiment = Experiment(
            self.config, 0, self.calibration, own.sample(), self.pool.velocities
        )
        return replace(own, prepared=prepare([experiment], [], 1))

    def sample(self, size=0.0, place=0.0):
        return self.pool.draw(self.rng, TRIAL, self.pool.chance(size, place, self.population))

    def trial(self, size=0.0, place=0.0):
        return unfold(self.sample(size, place), self.prepared)

    def scale_bias(self, corrected, places):
        """The mean of `ex_corrected` less the truth, at each true Ex/A."""
        pool = self.pool
        true, weight = pool.truth["ex_per_a"][pool.selected], pool.chance()[pool.selected]
        return means_at(places, true, corrected.true_scale(pool.seen.ex_per_a) - true, weight)

    def true_temperature(self, places):
        truth = self.pool.truth
        weight = self.pool.chance() * np.isin(truth["charge"], self.config.source.charges)
        squares, number = (
            means_at(places, truth["ex_per_a"], truth[key], weight)
            for key in ("deuteron_energy2", "deuterons")
        )
        return np.sqrt(squares / number / 2)
