"""The processes that train the assignment networks, so that this one never imports TensorFlow.

Each is `networks/assignment.py`, run as a program. Unlike a process pool, that also works inside a
worker of the user's own pool, which may have no children.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from threading import Semaphore
from uuid import uuid4

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import FitError
from nimrod_ml.networks.runtime import SAME_SUMS

# One thread on the processor, so that the weights do not depend on the cores that a job was given.
_ENVIRONMENT = SAME_SUMS | {
    "TF_NUM_INTEROP_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


class Trainers:
    """Each trains one reaction's network, while a thread here makes the examples of the next."""

    def __init__(self, processes: list[subprocess.Popen[bytes]], folder: Path) -> None:
        self._idle, self._folder = SimpleQueue[subprocess.Popen[bytes]](), folder
        for process in processes:
            self._idle.put(process)
        self.preparing = Semaphore(len(processes))
        """To hold while making examples, which take much memory."""

    def set_down(self, examples: Mapping[str, Array]) -> Path:
        """Keep examples in a file until a trainer is free."""
        np.savez(path := self._folder / f"{uuid4()}.npz", allow_pickle=False, **examples)
        return path

    def train(self, examples: Path) -> dict[str, Array]:
        """The layers that the examples in this file give."""
        process = self._idle.get()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(os.fsencode(examples) + b"\n")
            if not process.stdout.readline():
                log = (self._folder / "log").read_text(errors="replace")
                last = log.strip().rpartition("\n")[2]
                raise FitError(
                    f"Training the assignment stopped with the code {process.wait()} ({last}). "
                    'It needs TensorFlow and up to 2 GB; source.recipe = "paper" needs neither.'
                )
        finally:
            self._idle.put(process)
        with np.load(examples, allow_pickle=False) as layers:
            return dict(layers)


@contextmanager
def trainers(threads: int, reactions: int) -> Iterator[Trainers]:
    """One for every two threads, since each takes 1 GB. They import TensorFlow at once."""
    package, environment = str(Path(__file__).parents[2]), os.environ | _ENVIRONMENT
    environment["PYTHONPATH"] = os.pathsep.join(
        filter(None, (os.environ.get("PYTHONPATH"), package))
    )
    command, pipe = [sys.executable, "-P", "-m", "nimrod_ml.networks.assignment"], subprocess.PIPE
    with ExitStack() as stack:
        folder, processes = Path(stack.enter_context(TemporaryDirectory(prefix="nimrod-ml-"))), []
        log = stack.enter_context((folder / "log").open("ab"))
        for _ in range(max(1, min(threads // 2, reactions))):
            process = subprocess.Popen(
                command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, env=environment
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield Trainers(processes, folder)
