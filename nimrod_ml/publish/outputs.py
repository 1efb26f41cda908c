"""Writing the figures, their CSV files, the LaTeX table and the report."""

import gc
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nimrod_ml.config.analysis import Figures
from nimrod_ml.config.loading import validated
from nimrod_ml.core.files import write_file
from nimrod_ml.core.progress import stage
from nimrod_ml.errors import ConfigError, suggestion
from nimrod_ml.publish.catalogue import BUILDERS, charts_of
from nimrod_ml.publish.charts import Chart
from nimrod_ml.publish.drawing import draw_on, render
from nimrod_ml.publish.report import as_report
from nimrod_ml.publish.tables import as_csv, as_latex
from nimrod_ml.results.analysis import Results, load_results


def write_charts(
    charts: Mapping[str, Chart], folder: Path, look: Figures, simulated: bool
) -> dict[str, bytes]:
    """Write each chart as PDF, PNG and CSV, and return the PNGs."""
    advance, images = stage("Drawing the figures", len(charts)), {}
    for name, chart in charts.items():
        files = render(chart, look.label, simulated, look.width)
        for kind, content in (files | {"csv": as_csv(chart).encode()}).items():
            write_file(folder / f"{name}.{kind}", content)
        images[name] = files["png"]
        gc.collect(1)  # a figure is a cycle that holds its whole canvas
        advance()
    return images


def _stale_figures(folder: Path, current: Iterable[str]) -> list[Path]:
    """Figures of an earlier analysis in this folder, which these results do not have."""
    names = {*BUILDERS, *(path.stem for path in folder.glob("source_fits_[0-9]*.csv"))}
    return [
        folder / f"{n}.{kind}" for n in names.difference(current) for kind in ("pdf", "png", "csv")
    ]


def publish(results: Results, out: Path) -> None:
    """Write ``plots/``, ``estimates.tex`` and ``report.html``."""
    charts = charts_of(results)
    images = write_charts(charts, out / "plots", results.config.figures, results.simulated)
    for path in _stale_figures(out / "plots", charts):
        path.unlink(missing_ok=True)
    write_file(out / "estimates.tex", as_latex(results))
    write_file(out / "report.html", as_report(results, charts, images))


def restyled(look: Figures, label: str | None, width: str | None) -> Figures:
    """`look` with whichever of the two is given."""
    given = {key: value for key, value in (("label", label), ("width", width)) if value is not None}
    return validated(Figures, look.model_dump() | given, ())


def plot(
    out: str | os.PathLike[str], *, label: str | None = None, width: str | None = None
) -> Results:
    """Redraw the figures and the report from ``out/results.json``, with no retraining.

    `label` and `width` override the config's ``[figures]``.
    """
    results = load_results(out)
    look = restyled(results.config.figures, label, width)
    results = replace(results, config=results.config.model_copy(update={"figures": look}))
    publish(results, Path(out))
    return results


def draw(name: str, results: Results, ax: Any) -> None:
    """Draw the figure `name` (as in ``plots/``) on your own axes, in your own style.

    `ax` is one matplotlib Axes for each panel; given fewer, the first panels are drawn.
    """
    charts = charts_of(results)
    if name not in charts:
        raise ConfigError(f"These results have no figure '{name}'. {suggestion(name, charts)}")
    draw_on(charts[name], list(np.ravel(ax)), results.config.figures.label, results.simulated)
