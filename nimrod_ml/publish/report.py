"""``report.html``: one page that needs no network."""

import base64
import json
from collections.abc import Mapping

import jinja2

from nimrod_ml.core.records import Estimate
from nimrod_ml.publish.charts import Chart
from nimrod_ml.publish.tables import error_rows
from nimrod_ml.results import summary
from nimrod_ml.results.analysis import Results
from nimrod_ml.results.uncertainty import QUANTITIES

_LISTED_INPUTS = 200


def as_report(results: Results, charts: Mapping[str, Chart], images: Mapping[str, bytes]) -> str:
    """The page, with each figure's PNG inside it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nimrod_ml.publish", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    figures = {
        # A PNG holds its width in pixels at bytes 16 to 20.
        name: (
            chart.caption,
            base64.b64encode(images[name]).decode(),
            int.from_bytes(images[name][16:20]),
        )
        for name, chart in charts.items()
    }
    shown = {
        name: title
        for name, title in QUANTITIES.items()
        if title in {r[0] for r in error_rows(results)}
    }
    return environment.get_template("report.html").render(
        results=results,
        conclusions=summary.conclusions(results),
        headline=summary.headline(results),
        markers=summary.markers(results),
        errors=error_rows(results),
        quantities=shown,
        figures=figures,
        inputs=results.inputs[:_LISTED_INPUTS],
        config=json.dumps(
            results.config.model_dump(mode="json", exclude_none=True), indent=1, ensure_ascii=False
        ),
        estimate=Estimate,
    )
