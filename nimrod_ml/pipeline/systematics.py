"""The headline numbers again, with each choice of the analysis made another way."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from nimrod_ml.config.loading import ConfigLike, load_config
from nimrod_ml.config.model import Config
from nimrod_ml.core.progress import stage
from nimrod_ml.errors import ConfigError, FitError, TooFewEventsError
from nimrod_ml.pipeline.event_file import open_events
from nimrod_ml.pipeline.measuring import Headline, Survey
from nimrod_ml.pipeline.plan import Workspace
from nimrod_ml.pipeline.planning import make_plan
from nimrod_ml.pipeline.reducing import reduce
from nimrod_ml.publish.outputs import plot
from nimrod_ml.results.analysis import Results, load_results, save_results
from nimrod_ml.results.uncertainty import Variation, combined
from nimrod_ml.thermometry.caloric import possible_orders

_FROM_STORED_EVENTS = ("polynomial order", "threshold grid")


def _variation(source: str, setting: str, headline: Headline) -> Variation:
    nominal_only = replace(headline, replicates=headline.replicates[:1])
    values = {name: estimate.value for name, estimate in nominal_only.estimates().items()}
    return Variation(source, setting, values, headline.survey.transition.verdict)


def analysis_variations(nominal: Headline) -> Iterator[Variation]:
    """Those that the stored events allow."""
    survey, caloric = nominal.survey, nominal.caloric
    for order in possible_orders(caloric.points) if caloric.fit else ():
        if caloric.fit and abs(order - caloric.fit.order) == 1:
            other = survey.caloric(survey.config.caloric.model_copy(update={"order": order}))
            yield _variation(
                _FROM_STORED_EVENTS[0], f"caloric.order={order}", replace(nominal, caloric=other)
            )
    for number in (max(7, nominal.thresholds // 2), 2 * nominal.thresholds):
        setting = f"confusion.thresholds={number}"
        yield _variation(_FROM_STORED_EVENTS[1], setting, replace(nominal, thresholds=number))


def _reduction_variations(config: Config) -> Iterator[tuple[str, str]]:
    source = config.source
    if source.method in ("three-source", "rapidity"):
        for cut in (source.rapidity_cut - 0.05, source.rapidity_cut + 0.05):
            yield "rapidity cut", f"source.rapidity_cut={cut:.4g}"
    if source.method == "three-source":
        yield from (("assignment seed", f"seed={config.seed + step}") for step in (1, 2))
    if not all(reaction.branches.excitation for reaction in config.reactions):
        if source.neutrons == "measured":
            yield "neutron treatment", "source.neutrons=balance"
        else:
            for factor in (source.neutron_factor * 2 / 3, source.neutron_factor * 4 / 3):
                yield "neutron treatment", f"source.neutron_factor={factor:.4g}"
    yield from (("source charge", f"source.charge={source.charge + step}") for step in (-1, 1))


def systematics(
    config: ConfigLike,
    out: str | os.PathLike[str],
    *,
    threads: int | None = None,
    skip_bad_files: bool = False,
    client: Any = None,
) -> Results:
    """Read the trees again under each variation of the reduction, and update the stored results.

    It varies the rapidity cut, the assignment seed, the neutron treatment and the source charge,
    where they apply. The arguments are those of `reduce`.
    """
    settings, folder, results = load_config(config), Path(out), load_results(out)
    if (
        make_plan(settings, Workspace(folder), {}, skip_bad_files).key
        != results.provenance.events_key
    ):
        raise ConfigError(
            f"The results in {out} are not from this config and these files. Run first."
        )
    variations = [v for v in results.uncertainties.variations if v.source in _FROM_STORED_EVENTS]
    nominal, changes = results.config, list(_reduction_variations(settings))
    advance = stage("Varying the reduction", len(changes))
    for source, setting in changes:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".variation-") as scratch:
            try:
                varied = load_config(settings, [setting])
                reduction = reduce(
                    varied, scratch, threads=threads, skip_bad_files=skip_bad_files, client=client
                )
                with open_events(Path(scratch)) as events:
                    survey = Survey(
                        events, reduction, nominal.model_copy(update={"source": varied.source})
                    )
                caloric = survey.caloric(nominal.caloric)
                headline = Headline(
                    survey, caloric, nominal.confusion.thresholds, survey.replicates
                )
                variations.append(_variation(source, setting, headline))
            except (TooFewEventsError, FitError, ConfigError) as error:
                reason = str(error).partition(". ")[0].strip()
                variations.append(Variation(source, setting, {}, f"not run: {reason}"))
        advance()
    uncertainties = combined(results.uncertainties.statistical, variations, trees_reread=True)
    results = replace(results, uncertainties=uncertainties)
    save_results(results, folder)
    plot(folder)
    return results
