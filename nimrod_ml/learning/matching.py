"""Turning the simulator's knobs until its detected events look like the data. No truth is used."""

from dataclasses import dataclass, replace

import numpy as np

from nimrod_ml.config.detector import Detector
from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.events import Events
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.records import Array
from nimrod_ml.detector.filter import filtered
from nimrod_ml.learning.knobs import KNOBS, draw_spectrum, first_guess, turned
from nimrod_ml.learning.portrait import NAMES, OF_THE_TARGET, portraits
from nimrod_ml.simulation.collision import collide
from nimrod_ml.simulation.decay import Decays

# How widely each round tries the knobs about its best guess, and how much of its step it takes. The
# last steps are short, so that the rounds' noise averages out.
_ROUNDS = ((0.9, 1.0), (0.7, 1.0), (0.6, 0.7), (0.6, 0.5), (0.6, 0.35), (0.6, 0.25))
_ROUND_NUCLEONS = 1_700_000  # a round is 25,000 collisions of argon on aluminium
_FEWEST_EVENTS = 8000
_MISFIT = 0.08  # of a quantity's spread from event to event: no simple simulator does better
# Slow particles are the target's. They matter little to the source, and are simulated crudely.
_MISFITS = _MISFIT * np.array([2 if name in OF_THE_TARGET else 1 for name in NAMES])
_MEMORY = 0.85  # of the earlier rounds, which were made further from the answer
_LIMIT = 2.5  # no knob is set further out
_ENOUGH_TO_COMPARE = 30  # events
OUTSIDE = 0.5  # spreads; a sample that differs from the data by more does not describe them


@dataclass(frozen=True)
class Bench:
    """The simulator of one reaction, behind the data's detector."""

    reaction: Reaction
    detector: Detector
    keep_neutrons: bool

    @property
    def beam(self) -> Beam:
        return first_guess(self.reaction).beam

    def events_for(self, nucleons: int) -> int:
        """The number of collisions that cost about as much as this many nucleons."""
        return max(_FEWEST_EVENTS, nucleons // self.beam.composite.a)

    def detected(self, rng: np.random.Generator, events: Events) -> Events:
        return filtered(events, self.detector, int(rng.integers(2**31)), self.keep_neutrons)

    def simulate(
        self,
        rng: np.random.Generator,
        settings: Array,
        given: Decays | None = None,
        charges: Array | None = None,
    ) -> Events:
        """One collision for each row of knob `settings`, before the detector, with its truth.

        Without `given` decays or `charges`, the source's charge follows the violence.
        """
        conditions = replace(turned(first_guess(self.reaction), settings), charges=charges)
        ex_per_a = draw_spectrum(rng, conditions, settings) if given is None else given.ex_per_a
        return collide(rng, conditions, ex_per_a, given).as_events()


@dataclass(frozen=True)
class Portrait:
    """The mean of each quantity of `NAMES`, its spread from event to event, and its error."""

    mean: Array
    spread: Array
    error: Array

    @classmethod
    def of(cls, events: Events, beam: Beam) -> Portrait | None:
        """None if too few events show the projectile."""
        rows, values = portraits(events.particles, beam)
        weight = events.weight[rows]
        if weight.sum() ** 2 <= _ENOUGH_TO_COMPARE * (weight @ weight):
            return None
        weight /= weight.sum()
        mean = weight @ values
        spread = np.sqrt(weight @ (values - mean) ** 2)
        return cls(mean, spread, spread * np.sqrt(weight @ weight))

    def differences(self, other: Portrait) -> dict[str, float]:
        """Where this lies far from `other`, in spreads from event to event; the furthest first."""
        shift = self.mean - other.mean
        in_spreads = shift / np.sqrt((self.spread**2 + other.spread**2) / 2 + 1e-12)
        far = (np.abs(in_spreads) > OUTSIDE) & (
            np.abs(shift) > 4 * np.hypot(self.error, other.error)
        )
        return {NAMES[i]: float(in_spreads[i]) for i in np.argsort(-np.abs(in_spreads)) if far[i]}


def match(rng: np.random.Generator, bench: Bench, data: Portrait | None) -> tuple[Array, Array]:
    """The knobs' most probable settings given the data, and their covariance.

    Each round gives every simulated event its own random settings, so that one regression shows how
    each quantity follows each knob. A step of least squares, with a unit normal prior on the knobs,
    then moves the settings toward the data.
    """
    best, covariance = np.zeros(len(KNOBS)), np.eye(len(KNOBS))
    if data is None:
        return best, covariance
    squares, products = np.zeros_like(covariance), np.zeros((len(KNOBS), len(NAMES)))
    for width, stride in _ROUNDS:
        offsets = width * rng.standard_normal((bench.events_for(_ROUND_NUCLEONS), len(KNOBS)))
        seen = bench.detected(rng, bench.simulate(rng, best + offsets))
        rows, values = portraits(seen.particles, bench.beam)
        if len(rows) < 10 * len(KNOBS):
            break
        # All rounds add to the slopes, which one alone would leave too noisy.
        varied = offsets[rows] - offsets[rows].mean(axis=0)
        squares, products = (
            _MEMORY * squares + varied.T @ varied,
            _MEMORY * products + varied.T @ values,
        )
        spread = np.sqrt((values.var(axis=0) + data.spread**2) / 2) + 1e-6
        error = np.sqrt(data.error**2 + spread**2 * (_MISFITS**2 + 1 / len(rows)))
        slopes = np.linalg.solve(squares, products) / error
        covariance = np.linalg.inv(slopes @ slopes.T + np.eye(len(KNOBS)))
        step = covariance @ (slopes @ ((data.mean - values.mean(axis=0)) / error) - best)
        best = np.clip(best + stride * step / max(1.0, np.abs(step).max() / 1.5), -_LIMIT, _LIMIT)
    return best, covariance
