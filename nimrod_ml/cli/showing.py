"""What a command prints when it is done. Each returns the printing, to follow the progress bars."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nimrod_ml.results.check import Check
    from nimrod_ml.results.record import Results
    from nimrod_ml.source.record import Reduction


def show_results(results: Results, out: Path) -> Callable[[], None]:
    from nimrod_ml.cli.console import show

    paragraphs = [*results.conclusions, f"Report: {out / 'report.html'}"]
    return lambda: show(results.summary.items(), paragraphs, warnings=results.warnings)


def show_check(check: Check, out: Path) -> Callable[[], None]:
    from nimrod_ml.cli.console import show

    rows = [(name, f"{count:,}") for name, count in check.events.rows()] if check.events else []
    return lambda: show(rows, [f"Check: {out / 'check.html'}"], warnings=check.warnings)


def show_reduction(reduction: Reduction, out: Path) -> Callable[[], None]:
    from nimrod_ml.cli.console import show

    notes = [f"Events: {out / 'events.root'}"]
    if any(record.skipped for record in reduction.inputs):
        notes.append(f"Skipped inputs: {out / 'bad_files.txt'}")
    rows = [(name, f"{count:,}") for name, count in reduction.events.rows()]
    return lambda: show(rows, notes, warnings=reduction.warnings)
