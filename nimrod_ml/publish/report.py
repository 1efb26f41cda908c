"""``report.html`` and ``check.html``: single pages that need no network."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2

from nimrod_ml.core.records import Estimate
from nimrod_ml.observables.quantities import label_of
from nimrod_ml.publish.charts import Chart, plain
from nimrod_ml.publish.tables import error_rows
from nimrod_ml.results.check import Check
from nimrod_ml.results.record import Results
from nimrod_ml.results.summary import markers, quantity_titles

_LISTED_INPUTS = 200
_SCREEN_SCALE = 0.76  # a two-column figure then fills the page's width
_PNG_WIDTH = slice(16, 20)  # the bytes of a PNG that hold its width in pixels


@dataclass(frozen=True)
class _Shown:
    name: str
    caption: str
    png: str
    width: int


def _page(
    template: str,
    about: Results | Check,
    charts: Mapping[str, Chart],
    images: Mapping[str, bytes],
    **values: Any,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nimrod_ml.publish", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    figures = {
        name: _Shown(
            name,
            charts[name].caption,
            base64.b64encode(png).decode(),
            int(_SCREEN_SCALE * int.from_bytes(png[_PNG_WIDTH])),
        )
        for name, png in images.items()
    }
    return environment.get_template(template).render(
        config=about.config,
        simulated=about.simulated,
        warnings=about.warnings,
        figures=figures,
        **values,
    )


def as_report(results: Results, charts: Mapping[str, Chart], images: Mapping[str, bytes]) -> str:
    """The page of an analysis, with each figure's PNG inside it."""
    statistical = results.uncertainties.statistical
    settings = results.config.model_dump(mode="json", exclude_none=True)
    return _page(
        "report.html",
        results,
        charts,
        images,
        results=results,
        axis=plain(label_of(results.axis)),
        markers=markers(results),
        errors=error_rows(results),
        quantities={
            name: title
            for name, title in quantity_titles(results).items()
            if math.isfinite(statistical[name].value)
        },
        inputs=results.inputs[:_LISTED_INPUTS],
        resolved=json.dumps(settings, indent=1, ensure_ascii=False),
        estimate=Estimate,
    )


def as_check_page(check: Check, charts: Mapping[str, Chart], images: Mapping[str, bytes]) -> str:
    """The page of `nimrod-ml check`."""
    return _page("check.html", check, charts, images, check=check)
