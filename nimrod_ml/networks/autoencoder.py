"""The autoencoder of Wang et al. (2020), Table 1, with its restarts stacked on one axis."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf

from nimrod_ml.config.analysis import Autoencoder as Settings
from nimrod_ml.core.records import Array
from nimrod_ml.networks.adam import Adam

_BATCH = 128
_RATE = 0.02
_GUIDED_SHARE = 0.27  # of the steps, in which the latent is pulled toward its guide
_GUIDE_STRENGTH = 30.0
_PAPER_CHARGE = 12


class Autoencoders(tf.Module):  # type: ignore[misc]
    """Matrices [network, inputs + 1, outputs], whose last row holds the biases."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self._relu_latent, self._unit = bool(arrays["relu_latent"]), float(arrays["unit"])
        self.maps = [tf.Variable(arrays[f"map_{i}"]) for i in range(6)]

    def arrays(self, network: int) -> dict[str, Array]:
        """All that is needed to rebuild one of the networks."""
        maps = {f"map_{i}": matrix.numpy()[network][None] for i, matrix in enumerate(self.maps)}
        return maps | {"relu_latent": np.array(self._relu_latent), "unit": np.array(self._unit)}

    def forward(self, scaled: Any, leak: Any = 0.0) -> tuple[Any, Any]:
        """The latent variable [network, row] and the reconstruction [network, row, Z]."""

        def rectifier(x: Any) -> Any:
            return tf.maximum(x, leak * x)

        bottleneck = rectifier if self._relu_latent else tf.tanh
        outputs = [scaled[None]]
        for matrix, activation in zip(
            self.maps, (tf.tanh, tf.tanh, bottleneck, tf.tanh, tf.tanh, rectifier), strict=True
        ):
            outputs.append(activation(tf.matmul(outputs[-1], matrix[:, :-1]) + matrix[:, -1:]))
        return outputs[3][..., 0], outputs[-1]

    def scaled(self, zm: Array) -> Array:
        return np.asarray(zm / self._unit, np.float32)

    def apply(self, zm: Array) -> tuple[Array, Array]:
        """`forward` for rows of Z·M(Z)."""
        latent, rebuilt = self.forward(self.scaled(zm))
        return latent.numpy(), rebuilt.numpy() * self._unit

    def latent_and_loss(self, zm: Array) -> tuple[Array, Array]:
        """The first network's latent value and Σ|Z·M − Z·M′| for each row."""
        latents, losses = [], []
        for rows in np.array_split(zm, len(zm) // 100_000 + 1):
            latent, rebuilt = self.apply(rows)
            latents.append(latent[0])
            losses.append(np.abs(rebuilt[0] - rows).sum(axis=1))
        return np.concatenate(latents), np.concatenate(losses)


def train_autoencoders(
    zm: Array,
    weight: Array,
    guide: Array,
    layers: tuple[int, int],
    restarts: int,
    settings: Settings,
    seed: int,
) -> tuple[Autoencoders, Array]:
    """Train on distinct rows with their weights; give the networks and each one's final loss.

    From a random start the network memorises the rows in a scrambled order. So the latent is
    first pulled toward `guide`, a standardised principal component, and then let go.
    """
    rng, charge = np.random.default_rng([seed, *layers]), zm.shape[1]
    # A heavier source spreads its charge over more inputs. This scale lets the paper's l2 serve.
    arrays = {"relu_latent": np.array(settings.latent_activation == "relu")}
    arrays["unit"] = np.array((charge / _PAPER_CHARGE) ** 0.25)
    for i, (inputs, width) in enumerate(pairwise((charge, *layers, 1, *layers[::-1], charge))):
        size = (0.25 if i == 0 else 1) / inputs**0.5
        arrays[f"map_{i}"] = rng.normal(0, size, (restarts, inputs + 1, width)).astype(np.float32)
    model, chance = Autoencoders(arrays), weight / weight.sum()
    rows, optimiser = model.scaled(zm), Adam(model.maps)
    target = (2 + 0.7 * guide if settings.latent_activation == "relu" else 0.3 * guide).clip(-0.9)
    if len(rows) <= 2 * _BATCH:
        batches, shares = np.arange(len(rows))[None], chance
    else:
        batches = rng.choice(len(rows), (settings.steps, _BATCH), p=chance)
        shares = np.full(_BATCH, 1 / _BATCH)

    def loss_of(x: Any, share: Any, leak: Any) -> tuple[Any, Any]:
        latent, rebuilt = model.forward(x, leak)
        error = tf.reduce_sum(tf.reduce_sum((rebuilt - x) ** 2, axis=2) * share, axis=1)
        size = tf.add_n([tf.reduce_sum(matrix**2, axis=(1, 2)) for matrix in model.maps])
        return error + settings.l2 * size / 2, latent

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def train(rows: Any, target: Any, batches: Any, share: Any) -> None:
        def one_step(step: Any) -> Any:
            progress = tf.cast(step, tf.float32) / settings.steps
            guided = tf.cast(progress < _GUIDED_SHARE, tf.float32)
            batch = batches[step % batches.shape[0]]
            with tf.GradientTape() as tape:
                # A leak while guided keeps the rectifiers from dying before they have learnt.
                loss, latent = loss_of(tf.gather(rows, batch), share, 0.1 * guided)
                pull = tf.reduce_sum((latent - tf.gather(target, batch)) ** 2 * share)
                total = tf.reduce_sum(loss) + guided * _GUIDE_STRENGTH * pull
            optimiser.apply(tape.gradient(total, model.maps), step, _RATE * (1 - progress))
            return (step + 1,)

        tf.while_loop(lambda step: step < settings.steps, one_step, (0,), parallel_iterations=1)

    train(rows, target.astype(np.float32), batches.astype(np.int32), shares.astype(np.float32))
    return model, loss_of(rows, chance.astype(np.float32), 0.0)[0].numpy()
