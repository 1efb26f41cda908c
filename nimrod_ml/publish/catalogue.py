"""Every figure of an analysis, by name, in the order of the report."""

from collections.abc import Callable

from nimrod_ml.publish import evidence_charts as evidence
from nimrod_ml.publish import paper_charts as paper
from nimrod_ml.publish.charts import Chart
from nimrod_ml.results.analysis import Results

BUILDERS: dict[str, Callable[[Results], Chart | None]] = {
    builder.__name__: builder
    for builder in (
        evidence.estimates, evidence.fisher_information, paper.confusion, evidence.controls,
        paper.caloric_curve, evidence.heat_capacity, evidence.thermometers, evidence.signals,
        evidence.campi, paper.reconstruction, paper.latent_variable, paper.reconstruction_loss,
        evidence.latent_meaning, evidence.partitions, paper.calorimetry,
    )
}  # fmt: skip


def charts_of(results: Results) -> dict[str, Chart]:
    """Those that these results allow."""
    built = {name: builder(results) for name, builder in BUILDERS.items()}
    return {name: chart for name, chart in built.items() if chart} | paper.source_fits(results)
