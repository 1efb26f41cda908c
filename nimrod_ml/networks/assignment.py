"""Training the assignment network, which `source/assignment.py` describes and applies.

`reduce` must not import TensorFlow, so `learning/trainer.py` runs this module as a program. Each
line of its input names an ``.npz`` of examples. It puts the layers in their place, and answers with
an empty line.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from nimrod_ml.core.records import Array
from nimrod_ml.networks.adam import Adam

_STEPS = 5000
_BATCH_PARTICLES = 1500
_RATE = 0.012
_WARM_UP = 100  # steps
_EVENT_WEIGHT = 1.5  # of an event's own loss, beside those of its particles


def _forward(layers: Mapping[str, Any], x: Any, charge: Any, event: Any, scale: float) -> Any:
    """The logits of the particles and of the events."""

    def dense(name: str, inputs: Any) -> Any:
        return tf.nn.bias_add(tf.matmul(inputs, layers[name]), layers[f"{name}_bias"])

    hidden = tf.nn.relu(dense("particle", x))
    sums = [tf.math.segment_sum(hidden, event) * scale, tf.math.segment_sum(hidden * charge, event)]
    summary = tf.nn.relu(dense("event", tf.concat(sums, axis=1)))
    context = tf.gather(dense("context", summary), event)
    members = dense("member", tf.nn.relu(tf.matmul(hidden, layers["mixing"]) + context))
    return members[:, 0], dense("has_source", tf.nn.relu(dense("judging", summary)))[:, 0]


def train(examples: Mapping[str, Array]) -> dict[str, Array]:
    """Minimise the cross entropy of both answers.

    `examples` has each particle's `features`, `charge`, `is_member` and `member_weight`; each
    event's `has_source` and `weight`; the `offsets`; the `width`; and a `seed`. No event may be
    empty. The features are scaled in place.
    """
    rng, offsets, width = (
        np.random.default_rng(int(examples["seed"])),
        examples["offsets"],
        int(examples["width"]),
    )
    features, events = examples["features"], len(offsets) - 1
    # A column at a time, and in place below: copies of the features would fill a grid slot.
    centre = features.mean(axis=0, dtype=float)
    spread = np.array([column.std(dtype=float) for column in features.T]) + 1e-3
    scale, batch = (
        float(events / offsets[-1]),
        int(np.clip(_BATCH_PARTICLES * events / offsets[-1], 1, events)),
    )
    shapes = {
        "particle": (features.shape[1], width), "event": (2 * width, width),
        "context": (width, width),
        "mixing": (width, width), "member": (width, 1), "judging": (width, width),
        "has_source": (width, 1),
    }  # fmt: skip
    layers = {}
    for name, shape in shapes.items():
        layers[name] = tf.Variable(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32))
        if name != "mixing":  # the context is its bias
            layers[f"{name}_bias"] = tf.Variable(np.zeros(shape[1], np.float32))
    variables = list(layers.values())
    optimiser = Adam(variables)

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def fit(data: Mapping[str, Any], starts: Any) -> None:
        def one_step(step: Any) -> Any:
            first = starts[step]
            rows = slice(first, first + batch)
            own = slice(data["offsets"][first], data["offsets"][first + batch])
            x, charge, event = data["x"][own], data["charge"][own], data["event"][own] - first
            entropy = tf.nn.sigmoid_cross_entropy_with_logits
            with tf.GradientTape() as tape:
                members, has_source = _forward(layers, x, charge, event, scale)
                loss = tf.reduce_sum(
                    data["member_weight"][own] * entropy(data["is_member"][own], members)
                )
                judged = tf.reduce_sum(
                    data["weight"][rows] * entropy(data["has_source"][rows], has_source)
                )
                loss = (loss + _EVENT_WEIGHT * judged) / batch
            progress = tf.cast(step, tf.float32)
            rate = _RATE * tf.minimum((progress + 1) / _WARM_UP, 1 - progress / _STEPS)
            optimiser.apply(tape.gradient(loss, variables), step, rate)
            return (step + 1,)

        tf.while_loop(lambda step: step < _STEPS, one_step, (0,), parallel_iterations=1)

    data = {
        name: examples[name].astype(np.float32)
        for name in ("is_member", "member_weight", "has_source", "weight")
    }
    features -= centre.astype(np.float32)
    features /= spread.astype(np.float32)
    data["x"] = tf.constant(features)
    del features
    data["charge"], data["offsets"] = examples["charge"][:, None], offsets.astype(np.int32)
    data["event"] = np.repeat(np.arange(events, dtype=np.int32), np.diff(offsets))
    fit(data, rng.integers(events - batch + 1, size=_STEPS, dtype=np.int32))

    # The scaling of the inputs goes into the weights, so that applying them needs nothing else.
    found = {name: variable.numpy().astype(float) for name, variable in layers.items()}
    found["particle"] /= spread[:, None]
    found["particle_bias"] -= centre @ found["particle"]
    found["event"][:width] *= scale
    found["mixing_bias"] = np.zeros(width)
    return {
        name: np.vstack([found[name], found[f"{name}_bias"]]).astype(np.float32) for name in shapes
    }


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        with np.load(path := Path(os.fsdecode(line[:-1])), allow_pickle=False) as stored:
            trained = train(stored)
        np.savez(path, allow_pickle=False, **trained)
        sys.stdout.write("\n")
        sys.stdout.flush()
