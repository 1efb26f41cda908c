"""Starting TensorFlow quietly, on the threads that were granted."""

import importlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from nimrod_ml.core.threads import thread_count

SAME_SUMS = {
    # Splitting one operation would make its sums depend on the threads, and gains nothing here.
    "TF_NUM_INTRAOP_THREADS": "1",
    # Newer processors switch this on. It changes the sums too, and its cache takes 500 MB.
    "TF_ENABLE_ONEDNN_OPTS": "0",
}


def start_tensorflow(threads: int | None) -> None:
    """Import TensorFlow and TFP. Both read these settings only once, so call this first."""
    if "tensorflow_probability" in sys.modules:
        return
    settings = SAME_SUMS | {
        "TF_NUM_INTEROP_THREADS": str(thread_count(threads)),
        "TF_CPP_MIN_LOG_LEVEL": os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3"),
    }
    with (
        patch.dict(os.environ, settings),  # afterwards the environment is again as it was
        _native_messages_held_back(),
        warnings.catch_warnings(action="ignore"),
    ):
        tensorflow = importlib.import_module("tensorflow")
        tensorflow.get_logger().setLevel(logging.ERROR)
        importlib.import_module("tensorflow_probability").distributions.Normal(0.0, 1.0)


def start_compiler() -> None:
    """XLA announces its first compilation, whatever the log level."""
    import tensorflow as tf

    with _native_messages_held_back():
        tf.function(tf.square, jit_compile=True)(tf.zeros(1))


@contextmanager
def _native_messages_held_back() -> Iterator[None]:
    """TensorFlow's C++ start-up writes to the error stream before its log level is read."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
