"""Writing the figures, their CSV files, the LaTeX table and the report."""

from collections.abc import Mapping
from contextlib import suppress

from nimrod_ml.config.analysis import Figures
from nimrod_ml.core.progress import stage
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.output_folder import OutputFolder
from nimrod_ml.publish.catalogue import charts_of
from nimrod_ml.publish.charts import Chart
from nimrod_ml.publish.check_charts import check_charts
from nimrod_ml.publish.latex import as_latex
from nimrod_ml.publish.report import as_check_page, as_report
from nimrod_ml.publish.studio import Drawing, Studio
from nimrod_ml.publish.tables import as_csv
from nimrod_ml.results.check import Check
from nimrod_ml.results.record import Results

KINDS = ("pdf", "png", "csv")


def drawings_of(charts: Mapping[str, Chart], look: Figures, simulated: bool) -> dict[str, Drawing]:
    return {
        name: Drawing(chart, look.label, simulated, look.width) for name, chart in charts.items()
    }


def write_charts(
    drawings: Mapping[str, Drawing], folder: OutputFolder, studio: Studio, under: str = "plots/"
) -> dict[str, bytes]:
    """Write each as PDF, PNG and CSV, and return the PNGs."""
    folder.claim(f"{under}{name}.{kind}" for name in drawings for kind in KINDS)
    advance, images = stage("Drawing the figures", len(drawings)), {}
    for name, files in studio.collect(drawings):
        for kind, content in (files | {"csv": as_csv(drawings[name].chart).encode()}).items():
            folder.write(f"{under}{name}.{kind}", content)
        images[name] = files["png"]
        advance()
    return images


def draw_ahead(studio: Studio, unfinished: Results) -> None:
    """Most figures can be drawn while the response is fitted and the networks train."""
    if not studio.has_helpers:
        return
    with suppress(ConfigError):  # a panel that the config asks for may be yet to come
        look = unfinished.config.figures
        studio.order(drawings_of(charts_of(unfinished), look, unfinished.simulated))


def publish(results: Results, folder: OutputFolder, studio: Studio) -> None:
    """Write ``plots/``, ``estimates.tex`` and, last of all, ``report.html``."""
    charts = charts_of(results)
    folder.claim(["report.html", "estimates.tex"])
    folder.remove(["report.html", "plots/"])
    drawings = drawings_of(charts, results.config.figures, results.simulated)
    images = write_charts(drawings, folder, studio)
    folder.write("estimates.tex", as_latex(results))
    folder.write("report.html", as_report(results, charts, images))


def check_drawings(check: Check) -> dict[str, Drawing]:
    return {
        name: Drawing(chart, check.config.figures.label, check.simulated, "two-column", ("png",))
        for name, chart in check_charts(check).items()
    }


def publish_check(check: Check, folder: OutputFolder, studio: Studio) -> None:
    """Write ``check.html``."""
    drawings = check_drawings(check)
    advance, images = stage("Drawing the check", len(drawings)), {}
    for name, files in studio.collect(drawings):
        images[name] = files["png"]
        advance()
    charts = {name: drawing.chart for name, drawing in drawings.items()}
    folder.write("check.html", as_check_page(check, charts, images))
