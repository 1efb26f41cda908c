"""The numbers behind each figure as CSV, and the estimates as a LaTeX table."""

import csv
import io
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from nimrod_ml.core.records import Estimate
from nimrod_ml.observables.quantities import label_of
from nimrod_ml.publish.charts import Chart, Panel, plain
from nimrod_ml.results.record import Results
from nimrod_ml.results.summary import markers, quantity_titles

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$",
    "γ": r"$\gamma$", "₂": "$_2$", "τ": r"$\tau$",
}  # fmt: skip


def _text_cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def _in_run(run: str, label: str) -> str:
    return f"{run}: {label}" if run else label


def _cells(panel: Panel, name: str, label: str, numbers: list[float], row: str = "") -> list[str]:
    texts = (name, plain(label), plain(panel.x_label), plain(panel.y_label))
    values = (f"{value:.8g}" if math.isfinite(value) else "" for value in numbers)
    return [*map(_text_cell, texts), *values, _text_cell(plain(row))]


def _rows(chart: Chart) -> Iterator[list[str]]:
    yield [
        "panel",
        "series",
        "x_quantity",
        "y_quantity",
        "x",
        "y",
        "x_error",
        "y_error",
        "share",
        "row",
    ]
    for number, panel in enumerate(chart.panels, 1):
        cells = partial(_cells, panel, plain(panel.title) or str(number))
        for series in panel.series:
            columns = (series.x, series.y, series.x_error, series.error, series.size)
            blank = np.full(len(series.x), np.nan)
            for point in np.array([blank if c is None else c for c in columns]).T.tolist():
                yield cells(
                    _in_run(series.run, series.label),
                    point,
                    panel.rows[int(point[1])] if panel.rows else "",
                )
        for mark in panel.marks:
            for value in (mark.value, *([] if mark.end is None else [mark.end])):
                place = [value, math.nan] if mark.axis == "x" else [math.nan, value]
                yield cells(
                    _in_run(mark.run, mark.label),
                    [*place, math.nan, math.nan, math.nan],
                )


def as_csv(chart: Chart) -> str:
    """One row for every point and reference line."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(_rows(chart))
    return text.getvalue()


def error_rows(results: Results) -> list[tuple[str, str, str]]:
    """Each headline quantity that has a value: its name, value ± statistical, and systematic."""
    own = results.uncertainties
    return [
        (title, str(own.statistical[name]), f"{own.systematic[name]:.2g}".replace("nan", "none"))
        for name, title in quantity_titles(results).items()
        if math.isfinite(own.statistical[name].value)
    ]


def as_latex(results: Results) -> str:
    """Two tables that need no package."""

    def escaped(text: object) -> str:
        return (
            "--" if text == "none" else " ".join(str(text).split()).translate(str.maketrans(_LATEX))
        )

    def table(caption: str, header: str, rows: list[tuple[str | Estimate, ...]]) -> str:
        body = "".join(" & ".join(escaped(str(cell)) for cell in row) + " \\\\\n" for row in rows)
        caption += f" {results.heading}." if results.heading else ""
        return (
            f"\\begin{{table}}\n\\caption{{{escaped(caption)}}}\n"
            f"\\begin{{tabular}}{{l{'c' * header.count('&')}}}\n\\hline\\hline\n"
            f"{header} \\\\\n\\hline\n"
            f"{body}\\hline\\hline\n\\end{{tabular}}\n\\end{{table}}\n"
        )

    found = [
        (m.name, m.place, m.temperature, "yes" if m.also_without_transition else "no")
        for m in markers(results)
    ]
    verdict = f" The verdict is {results.transition.verdict}." if results.transition else ""
    axis = label_of(results.axis) if "$" in label_of(results.axis) else escaped(results.axis)
    varied = ", ".join(
        dict.fromkeys(v.source for v in results.uncertainties.variations if v.values)
    )
    return "\n".join(
        [
            table(
                f"Estimates, with statistical errors.{verdict}",
                f"Estimate & {axis} & $T$ (MeV) & Also in GEMINI++",
                [*found],
            ),
            table(
                f"Statistical and systematic errors. The latter cover: {varied}.",
                r"Quantity & Value $\pm$ stat.\ (MeV) & Syst.\ (MeV)",
                [*error_rows(results)],
            ),
        ]
    )
