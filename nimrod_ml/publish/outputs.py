"""Writing the figures, their CSV files, the LaTeX table and the report."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from nimrod_ml.config.analysis import Figures
from nimrod_ml.core.files import write_file
from nimrod_ml.core.progress import stage
from nimrod_ml.publish.catalogue import FIXED_NAMES, charts_of
from nimrod_ml.publish.charts import Chart
from nimrod_ml.publish.check_charts import check_charts
from nimrod_ml.publish.drawing import render
from nimrod_ml.publish.report import as_check_page, as_report
from nimrod_ml.publish.tables import as_csv, as_latex
from nimrod_ml.results.check import Check
from nimrod_ml.results.record import Results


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
        advance()
    return images


def _stale_figures(folder: Path, current: Iterable[str]) -> list[Path]:
    """Figures of an earlier analysis in this folder, which these results do not have."""
    names = {*FIXED_NAMES, *(path.stem for path in folder.glob("source_fits_[0-9]*.csv"))}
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


def publish_check(check: Check, out: Path) -> None:
    """Write ``check.html``."""
    charts, look = check_charts(check), check.config.figures
    advance, images = stage("Drawing the check", len(charts)), {}
    for name, chart in charts.items():
        images[name] = render(chart, look.label, check.simulated, "two-column", ("png",))["png"]
        advance()
    write_file(out / "check.html", as_check_page(check, charts, images))
