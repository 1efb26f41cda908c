"""The fit stage: what each reaction's selector learns from a sample of its events."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.compiled import thread_pool
from nimrod_ml.core.events import Events
from nimrod_ml.core.progress import stage
from nimrod_ml.core.resampling import subsample
from nimrod_ml.core.threads import thread_count
from nimrod_ml.errors import TooFewEventsError
from nimrod_ml.learning.adjusting import LEAST_CHANCES, pure_enough, unbiased
from nimrod_ml.learning.examples import matched_examples, model_examples, simulated_examples
from nimrod_ml.learning.matching import Bench, Portrait, match
from nimrod_ml.learning.trainer import Trainers, trainers
from nimrod_ml.simulation.models import ModelSample
from nimrod_ml.source.record import Assignment, Calibration
from nimrod_ml.source.seen_detector import detector_seen_in, heaviest_resolved
from nimrod_ml.source.selectors import Sample, Selector, selector_for

_PORTRAIT_PARTICLES = 1_000_000  # of the data; more would not sharpen the comparison
_TAUGHT_PARTICLES = 400_000  # of the examples, to tell whether the data lie among them
_NAMED_DIFFERENCES = 3
_TRAINING_STREAM = 11


def needs_sample(config: Config) -> bool:
    """Whether a reduction with this config has a fit stage."""
    return selector_for(config, 0).needs_sample


def calibrate(
    config: Config, samples: Sequence[Sample], models: Sequence[ModelSample], threads: int | None
) -> list[Calibration]:
    """One calibration for each reaction, from its own sample alone.

    `models` are those of the config that the assignment is to learn from.
    """
    if not needs_sample(config):
        return [Calibration() for _ in samples]
    title = "Training the assignment" if config.source.is_learnt else "Fitting the sources"
    advance = stage(title, len(samples))

    threads = thread_count(threads)
    training = trainers(threads, len(samples)) if config.source.is_learnt else nullcontext()
    with training as started, thread_pool(threads) as pool:

        def one(reaction: int) -> Calibration:
            selector = selector_for(config, reaction)
            if started:
                own = [sample for sample in models if sample.model.describes(reaction)]
                calibration = _learn(selector, samples[reaction], own, started)
            else:
                calibration = selector.calibrate(samples[reaction])
            advance()
            return calibration

        return list(pool.map(one, range(len(samples))))


def _some_of(sample: Sample, wanted_particles: int) -> Events:
    """Events from all over the sample, drawn by weight. The sizes of its chunks do not matter."""
    chunks = [(len(events.particles.z), events.weight) for events in sample()]
    particles = sum(size for size, _ in chunks)
    if not particles:
        raise TooFewEventsError("Too few events: a reaction has none to learn from.")
    weight = np.concatenate([own for _, own in chunks])
    rows, weight = subsample(weight, max(1, len(weight) * wanted_particles // particles))
    parts, first = [], 0
    for events in sample():
        parts.append(events.take(rows[(rows >= first) & (rows < first + len(events))] - first))
        first += len(events)
    return Events.joined(parts).with_weight(weight)


def _learn(
    selector: Selector, sample: Sample, models: Sequence[ModelSample], trainer: Trainers
) -> Calibration:
    config, beam = selector.config, selector.beam
    with trainer.preparing:
        data = _some_of(sample, _PORTRAIT_PARTICLES)
        calibration = selector.calibrate(sample)
        detector = config.detector or detector_seen_in(data.particles)
        bench = Bench(selector.reaction, detector, config.source.neutrons == "measured")
        rng, portrait = (
            np.random.default_rng([config.seed, _TRAINING_STREAM]),
            Portrait.of(data, beam),
        )
        best, covariance = match(rng, bench, portrait)
        if whole := [sample for sample in models if not sample.model.at_rest]:
            examples = model_examples(rng, bench, whole)
            likeness = examples
            teacher = " and ".join(sample.model.name for sample in whole)
        else:
            examples = simulated_examples(rng, bench, best, covariance, models)
            likeness = matched_examples(rng, bench, best)
            teacher = "the simulator"
        taught = Portrait.of(_some_of(partial(iter, [examples.events]), _TAUGHT_PARTICLES), beam)
        lesson = trainer.set_down(examples.for_training(rng, bench))
        del examples
    assignment = Assignment(
        trained_on=teacher,
        layers=trainer.train(lesson),
        # A model's purity is judged on the events that were trained on, which flatters it.
        least_chance=LEAST_CHANCES[1 if whole else 0],
        light_efficiency=likeness.light_efficiency(),
        neutron_share=likeness.neutron_share(),
        heaviest_resolved=heaviest_resolved(data.particles),
        detector=detector,
        knobs=best,
        knob_covariance=covariance,
    )
    assignment = unbiased(assignment, selector, likeness.events)
    assignment = pure_enough(assignment, selector, likeness.events)
    outside = _outside(selector.reaction.name, teacher, portrait, taught)
    return replace(calibration, assignment=assignment, warnings=[*outside, *calibration.warnings])


def _outside(
    reaction: str, teacher: str, data: Portrait | None, trained: Portrait | None
) -> list[str]:
    """The warning for data that the network was not trained for, if they are such."""
    advice = "Check the beam energy, the units, the frame and [detector]"
    if data is None or trained is None:
        return [
            (
                f"Too few events of {reaction} show the projectile to tell whether the assignment, "
                f"which was trained on {teacher}, suits them. {advice}."
            )
        ]
    if not (differences := list(data.differences(trained).items())):
        return []
    named = "; ".join(
        f"{name} is {abs(shift):.1f} spreads {'higher' if shift > 0 else 'lower'}"
        for name, shift in differences[:_NAMED_DIFFERENCES]
    )
    return [
        (
            f"The events of {reaction} lie outside what the assignment was trained on "
            f"({teacher}), so Ex/A may be biased: {named}. {advice}, or give [[models]] that "
            "describe them."
        )
    ]
