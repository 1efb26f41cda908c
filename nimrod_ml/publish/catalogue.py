"""Every figure of an analysis, by name, in the order of the report."""

from collections.abc import Callable
from dataclasses import replace
from string import ascii_lowercase

from nimrod_ml.config.analysis import FigureChoices
from nimrod_ml.errors import ConfigError
from nimrod_ml.publish import evidence_charts as evidence
from nimrod_ml.publish import latent_charts as latent
from nimrod_ml.publish import paper_charts as paper
from nimrod_ml.publish import response_charts as response
from nimrod_ml.publish import signal_charts as classical
from nimrod_ml.publish.charts import EX_LABEL, Chart, literal, system_of, without_empty
from nimrod_ml.publish.overlays import overlays
from nimrod_ml.results.record import Results

type Builder = Callable[[Results], Chart | None]
PARTS: dict[str, tuple[Builder, ...]] = {
    "True level": (
        response.step_search, response.corrected_caloric_curve, response.corrected_means,
        response.response_fit, response.excitation_scale,
    ),
    "Models": (response.model_ratios, response.mixing_fraction),
    "Estimates": (
        evidence.estimates, evidence.fisher_information, paper.confusion, evidence.controls,
    ),
    "Temperatures": (paper.caloric_curve, evidence.heat_capacity, evidence.thermometers),
    "Signals": (
        classical.signals, classical.largest_fragments, classical.zmax_distribution,
        classical.campi, classical.fisher_scaling, classical.kinetic_fluctuations,
        classical.isoscaling,
    ),
    "Autoencoder": (
        paper.reconstruction, paper.latent_variable, paper.reconstruction_loss,
        latent.latent_meaning, latent.partitions,
    ),
}  # fmt: skip
BUILDERS = {b.__name__: b for part in (*PARTS.values(), (paper.calorimetry,)) for b in part}


def charts_of(results: Results) -> dict[str, Chart]:
    """Those that these results allow."""
    config = results.config
    built = {name: builder(results) for name, builder in BUILDERS.items()}
    charts = {name: chart for name, chart in built.items() if chart}
    for name, chart in overlays(results.parts).items():
        caption = f"The classes of {config.analysis.split_by}, each analysed alone. "
        charts[f"split_{name}"] = replace(chart, caption=caption + chart.caption)
    if not all(reaction.branches.excitation for reaction in config.reactions):
        charts = {name: _as_reconstructed(chart) for name, chart in charts.items()}
    charts = {name: replace(chart, system=system_of(config)) for name, chart in charts.items()}
    filled = {
        name: without_empty(chart) for name, chart in (charts | paper.source_fits(results)).items()
    }
    return {
        name: _as_chosen(name, chart, config.figures.charts.get(name, FigureChoices()))
        for name, chart in filled.items()
        if chart.panels
    }


def _as_reconstructed(chart: Chart) -> Chart:
    """An Ex/A that calorimetry gave says so, unless its label already says which it is."""

    def said(label: str) -> str:
        if label == EX_LABEL:
            return response.SEEN_LABEL
        if label.startswith(("True", "Reconstructed")):
            return label
        return label.replace(EX_LABEL, f"reconstructed {EX_LABEL}")

    panels = [replace(p, x_label=said(p.x_label), y_label=said(p.y_label)) for p in chart.panels]
    return replace(chart, panels=panels)


def _as_chosen(name: str, chart: Chart, choices: FigureChoices) -> Chart:
    by_letter = dict(zip(ascii_lowercase, chart.panels, strict=False))
    if missing := set(choices.panels) - set(by_letter):
        raise ConfigError(
            f"figures.charts.{name}.panels: there is no panel '{min(missing)}'. This figure has "
            f"{', '.join(by_letter)}."
        )
    kept = [by_letter[letter] for letter in choices.panels] or chart.panels
    panels = [
        replace(
            own, x_limits=choices.x_range or own.x_limits, y_limits=choices.y_range or own.y_limits
        )
        for own in kept
    ]
    renamed = {old: literal(new) for old, new in choices.rename.items()}
    return replace(chart, panels=panels, legend=choices.legend, renamed=renamed)
