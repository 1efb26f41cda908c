"""Adam (Kingma and Ba), written out so that it compiles into the training loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99


class Adam(tf.Module):  # type: ignore[misc]
    """Keras's optimisers would add their own tracing time, and hide variables from tf.Module."""

    def __init__(self, variables: Sequence[Any]) -> None:
        super().__init__()
        self._targets = tuple(variables)
        self._moments = [
            tuple(tf.Variable(np.zeros(v.shape, np.float32), trainable=False) for _ in range(2))
            for v in variables
        ]

    def apply(self, gradients: Sequence[Any], step: Any, rate: Any) -> None:
        """One update; `step` counts from 0."""
        count = tf.cast(step + 1, tf.float32)
        size = rate * tf.sqrt(1 - _SECOND_DECAY**count) / (1 - _FIRST_DECAY**count)
        for target, gradient, (mean, square) in zip(self._targets, gradients, self._moments, strict=True):
            new_mean = _FIRST_DECAY * mean + (1 - _FIRST_DECAY) * gradient
            new_square = _SECOND_DECAY * square + (1 - _SECOND_DECAY) * gradient * gradient
            mean.assign(new_mean, read_value=False)
            square.assign(new_square, read_value=False)
            target.assign_sub(size * new_mean * tf.math.rsqrt(new_square + 1e-16), read_value=False)
