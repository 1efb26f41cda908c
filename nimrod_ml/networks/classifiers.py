"""Bayesian networks for every threshold of a scan, stacked on one axis and trained together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from nimrod_ml.config.analysis import Confusion
from nimrod_ml.core.records import Array
from nimrod_ml.networks.adam import Adam

_BATCH = 256
_RATE = 0.01
_FIRST_SCALE = 0.003


class Classifiers(tf.Module):  # type: ignore[misc]
    """Every weight and bias is a Gaussian. A layer's biases are the last row of its matrix.

    Separate networks have matrices [threshold, inputs + 1, outputs] and one output; a shared
    trunk has a first axis of one, and an output for each threshold.
    """

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self._centre, self._scale = arrays["centre"], arrays["scale"]
        depth = sum(name.startswith("mean_") for name in arrays)
        self.means = [tf.Variable(arrays[f"mean_{i}"]) for i in range(depth)]
        self.log_scales = [tf.Variable(arrays[f"log_scale_{i}"]) for i in range(depth)]
        self.steps = 0

    def arrays(self) -> dict[str, Array]:
        """All that is needed to rebuild the networks."""
        arrays = {"centre": self._centre, "scale": self._scale}
        for i, (mean, log_scale) in enumerate(zip(self.means, self.log_scales, strict=True)):
            arrays |= {f"mean_{i}": mean.numpy(), f"log_scale_{i}": log_scale.numpy()}
        return arrays

    def standardised(self, rows: Array) -> Array:
        return np.asarray((rows - self._centre) / self._scale, np.float32)

    def posteriors(self, thresholds: slice) -> list[Any]:
        """The distribution of each layer, for some of the thresholds."""
        whole, last = np.s_[...], len(self.means) - 1
        shared = self.means[0].shape[0] == 1
        picks = [
            (np.s_[..., thresholds] if i == last else whole) if shared else thresholds
            for i in range(last + 1)
        ]
        return [
            tfp.distributions.Normal(mean[pick], tf.exp(log_scale[pick]))
            for mean, log_scale, pick in zip(self.means, self.log_scales, picks, strict=True)
        ]

    def draw_calls(self, features: Array, rows: Array, thresholds: slice, seed: int) -> Array:
        """[run, event, threshold]: whether each event is called "above", by one draw per run."""
        calls = []
        for own, weights in zip(
            rows, _drawn(self.posteriors(thresholds), len(rows), seed), strict=True
        ):
            distinct, back = np.unique(own, return_inverse=True)
            calls.append(logits(self.standardised(features[distinct]), weights).numpy()[back] > 0)
        return np.array(calls)

    def probabilities(self, rows: Array, thresholds: slice, draws: int, seed: int) -> Array:
        """[row, threshold]: the posterior probability of lying above each threshold."""
        weights = list(_drawn(self.posteriors(thresholds), draws, seed))
        return np.vstack(
            [
                np.mean(
                    [tf.sigmoid(logits(self.standardised(some), drawn)) for drawn in weights],
                    axis=0,
                )
                for some in np.array_split(rows, len(rows) // 4096 + 1)
            ]
        )


def _drawn(posteriors: list[Any], draws: int, seed: int) -> Iterator[tuple[Any, ...]]:
    """Whole sets of weights, sampled ten at a time."""
    for first in range(0, draws, 10):
        layers = (
            posterior.sample(min(10, draws - first), seed=(seed, first * len(posteriors) + depth))
            for depth, posterior in enumerate(posteriors)
        )
        yield from zip(*map(tf.unstack, layers), strict=True)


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
    centre = np.average(rows, axis=0, weights=weight)
    scale = np.sqrt(np.average((rows - centre) ** 2, axis=0, weights=weight))
    # A feature that is nearly always the same would otherwise be magnified without limit.
    scale = np.maximum(scale, np.ptp(rows.astype(float), axis=0) / 8)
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


def train_classifiers(
    rows: Array, below: Array, above: Array, shared: bool, settings: Confusion, seed: int
) -> Classifiers:
    """Maximise the evidence lower bound.

    `below` and `above` [row, threshold] count the training events with each distinct row of
    features, so the cost does not depend on the number of events.
    """
    rng = np.random.default_rng([seed, 3])
    model = _untrained(rows, below, above, shared, settings.layers, rng)
    variables = [*model.means, *model.log_scales]
    optimiser, prior = Adam(variables), tfp.distributions.Normal(0.0, 1.0)
    events = np.maximum((below + above).sum(axis=0), 1)
    shares = np.array([below, above], np.float32) / events.astype(np.float32)
    inputs, full_batch = model.standardised(rows), len(rows) <= _BATCH

    # Not XLA: compiling would take longer than the whole training.
    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def train_step(x: Any, sides: Any, noise: Any, step: Any, rate: Any) -> Any:
        with tf.GradientTape() as tape:
            scales = [tf.exp(log_scale) for log_scale in model.log_scales]
            output = logits(x, model.means, [tf.square(scale) for scale in scales], noise)
            # One distribution over all the weights is much quicker to trace than one per layer.
            flat = (
                tf.concat([tf.reshape(v, [-1]) for v in own], 0) for own in (model.means, scales)
            )
            divergence = tf.reduce_sum(tfp.distributions.Normal(*flat).kl_divergence(prior))
            # log P(below) is log P(above) less the logit.
            log_above = tfp.distributions.Bernoulli(logits=output).log_prob(1)
            likelihood = tf.reduce_sum((sides[0] + sides[1]) * log_above - sides[0] * output)
            loss = divergence / events.mean() - likelihood
        optimiser.apply(tape.gradient(loss, variables), step, rate)
        return output

    seen = shares.sum(axis=0).max(axis=1).astype(float)
    chance, widths = seen / seen.sum(), [mean.shape[-1] for mean in model.means]
    batches = None if full_batch else rng.choice(len(rows), (settings.max_steps, _BATCH), p=chance)

    def shortfall(output: Any) -> float:
        reached = np.where(output.numpy() > 0, shares[1], shares[0])
        return float((shares.max(axis=0) - reached).sum(axis=0).max())

    pace = 1.0 if full_batch else 0.3
    for step in range(settings.max_steps):
        x, sides = inputs, shares
        if batches is not None:
            batch = batches[step]
            x, sides = inputs[batch], shares[:, batch] / (_BATCH * chance[batch, None])
        # The networks share one draw of the noise: each still sees an unbiased gradient.
        noise = [rng.standard_normal((len(x), width), np.float32) for width in widths]
        rate = _RATE * (1 - step / settings.max_steps) * pace
        output = train_step(x, sides.astype(np.float32), noise, np.int32(step), np.float32(rate))
        model.steps = step + 1
        if full_batch:
            gap = shortfall(output)
            pace = min(1.0, 0.3 + 50 * gap)  # near the end, long steps would undo settled votes
            # Votes that are nearly ties may never all agree at once, so the allowance grows.
            allowed = settings.tolerance * min(max(1, step / 40), 4)
            if gap < allowed and shortfall(logits(inputs, model.means)) < allowed:
                break
    return model
