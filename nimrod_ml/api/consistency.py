"""A folder holds one run: the checks that its events, its results and a config belong together."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nimrod_ml.config.model import Config
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.engine.listing import find_inputs
from nimrod_ml.errors import ConfigError, InputError, NimrodError
from nimrod_ml.source.record import Reduction

if TYPE_CHECKING:
    from nimrod_ml.results.record import Results


def matched_config(config: Config, reduction: Reduction, events: object) -> Config:
    """`config`, if it describes the reduction that made `events`, with that reduction's files."""
    if reduction.format_version == 1:  # its config could not yet name the recipe that it used
        config = config.with_recipe("paper")
    asked, made = config.reduction_settings(), reduction.config.reduction_settings()
    differing = [name for name in asked if asked[name] != made[name]]
    if differing:
        raise ConfigError(
            f"{events} was reduced with other settings of {' and '.join(differing)}"
            " (branches and units count as a reaction's). Run `reduce` again, or use `run`."
        )
    if not _names_the_same_files(config, reduction):
        raise ConfigError(
            f"{events} was reduced from other files than this config names, such as "
            f"{reduction.inputs[0].file}. Run `reduce` again, or use `run`."
        )
    return config.model_copy(update={"detector": reduction.config.detector})  # with its modules


def _names_the_same_files(config: Config, reduction: Reduction) -> bool:
    """The inputs need not be in reach, for the analysis may run on another machine."""
    asked, made = (
        [(reaction.files, reaction.friends) for reaction in own.reactions]
        for own in (config.shareable(), reduction.config)
    )
    is_spelt_alike = asked == made
    if is_spelt_alike and config.folder == reduction.config.folder:
        return True
    try:
        inputs = find_inputs(config, {}, any(record.skipped for record in reduction.inputs))
    except NimrodError:
        return is_spelt_alike
    if reduction.format_version == 1:  # its digests were others
        names = [Path(str(item.location)).name for item in inputs]
        return names == [Path(record.file).name for record in reduction.inputs]
    found = [(item.digest, item.location.tree) for item in inputs]
    return len(found) == len(reduction.inputs) and all(
        digest == record.digest and record.file.endswith(tree)
        for (digest, tree), record in zip(found, reduction.inputs, strict=True)
    )


def current_results(folder: Path) -> Results:
    """The stored results, unless the events beside them are of another reduction."""
    from nimrod_ml.results.storage import load_results

    results = load_results(folder)
    try:
        reduction = read_reduction(folder)
    except InputError:  # results may be kept, and drawn, without their events
        return results
    if (reduction.key, reduction.inputs) != (results.provenance.events_key, results.inputs):
        raise InputError(
            f"{folder / 'results.json'} is stale: it is not from the events.root beside it. "
            "Run `nimrod-ml analyse`."
        )
    return results


def other_analysis_settings(config: Config, results: Results) -> list[str]:
    """The keys, beyond the reduction's, whose values would change the stored numbers."""
    left_out = {
        "folder",
        "branches",
        "units",
        "reactions",
        "source",
        "selection",
        "detector",
        "figures",
    }
    asked, made = (own.model_dump(exclude=left_out) for own in (config.shareable(), results.config))
    return [name for name in asked if asked[name] != made[name]]


def with_earlier_systematics(results: Results, folder: Path) -> Results:
    """With what `systematics` found for the same analysis of the same events, if it was run."""
    with suppress(InputError):
        earlier = current_results(folder)
        if not earlier.uncertainties.trees_reread:
            return results
        changed = other_analysis_settings(results.config, earlier)
        if not changed and earlier.provenance.version == results.provenance.version:
            return replace(results, uncertainties=earlier.uncertainties)
        warning = (
            "The analysis has changed since `nimrod-ml systematics` was run, so its variations "
            "are no longer in the systematic errors. Run it again."
        )
        return replace(results, warnings=[*results.warnings, warning])
    return results
