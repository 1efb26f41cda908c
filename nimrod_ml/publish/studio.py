"""Drawing figures on several cores. matplotlib holds the GIL, so this takes processes."""

import multiprocessing
import pickle
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import loky
import xxhash

from nimrod_ml.core.threads import thread_count
from nimrod_ml.publish.charts import Chart
from nimrod_ml.publish.drawing import house_style, render

type Files = dict[str, bytes]  # by their endings
_MOST_HELPERS = 3  # each takes a second to start, and 200 MB
_IDLE_SECONDS = 30  # after which a helper ends, also if this process has been killed


@dataclass(frozen=True)
class Drawing:
    """All that decides what a figure's files hold."""

    chart: Chart
    label: str
    simulated: bool
    width: str
    kinds: tuple[str, ...] = ("png", "pdf")

    @property
    def key(self) -> bytes:
        return xxhash.xxh3_128_digest(pickle.dumps(self))

    def files(self) -> Files:
        return render(self.chart, self.label, self.simulated, self.width, self.kinds)


class Studio:
    """Helpers draw ahead. What they have not finished when it is needed is drawn here."""

    def __init__(self, pool: Any) -> None:
        self._pool, self._ordered = pool, dict[bytes, Future[Files]]()

    @property
    def has_helpers(self) -> bool:
        return self._pool is not None

    def wake(self) -> None:
        """Have the helpers import matplotlib now, while there is other work to do here."""
        if self.has_helpers:
            self._pool.submit(house_style)

    def order(self, drawings: Mapping[str, Drawing]) -> None:
        """The helpers start at the far end, so that they meet `collect` in the middle."""
        if not self.has_helpers:
            return
        for drawing in reversed(list(drawings.values())):
            if (key := drawing.key) not in self._ordered:
                with suppress(BrokenExecutor):  # a helper was killed
                    self._ordered[key] = self._pool.submit(drawing.files)

    def collect(self, drawings: Mapping[str, Drawing]) -> Iterator[tuple[str, Files]]:
        self.order(drawings)
        for name, drawing in drawings.items():
            future = self._ordered.get(drawing.key)
            if future and future.done() and not future.exception():
                yield name, future.result()
            else:
                yield name, drawing.files()


@contextmanager
def open_studio(threads: int | None) -> Iterator[Studio]:
    """With a helper for each thread but this one."""
    helpers = min(thread_count(threads) - 1, _MOST_HELPERS)
    if multiprocessing.current_process().daemon:  # a worker of a pool may start no processes
        helpers = 0
    pool = loky.ProcessPoolExecutor(helpers, timeout=_IDLE_SECONDS) if helpers else None
    try:
        yield Studio(pool)
    finally:
        if pool:
            pool.shutdown(kill_workers=True)
