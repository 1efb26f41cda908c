"""Progress bars on a terminal, log lines off one, and the closing summary."""

import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table


def _console(file: IO[str]) -> Console:
    """File names and labels are text, never rich's markup."""
    width = None if file.isatty() else 110
    return Console(file=file, markup=False, highlight=False, emoji=False, width=width)


class _Bars(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._bars = progress, dict[str, TaskID]()

    def emit(self, record: logging.LogRecord) -> None:
        if (state := getattr(record, "progress", None)) is None:
            self._progress.console.print(record.getMessage())
            return
        title, done, steps = state
        if title not in self._bars:
            self._bars[title] = self._progress.add_task(title)
        self._progress.update(self._bars[title], completed=done, total=steps)


class _Lines(logging.Handler):
    """A line when a stage begins, and one every half minute while it lasts."""

    def __init__(self) -> None:
        super().__init__()
        self._last = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        _, done, steps = getattr(record, "progress", ("", 0, 0))
        if not done or time.monotonic() - self._last > 30:
            self._last = time.monotonic()
            count = f": {done} of {steps}" if done else ""
            sys.stderr.write(f"{time.strftime('%H:%M:%S')} {record.getMessage()}{count}\n")


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's log while the block runs."""
    log = logging.getLogger("nimrod_ml")
    with ExitStack() as stack:
        handler: logging.Handler = _Lines()
        if sys.stderr.isatty():
            # A descriptor of their own keeps the bars alive while TensorFlow's start is muted.
            terminal = stack.enter_context(os.fdopen(os.dup(sys.stderr.fileno()), "w"))
            title = TextColumn("{task.description}", markup=False)
            bars = Progress(
                title,
                BarColumn(),
                TimeElapsedColumn(),
                console=_console(terminal),
                redirect_stdout=False,
            )
            handler = _Bars(stack.enter_context(bars))
        log.setLevel(logging.DEBUG)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        log.propagate = False  # TensorFlow puts a handler of its own on the root logger
        stack.callback(setattr, log, "propagate", True)
        yield


def show(
    rows: Iterable[Iterable[str]],
    paragraphs: Iterable[str] = (),
    header: Iterable[str] = (),
    warnings: Iterable[str] = (),
) -> None:
    """Print any warnings, a table, and then some paragraphs."""
    console, titles = _console(sys.stdout), list(header)
    for warning in warnings:
        console.print(f"Warning: {warning}\n", style="bold", soft_wrap=not console.is_terminal)
    table = Table(*titles, show_header=bool(titles))
    for row in rows:
        table.add_row(*row)
    console.print(table)
    for paragraph in paragraphs:
        console.print("\n" + paragraph, soft_wrap=not console.is_terminal)
