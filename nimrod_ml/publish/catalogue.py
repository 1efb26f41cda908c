"""Every figure of an analysis, by name, in the order of the report."""

from collections.abc import Callable
from dataclasses import replace

from nimrod_ml.publish import evidence_charts as evidence
from nimrod_ml.publish import latent_charts as latent
from nimrod_ml.publish import paper_charts as paper
from nimrod_ml.publish.charts import Chart
from nimrod_ml.publish.overlays import OVERLAID, overlays
from nimrod_ml.results.record import Results

BUILDERS: dict[str, Callable[[Results], Chart | None]] = {
    builder.__name__: builder
    for builder in (
        evidence.estimates, evidence.fisher_information, paper.confusion, evidence.controls,
        paper.caloric_curve, evidence.heat_capacity, evidence.thermometers, evidence.signals,
        evidence.campi, paper.reconstruction, paper.latent_variable, paper.reconstruction_loss,
        latent.latent_meaning, latent.partitions, paper.calorimetry,
    )
}  # fmt: skip
FIXED_NAMES = (*BUILDERS, *(f"split_{builder.__name__}" for builder in OVERLAID))


def charts_of(results: Results) -> dict[str, Chart]:
    """Those that these results allow."""
    built = {name: builder(results) for name, builder in BUILDERS.items()}
    charts = {name: chart for name, chart in built.items() if chart}
    for name, chart in overlays(results.parts).items():
        caption = f"The classes of {results.config.analysis.split_by}, each analysed alone. "
        charts[f"split_{name}"] = replace(chart, caption=caption + chart.caption)
    return charts | paper.source_fits(results)
