"""The processes that train the assignment networks, so that this one never imports TensorFlow."""

from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Semaphore
from typing import Any
from uuid import uuid4

import loky
import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import FitError
from nimrod_ml.networks.runtime import start_tensorflow

# One thread on the processor, so that the weights do not depend on the cores that a job was given.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1"}
_IDLE_SECONDS = 60  # after which a process ends, also if this one has been killed


def _start() -> None:
    start_tensorflow(1, with_probability=False)


def _train(path: Path) -> dict[str, Array]:
    _start()
    from nimrod_ml.networks.assignment import train

    with np.load(path, allow_pickle=False) as examples:
        path.unlink()
        return train(examples)


class Trainers:
    """Each trains one reaction's network, while a thread here makes the examples of the next."""

    def __init__(self, pool: Any, number: int, folder: Path) -> None:
        self._pool, self._folder = pool, folder
        self.preparing = Semaphore(number)
        """To hold while making examples, which take much memory."""
        for _ in range(number):  # they import TensorFlow while the first examples are made
            pool.submit(_start)

    def begin(self, examples: Mapping[str, Array]) -> Future[dict[str, Array]]:
        """The layers that these examples will give."""
        # A pipe would hold two more copies of them in memory.
        np.savez(path := self._folder / f"{uuid4()}.npz", allow_pickle=False, **examples)
        layers: Future[dict[str, Array]] = self._pool.submit(_train, path)
        return layers


@contextmanager
def trainers(threads: int, reactions: int) -> Iterator[Trainers]:
    """One for every two threads, which keeps the memory under 1 GB a thread."""
    number = max(1, min(threads // 2, reactions))
    pool = loky.ProcessPoolExecutor(number, timeout=_IDLE_SECONDS, env=_ENVIRONMENT)
    try:
        with TemporaryDirectory(prefix="nimrod-ml-") as folder:
            yield Trainers(pool, number, Path(folder))
    except (BrokenExecutor, ImportError) as error:
        raise FitError(
            f"Training the assignment stopped ({str(error).splitlines()[0]}). It needs TensorFlow "
            'and up to 2 GB; source.recipe = "paper" needs neither.'
        ) from error
    finally:
        pool.shutdown(kill_workers=True)
