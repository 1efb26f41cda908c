"""The process that trains one assignment network, so that this one never imports TensorFlow."""

import io
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import FitError

# One thread on the processor, so that the weights do not depend on the cores that a job was given.
_ENVIRONMENT = {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


@contextmanager
def trainer() -> Iterator[Callable[[Mapping[str, Array]], dict[str, Array]]]:
    """Start the process, which imports TensorFlow while the examples are being made.

    Gives the function to call, once, with the examples. It returns the trained layers.
    """
    package = str(Path(__file__).parents[2])
    environment = os.environ | _ENVIRONMENT
    environment["PYTHONPATH"] = os.pathsep.join(
        filter(None, (os.environ.get("PYTHONPATH"), package))
    )
    command = [sys.executable, "-P", "-m", "nimrod_ml.networks.assignment"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
    ) as process:

        def train(examples: Mapping[str, Array]) -> dict[str, Array]:
            np.savez(message := io.BytesIO(), allow_pickle=False, **examples)
            answer, complaints = process.communicate(message.getvalue())
            if process.returncode:
                last = complaints.decode(errors="replace").strip().rpartition("\n")[2]
                raise FitError(
                    f"Training the assignment stopped with the code {process.returncode} ({last}). "
                    'It needs TensorFlow and up to 2 GB; source.recipe = "paper" needs neither.'
                )
            return dict(np.load(io.BytesIO(answer), allow_pickle=False))

        try:
            yield train
        finally:
            process.kill()
