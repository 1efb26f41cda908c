"""A figure as data. One description serves the drawing, the CSV, HEPData and the overlays."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Array, Curve, Density
from nimrod_ml.observables.quantities import label_of

type Style = Literal["points", "line", "band", "steps", "ticks", "shadow", "bubbles"]

EX = r"$E_\mathrm{ex}/A$"
EX_LABEL, T_AP_LABEL = label_of("ex_per_a"), label_of("t_ap")
_LONGEST_SYSTEM = 45  # characters
DEVIATION = "standard deviation"
SPECIES_LABELS = {"3He": r"$\mathrm{^3He}$", "4He": r"$\mathrm{^4He}$"}


@dataclass(frozen=True)
class Series:
    label: str
    x: Array
    y: Array
    error: Array | None = None
    style: Style = "points"
    x_error: Array | None = None
    size: Array | None = None
    """Of each bubble, as a share of the events."""
    run: str = ""
    """In an overlay, the run that it belongs to and takes its colour from."""
    shade: float | None = None
    """For one of many ordered series: its place, from 0 to 1, on a scale of colours."""
    error_kind: str = "stat"
    is_drawn: bool = False
    """A fitted function or a guide to the eye, which is no data."""


@dataclass(frozen=True)
class Mark:
    """A reference line at `value`, or a shaded stretch from there to `end`."""

    label: str
    value: float
    axis: Literal["x", "y"] = "x"
    end: float | None = None
    run: str = ""
    is_guide: bool = False
    """Drawn faintly, for it is no result."""


@dataclass(frozen=True)
class Panel:
    """One set of axes. Its first series is the result, which `compare` overlays."""

    x_label: str
    y_label: str
    series: list[Series]
    marks: list[Mark] = field(default_factory=list)
    title: str = ""
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float | None, float | None] = (None, None)
    log_y: bool = False
    rows: list[str] = field(default_factory=list)
    """Names for y = 0, 1, 2, ..., from the top, where y is a list rather than a quantity."""
    density: Density | None = None


@dataclass(frozen=True)
class Chart:
    caption: str
    panels: list[Panel]
    columns: int = 2
    """Panels side by side, at two-column width."""
    wide: bool = False
    """A single panel that needs both columns."""
    panel_height: float | None = None
    """Inches; by default it follows the width."""
    system: str = ""
    """The reaction and the source, for the heading."""
    legend: Literal["below", "inside", "none"] = "below"
    renamed: dict[str, str] = field(default_factory=dict)
    """New texts for the legend; an empty one leaves the entry out."""


def median_mark(median: float) -> Mark:
    return Mark("Sample median", median, is_guide=True)


def marks_at(label: str, values: Iterable[float]) -> list[Mark]:
    """A line at each of the values that exists."""
    return [Mark(label, value) for value in values if np.isfinite(value)]


def from_curve(label: str, curve: Curve, style: Style = "points", kind: str = "stat") -> Series:
    return Series(label, curve.x, curve.y, curve.error, style, error_kind=kind)


def diagonal(label: str, x: Array) -> Series:
    """The line y = x."""
    return Series(label, x, x, style="line", is_drawn=True)


def smooth_line(label: str, low: float, high: float, function: Callable[[Array], Array]) -> Series:
    x = np.linspace(low, high, 101)
    return Series(label, x, function(x), style="line", is_drawn=True)


def without_empty(chart: Chart) -> Chart:
    """Without the series that have no point, and the panels that are then empty."""
    panels = [
        replace(panel, series=[s for s in panel.series if np.isfinite(s.x + s.y).any()])
        for panel in chart.panels
    ]
    return replace(chart, panels=[panel for panel in panels if panel.series or panel.density])


def system_of(config: Config, reaction: int | None = None) -> str:
    """The reactions, or one of them, and the source."""
    targets: dict[tuple[str, float | None], dict[str, None]] = {}
    for own in config.reactions if reaction is None else [config.reactions[reaction]]:
        targets.setdefault((own.projectile, own.beam_energy), {})[own.target or ""] = None
    names = [
        f"{projectile} + {', '.join(hit)} at {energy:g} MeV/u"
        if energy and all(hit)
        else projectile
        for (projectile, energy), hit in targets.items()
    ]
    text = (
        "; ".join(names)
        if sum(map(len, names)) < _LONGEST_SYSTEM
        else f"{len(config.reactions)} reactions"
    )
    text = re.sub(r"\b(\d+)([A-Za-z])", r"$^{\1}$\2", literal(text))
    return rf"{text}, $Z_\mathrm{{s}}$ = {config.source.charge_label}"


def literal(text: str) -> str:
    """A user's text, so that matplotlib and HEPData do not read it as mathematics."""
    return " ".join(text.split()).replace("$", r"\$")


def plain(label: str) -> str:
    """A label without its mathematics markup, for tables."""

    def unmarked(formula: re.Match[str]) -> str:
        text = re.sub(r"\\mathrm|[{}]", "", formula[1])
        text = text.replace(r"\langle ", "<").replace(r"\rangle", ">").replace(r"\,", " ")
        return text.replace("\\", "")

    return re.sub(r"(?<!\\)\$(.+?)(?<!\\)\$", unmarked, label).replace(r"\$", "$")
