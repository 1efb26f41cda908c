"""What a command prints when it is done. Each returns the printing, to follow the progress bars."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nimrod_ml.results.analysis import Results
    from nimrod_ml.results.reduction import Reduction


def show_results(results: "Results", out: Path) -> Callable[[], None]:
    from nimrod_ml.cli.console import show
    from nimrod_ml.results.summary import conclusions, headline

    return lambda: show(
        headline(results), [*conclusions(results), f"Report: {out / 'report.html'}"]
    )


def show_reduction(reduction: "Reduction", out: Path) -> Callable[[], None]:
    from nimrod_ml.cli.console import show

    notes = [f"Events: {out / 'events.root'}"]
    if skipped := sum(record.skipped is not None for record in reduction.inputs):
        notes.append(f"Skipped {skipped} bad inputs: see {out / 'bad_files.txt'}")
    return lambda: show(((name, f"{count:,}") for name, count in reduction.events.rows()), notes)
