"""Adam, as TensorFlow's one fused operation per variable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99


class Adam(tf.Module):  # type: ignore[misc]
    """Keras's optimisers take longer to trace than these networks take to train."""

    def __init__(self, variables: Sequence[Any]) -> None:
        super().__init__()
        self._slots = [
            (target, *(tf.Variable(np.zeros(target.shape, np.float32)) for _ in range(2)))
            for target in variables
        ]

    def apply(self, gradients: Sequence[Any], step: Any, rate: Any) -> None:
        """One update; `step` counts from 0."""
        first, second, tiny = map(tf.constant, (_FIRST_DECAY, _SECOND_DECAY, 1e-8))
        count = tf.cast(step, tf.float32) + 1
        powers = {"beta1_power": first**count, "beta2_power": second**count}
        for (target, mean, square), gradient in zip(self._slots, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=target.handle,
                m=mean.handle,
                v=square.handle,
                grad=gradient,
                lr=rate,
                beta1=first,
                beta2=second,
                epsilon=tiny,
                **powers,
            )
