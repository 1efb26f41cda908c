"""Bayesian networks for every threshold of a scan, stacked on one axis and trained together."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from scipy.special import expit

from nimrod_ml.config.analysis import Confusion
from nimrod_ml.core.records import Array
from nimrod_ml.core.resampling import drawn_by_weight
from nimrod_ml.networks.adam import Adam
from nimrod_ml.networks.runtime import start_compiler

_BATCH = 256
# The weights that matter must grow far beyond their priors, and the rest fall back to them. At the
# steady rates that takes thousands of steps, so training opens with a rush at much higher ones.
_RUSH = 500  # steps
_RUSH_RATES, _STEADY_RATES = (0.25, 0.125), (0.01, 0.05)  # for the means, and the log widths
_WARM_UP, _SETTLING = 20, 100  # steps in which the rates rise from 0, and fall to 0
_ROUND = 100  # steps between two looks at the posterior
_JUDGED_ROUNDS = 4
_TOLERANCE_STEPS = 250
_FIRST_SCALE = 0.01
# The priors' standard deviations, times the root of a layer's inputs. With wider ones, independent
# Gaussians overstate the uncertainty of common rows; with narrower ones, they understate the rest.
_HIDDEN_PRIOR, _OUTPUT_PRIOR = 0.6, 1.5
_OUTPUT_BIAS_PRIOR = 3.0  # it carries the odds of the two sides
# Independent Gaussians overstate the scatter of the log odds. With this share of their widths, the
# intervals cover (docs/validation.md).
_WIDTH_SHARE = 0.85
_FARTHEST = 20.0  # in units of a feature's spread; a wilder value is read as this
_VALUES_AT_ONCE = 10_000_000
_WORTH_COMPILING = 100_000  # weights


class Classifiers(tf.Module):  # type: ignore[misc]
    """Every weight and bias is a Gaussian. A layer's biases are the last row of its matrix.

    Separate networks have matrices [threshold, inputs + 1, outputs] and one output; a shared
    trunk has a first axis of one, and an output for each threshold.
    """

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self._centre, self._scale = arrays["centre"], arrays["scale"]
        layers = range(sum(name.startswith("mean_") for name in arrays))
        self.shapes = [arrays[f"mean_{i}"].shape for i in layers]
        # All the layers in one vector, so that one operation serves them all.
        self.mean, self.log_scale = (
            tf.Variable(np.concatenate([arrays[f"{kind}_{i}"].ravel() for i in layers]))
            for kind in ("mean", "log_scale")
        )
        self.steps, self.converged = 0, False

    def layers(self, vector: Any) -> list[Any]:
        """A value for each weight, as the layers' matrices."""
        parts = tf.split(vector, [math.prod(shape) for shape in self.shapes])
        return [tf.reshape(part, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def arrays(self) -> dict[str, Array]:
        """All that is needed to rebuild the networks."""
        arrays = {"centre": self._centre, "scale": self._scale}
        for kind, vector in (("mean", self.mean), ("log_scale", self.log_scale)):
            arrays |= {f"{kind}_{i}": own.numpy() for i, own in enumerate(self.layers(vector))}
        return arrays

    def standardised(self, rows: Array) -> Array:
        return np.asarray((rows - self._centre) / self._scale, np.float32).clip(
            -_FARTHEST, _FARTHEST
        )

    def posterior(self) -> Any:
        """The distribution of all the weights."""
        return tfp.distributions.Normal(self.mean, tf.exp(self.log_scale))

    def drawn_logits(
        self, rows: Array, picks: Sequence[Any], thresholds: slice, seed: int
    ) -> Iterator[Array]:
        """The log odds [row, threshold] of lying above, for each pick of the `rows` in turn.

        Each pick gets its own draw of all the weights.
        """
        posterior, rng = self.posterior(), np.random.default_rng([seed, 4])
        together = max(1, _VALUES_AT_ONCE // 10 // self.mean.shape[0])
        for first in range(0, len(picks), together):
            own, key = picks[first : first + together], rng.integers(2**31, size=2, dtype="i4")
            draws = posterior.sample(len(own), seed=tf.constant(key)).numpy()
            for pick, weights in zip(own, draws, strict=True):
                yield self._logits(rows[pick], self.layers(weights), thresholds)

    def _logits(self, rows: Array, weights: list[Any], thresholds: slice) -> Array:
        if self.shapes[0][0] == 1:  # a shared trunk
            weights[-1] = weights[-1][..., thresholds]
        else:
            weights = [layer[thresholds] for layer in weights]
        widest = max(layer.shape[0] * max(layer.shape[1:]) for layer in weights)
        blocks = np.array_split(rows, len(rows) * widest // _VALUES_AT_ONCE + 1)
        return np.vstack([logits(self.standardised(some), weights).numpy() for some in blocks])

    def probabilities(self, rows: Array, thresholds: slice, draws: int, seed: int) -> Array:
        """[row, threshold]: the posterior probability of lying above each threshold."""
        drawn = self.drawn_logits(rows, [np.s_[:]] * draws, thresholds, seed)
        return np.asarray(sum(map(expit, drawn)) / draws)


def logits(inputs: Any, means: Sequence[Any], variances: Any = None, noise: Any = None) -> Any:
    """[row, threshold]. With `variances`, each activation is drawn (local reparameterisation)."""
    x = inputs[None]
    for depth, mean in enumerate(means):
        x = tf.pad(tf.nn.relu(x) if depth else x, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        y = tf.matmul(x, mean)
        if variances is not None:
            y += tf.sqrt(tf.matmul(tf.square(x), variances[depth])) * noise[depth]
        x = y
    return tf.reshape(tf.transpose(x, (1, 0, 2)), (inputs.shape[0], -1))


def _untrained(
    rows: Array, below: Array, above: Array, shared: bool, layers: tuple[int, ...], rng: Any
) -> Classifiers:
    thresholds, weight = below.shape[1], (below + above).max(axis=1)
    centre = np.array([np.average(column, weights=weight) for column in rows.T])
    scale = np.sqrt(
        [np.average((c - m) ** 2, weights=weight) for c, m in zip(rows.T, centre, strict=True)]
    )
    # A feature that is nearly always the same would otherwise be magnified without limit.
    scale = np.maximum(scale, np.ptp(rows, axis=0) / 8)
    arrays = {"centre": centre, "scale": np.where(scale > 0, scale, 1)}
    stack, outputs = (1, thresholds) if shared else (thresholds, 1)
    for i, (inputs, width) in enumerate(pairwise((rows.shape[1], *layers, outputs))):
        mean = rng.standard_normal((stack, inputs + 1, width), np.float32) / np.float32(inputs**0.5)
        if i == len(layers):  # start from the answer that ignores the features
            mean *= 0.1
            mean[:, -1] = np.log((above.sum(axis=0) + 1) / (below.sum(axis=0) + 1)).reshape(
                stack, -1
            )
        arrays |= {f"mean_{i}": mean, f"log_scale_{i}": np.full_like(mean, np.log(_FIRST_SCALE))}
    return Classifiers(arrays)


def _prior_scales(model: Classifiers) -> Array:
    """Of every weight and bias, in the order of the flattened layers."""
    scales = [np.full(shape, _HIDDEN_PRIOR / (shape[1] - 1) ** 0.5) for shape in model.shapes]
    scales[-1] *= _OUTPUT_PRIOR / _HIDDEN_PRIOR
    scales[-1][:, -1] = _OUTPUT_BIAS_PRIOR
    return np.concatenate([scale.ravel() for scale in scales]).astype(np.float32)


def _round_of_steps(model: Classifiers) -> Any:
    """A loop of Adam steps, which gives the posterior's divergence from the prior after them."""
    optimisers = Adam([model.mean]), Adam([model.log_scale])
    prior_scales = _prior_scales(model)
    precision = prior_scales**-2
    # XLA takes seconds to compile the loop, which only many weights repay.
    if compiles := len(precision) > _WORTH_COMPILING:
        start_compiler()

    @tf.function(jit_compile=compiles, autograph=False)  # type: ignore[untyped-decorator]
    def train(data: Any, batches: Any, noise: Any, rates: Any, first: Any, steps: Any) -> Any:
        def one_step(step: Any) -> Any:
            inputs, seen, above = (tf.gather(own, tf.gather(batches, step)) for own in data)
            # Each step moves down a table of noise by one row, which is quicker than new draws.
            rows = tf.range(batches.shape[1]) + step
            drawn = [tf.gather(table, rows) for table in noise]
            mean, variance = model.mean.value(), tf.exp(2 * model.log_scale)
            with tf.GradientTape() as tape:
                tape.watch((mean, variance))
                output = logits(inputs, model.layers(mean), model.layers(variance), drawn)
            # The slopes of the Bernoulli likelihood and of the divergence have closed forms.
            misses = seen * tf.sigmoid(output) - above
            by_mean, by_variance = tape.gradient(output, (mean, variance), misses)
            by_log_scale = (2 * by_variance + precision) * variance - 1
            mean_rate, width_rate = tf.unstack(tf.gather(rates, step))
            optimisers[0].apply([by_mean + precision * mean], first + step, mean_rate)
            optimisers[1].apply([by_log_scale], first + step, width_rate)
            return (step + 1,)

        tf.while_loop(lambda step: step < steps, one_step, (0,), parallel_iterations=1)
        prior = tfp.distributions.Normal(0.0, prior_scales)
        return tf.reduce_sum(model.posterior().kl_divergence(prior))

    return train


def _rates(steps: Array, end: int, settling: int) -> Array:
    """[step, (for the means, for the widths)]."""
    rush = np.outer(1 - steps / _RUSH, _RUSH_RATES)
    pace = np.minimum((steps + 1) / _WARM_UP, (end - steps) / settling).clip(0, 1)
    return np.asarray(np.maximum(rush, _STEADY_RATES) * pace[:, None], np.float32)


def has_settled(divergences: list[float], tolerance: float) -> bool:
    """Whether the divergence's trend is under this share of it, in `_TOLERANCE_STEPS`."""
    last = divergences[-_JUDGED_ROUNDS:]
    if len(last) < _JUDGED_ROUNDS:
        return False
    slope = np.polyfit(_ROUND * np.arange(len(last)), last, 1)[0]
    return bool(abs(slope) * _TOLERANCE_STEPS < tolerance * last[-1])


def train_classifiers(
    rows: Array, below: Array, above: Array, shared: bool, settings: Confusion, seed: int
) -> Classifiers:
    """Maximise the evidence lower bound, until the posterior no longer changes.

    `below` and `above` [row, threshold] count the training events with each distinct row of
    features, so the cost does not depend on the number of events.
    """
    rng = np.random.default_rng([seed, 3])
    model = _untrained(rows, below, above, shared, settings.layers, rng)
    seen = (below + above).max(axis=1).astype(float)
    counts, size = np.array([below + above, above], np.float32), min(len(rows), _BATCH)
    if len(rows) > _BATCH:
        counts /= np.maximum(_BATCH * seen[:, None] / seen.sum(), 1e-30)
    inputs = np.vstack([model.standardised(some) for some in np.array_split(rows, 16)])
    data, train = tuple(map(tf.constant, (inputs, *counts))), _round_of_steps(model)

    end, divergences = settings.max_steps, []
    settling = min(_SETTLING, end // 2)
    while model.steps < end:
        batches = np.tile(np.arange(size), (_ROUND, 1))
        if len(rows) > _BATCH:
            drawn = drawn_by_weight(seen, _ROUND * size, int(rng.integers(2**31)))
            batches = drawn.reshape(_ROUND, -1)
        noise = [rng.standard_normal((_ROUND + size, own[-1]), np.float32) for own in model.shapes]
        rates = _rates(model.steps + np.arange(_ROUND), end, settling)
        steps = min(_ROUND, end - model.steps)
        counters = np.int32(model.steps), np.int32(steps)
        divergence = float(train(data, batches.astype(np.int32), noise, rates, *counters))
        model.steps += steps
        divergences += [divergence] if model.steps >= _RUSH else []
        if has_settled(divergences, settings.tolerance):
            end, model.converged = min(end, model.steps + settling), True
    model.log_scale.assign(model.log_scale + np.float32(np.log(_WIDTH_SHARE)))
    return model
