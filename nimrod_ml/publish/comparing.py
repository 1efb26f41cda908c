"""Several analyses on the same axes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nimrod_ml.errors import ConfigError
from nimrod_ml.publish.catalogue import BUILDERS
from nimrod_ml.publish.charts import Chart, Panel, literal
from nimrod_ml.publish.outputs import restyled, write_charts
from nimrod_ml.results.analysis import Results, load_results

MAX_RUNS = 7  # as many as there are distinct colours and markers
_OVERLAID = (
    "fisher_information",
    "confusion",
    "caloric_curve",
    "heat_capacity",
    "signals",
    "latent_variable",
    "calorimetry",
)


def _overlay(name: str, runs: dict[str, Results]) -> Chart | None:
    charts = {label: chart for label, own in runs.items() if (chart := BUILDERS[name](own))}
    panels: dict[tuple[str, str], Panel] = {}
    for label, chart in charts.items():
        for panel in chart.panels:
            axes = panel.x_label, panel.y_label
            merged = panels.setdefault(
                axes, Panel(*axes, [], y_limits=panel.y_limits, log_y=panel.log_y)
            )
            merged.series.append(replace(panel.series[0], label=label))
            if name == "confusion":  # no accuracy is shown without what it must be judged against
                merged.series.extend(replace(series, run=label) for series in panel.series[1:3])
                merged.marks.append(replace(panel.marks[0], run=label))
            low, high = (
                None if first is None or second is None else widest(first, second)
                for widest, first, second in zip(
                    (min, max), merged.y_limits, panel.y_limits, strict=True
                )
            )
            panels[axes] = replace(merged, y_limits=(low, high))
    return replace(next(iter(charts.values())), panels=list(panels.values())) if charts else None


def compare(
    folders: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    names: Sequence[str] = (),
    label: str | None = None,
    width: str | None = None,
) -> dict[str, Results]:
    """Overlay the results in several output folders, and write the figures to `out`.

    Runs are called by `names`, or else by their folders. Returns their results by name.
    """
    if not 2 <= len(folders) <= MAX_RUNS:
        raise ConfigError(f"Compare from 2 to {MAX_RUNS} runs, not {len(folders)}.")
    paths = [Path(folder).resolve() for folder in folders]
    if Path(out).resolve() in [path / "plots" for path in paths]:
        raise ConfigError(f"{out} holds the figures of one of the runs. Choose another folder.")
    start = os.path.commonpath([path.parent for path in paths])
    names = names or [str(path.relative_to(start)) for path in paths]
    if len(set(names)) != len(paths) or len(names) != len(paths):
        raise ConfigError(f"The {len(paths)} runs need as many different names or folders.")
    runs = {name: load_results(path) for name, path in zip(names, paths, strict=True)}
    simulated = [results.simulated for results in runs.values()]
    labelled = {
        literal(name) + " (simulation)" * (results.simulated and not all(simulated)): results
        for name, results in runs.items()
    }
    charts = {name: chart for name in _OVERLAID if (chart := _overlay(name, labelled))}
    look = restyled(runs[names[0]].config.figures, label, width)
    write_charts(charts, Path(out), look, all(simulated))
    return runs
