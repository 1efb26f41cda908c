"""Drawing charts with mplhep, at a journal's size."""

import gc
import io
import math
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, NullLocator

from nimrod_ml.core.records import Density
from nimrod_ml.publish.charts import Chart, Mark, Panel, Series, literal, plain

ONE_COLUMN, TWO_COLUMNS = 3.375, 7.0  # inches, as in the Physical Review
_DPI = 170
# Okabe and Ito's colours. Each series also has its own marker or dash, for greyscale.
_COLOURS = ("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^Dv<>"
_DASHES = ("-", (0, (5, 1.5)), (0, (4, 1, 1, 1)), (0, (1, 1)), (0, (2, 2)))
_TICKS = {"major.size": 3.5, "major.width": 0.6, "major.pad": 2.5, "minor.visible": False}
HOUSE_STYLE = mplhep.style.ROOT | {
    # STIX comes with matplotlib as TrueType, which embeds cleanly.
    "font.family": ["STIXGeneral", "DejaVu Sans"], "mathtext.fontset": "stix",
    "mathtext.default": mpl.rcParamsDefault["mathtext.default"],
    "pdf.fonttype": 42, "font.size": 9, "axes.titlesize": 9,
    "xtick.labelsize": 8, "ytick.labelsize": 8, "legend.fontsize": 8, "legend.handlelength": 2.4,
    "axes.linewidth": 0.6, "lines.linewidth": 1.0, "axes.unicode_minus": True, "axes.titlepad": 4,
    "axes.labelpad": 2, "axes.formatter.useoffset": False, "text.usetex": False,
    "xaxis.labellocation": "center", "yaxis.labellocation": "center",
} | {
    f"{axis}tick.{key}": value
    for axis in "xy"
    for key, value in _TICKS.items()
}  # fmt: skip


class _Legend:
    """Gives each label one look throughout a figure."""

    def __init__(self) -> None:
        self.handles: dict[str, Any] = {}
        self._numbers: dict[str, dict[str, int]] = {}

    def number(self, family: str, label: str) -> int:
        own = self._numbers.setdefault(family, {})
        return own.setdefault(label, len(own))

    def colour(self, label: str) -> str:
        return _COLOURS[self.number("colour", label) % len(_COLOURS)]


def _draw_shaded(ax: Axes, series: Series, colour: Any) -> Any:
    if series.style == "line":
        return ax.plot(series.x, series.y, color="black", lw=0.5, zorder=4)[0]
    return ax.plot(series.x, series.y, "o", color=colour, ms=2, mew=0)[0]


def _draw_density(ax: Axes, density: Density) -> None:
    filled = density.counts[density.counts > 0]
    scale = LogNorm(filled.min(initial=1), filled.max(initial=10))
    counts = np.ma.masked_less_equal(density.counts.T, 0)
    mesh = ax.pcolormesh(density.x_edges, density.y_edges, counts, norm=scale, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, pad=0.02).minorticks_off()
    ax.set_xlim(density.x_edges[0], density.x_edges[-1])


def _draw_series(ax: Axes, series: Series, legend: _Legend) -> Any:
    x, y, error = series.x, series.y, series.error
    if series.shade is not None:
        return _draw_shaded(ax, series, mpl.colormaps["viridis"](0.9 * series.shade))
    colour = legend.colour(series.run or series.label)
    if series.style == "dots":
        return ax.plot(x, y, ".", ms=1.2, mew=0, color="0.55", zorder=1, rasterized=False)[0]
    if series.style == "bubbles" and series.size is not None:
        area = 1 + 130 * series.size / max(series.size.max(initial=0), 0.02)
        ax.scatter(x, y, area, colour, alpha=0.6, linewidths=0)
        ax.margins(0.08)
        return ax.plot([], [], "o", color=colour, alpha=0.6, mew=0)[0]
    if series.style == "points":
        number = legend.number("marker", series.label)
        return ax.errorbar(
            x,
            y,
            error,
            series.x_error,
            fmt=_MARKERS[number % len(_MARKERS)],
            color=colour,
            ms=3.2 if len(x) < 25 else 2.2,
            mew=0.7,
            elinewidth=0.6,
            zorder=3 if number else 3.5,
            mfc="white" if number % 2 else colour,
        )
    dash = _DASHES[legend.number("dash", series.label) % len(_DASHES)]
    if series.style == "steps":
        edges = np.append(x, x[-1] + (step := x[1] - x[0] if len(x) > 1 else 1)) - step / 2
        bars = False if error is None else error
        mplhep.histplot(y, edges, yerr=bars, ax=ax, color=colour, ls=dash, lw=0.8, flow="none")
        return ax.plot([], [], color=colour, ls=dash, lw=0.8)[0]
    if error is not None:
        ax.fill_between(x, y - error, y + error, color=colour, alpha=0.25, lw=0)
    return ax.plot(x, y, color=colour, ls=dash, zorder=4)[0]


def _draw_mark(ax: Axes, mark: Mark, legend: _Legend) -> Any:
    if mark.end is not None:
        return ax.axvspan(mark.value, mark.end, color="0.9", lw=0, zorder=0)
    colour, dash = ("0.35", (1, 1.5)) if mark.is_guide else ("#B5179E", (9, 2))
    colour = legend.colour(mark.run) if mark.run else colour
    return (ax.axvline if mark.axis == "x" else ax.axhline)(
        mark.value, color=colour, ls=(0, dash), lw=0.8
    )


def _draw_panel(ax: Axes, panel: Panel, legend: _Legend) -> None:
    if panel.log_y:
        ax.set_yscale("log")
        ax.yaxis.set_minor_locator(NullLocator())
    else:
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.log_y:  # before the data, which may hold nothing positive
        ax.set_ylim(panel.y_limits)  # type: ignore[arg-type]
    if panel.density:
        _draw_density(ax, panel.density)
    for series in panel.series:
        legend.handles.setdefault(series.label, _draw_series(ax, series, legend))
    for mark in panel.marks:
        legend.handles.setdefault(mark.label, _draw_mark(ax, mark, legend))
    ax.set_title(panel.title, loc="right", y=1)
    ax.set_ylim(*panel.y_limits)
    if panel.x_limits:
        ax.set_xlim(panel.x_limits)
    if panel.rows:
        ax.set_yticks(range(len(panel.rows)), panel.rows)
        ax.set_ylim(len(panel.rows) - 0.4, -0.6)
        ax.grid(axis="y", color="0.85", lw=0.5)
        ax.set_axisbelow(True)


def draw_on(chart: Chart, axes: Sequence[Axes], label: str, simulated: bool) -> None:
    """Draw on a user's axes, one for each panel, in the user's style."""
    legend = _Legend()
    for ax, panel in zip(axes, chart.panels, strict=False):
        _draw_panel(ax, panel, legend)
    axes[0].legend(legend.handles.values(), legend.handles, fontsize="small")
    mplhep.label.exp_text(literal(label), "Simulation" if simulated else "", loc=0, ax=axes[0])


def house_style() -> AbstractContextManager[None]:
    """Within ``with house_style():``, your own matplotlib figures look like ours."""
    return mpl.rc_context(HOUSE_STYLE)


class _NotebookFigure(Figure):
    """Shows itself in a notebook, with no need for pyplot or a backend."""

    def _repr_png_(self) -> bytes:
        self.savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()

    def draw(self, renderer: Any) -> None:
        with house_style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a user's label shows as a box
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style():
            super().savefig(*arguments, **options)


def _panel_height(chart: Chart, width: float, rows: int) -> float:
    """In inches, for panels of this width."""
    listed = max(len(panel.rows) for panel in chart.panels)
    if listed and len(chart.panels) == 1:
        return 0.7 + (0.13 if listed > 12 else 0.19) * listed
    fitting_a_page = min(0.66 * width + 0.55, 3.2, 7.6 / rows)
    return chart.panel_height or max(fitting_a_page, 0.6 + 0.13 * listed)


def new_figure(chart: Chart, label: str, simulated: bool, width: str) -> Figure:
    """The chart as a figure of its own, in the house style."""
    with house_style():
        return _figure(chart, label, simulated, width)


def _figure(chart: Chart, label: str, simulated: bool, width: str) -> Figure:
    count = len(chart.panels)
    narrow = width == "one-column" or (width == "auto" and count == 1 and not chart.wide)
    inches, columns = TWO_COLUMNS, min(chart.columns, count)
    if narrow:
        inches, columns = ONE_COLUMN, 2 if count > 4 else 1
    rows = math.ceil(count / columns)
    height = _panel_height(chart, inches / columns, rows)

    figure = _NotebookFigure(
        dpi=_DPI, layout=ConstrainedLayoutEngine(w_pad=0.05, h_pad=0.04, wspace=0.03)
    )
    FigureCanvasAgg(figure)
    legend = _Legend()
    for index, panel in enumerate(chart.panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, index), panel, legend)
    entries = np.array(
        [0.55 + 0.05 * len(plain(text)) for text in legend.handles]
    )  # inches, roughly
    fitting = [
        n
        for n in range(1, len(entries) + 1)
        if sum(column.max() for column in np.array_split(entries, n)) < inches
    ]
    across = max(fitting, default=1)
    if legend.handles:
        figure.legend(
            legend.handles.values(),
            legend.handles,
            loc="outside lower center",
            ncols=across,
            borderaxespad=0.1,
            borderpad=0.1,
            labelspacing=0.25,
            columnspacing=1.2,
        )
    heading = "  ".join(filter(None, (literal(label), "Simulation" if simulated else "")))
    if heading:
        figure.suptitle(heading, x=0.05 / inches, ha="left", fontsize=9, fontweight="bold")
    extra = 0.15 * math.ceil(len(legend.handles) / across) + 0.2 * bool(heading)
    figure.set_size_inches(inches, rows * height + extra)
    return figure


def render(
    chart: Chart, label: str, simulated: bool, width: str, kinds: Sequence[str] = ("png", "pdf")
) -> dict[str, bytes]:
    """The figure as PNG and PDF, with nothing in them that changes from one run to the next."""
    metadata = {"png": {"Software": None}, "pdf": {"CreationDate": None}}
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, files = _figure(chart, label, simulated, width), {}
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine("none")  # or each format would work the layout out again
        for kind in kinds:
            figure.savefig(stream := io.BytesIO(), format=kind, dpi=_DPI, metadata=metadata[kind])
            files[kind] = stream.getvalue()
    del figure
    gc.collect(1)  # a figure is a cycle that holds its whole canvas
    return files
