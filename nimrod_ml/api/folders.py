"""The stages that work on an output folder, as the commands of the same names do."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nimrod_ml.api.consistency import matched_config, with_earlier_systematics
from nimrod_ml.config.loading import ConfigLike, load_config
from nimrod_ml.config.model import Config
from nimrod_ml.engine.event_file import open_events, read_reduction
from nimrod_ml.engine.merging import NothingSelectedError
from nimrod_ml.engine.plan import Plan, Workspace
from nimrod_ml.engine.planner import make_plan
from nimrod_ml.engine.scheduling import carry_out
from nimrod_ml.errors import ConfigError, FitError, InputError, NimrodError, TooFewEventsError
from nimrod_ml.io.arrays import arrays_by_reaction
from nimrod_ml.io.output_folder import ANALYSED, OutputFolder, writing_to
from nimrod_ml.source.record import Reduction

# The analysis and the figures are imported where they are used, so that `reduce` starts at once.
if TYPE_CHECKING:
    from nimrod_ml.publish.studio import Studio
    from nimrod_ml.results.check import Check
    from nimrod_ml.results.record import Results

Folder = str | os.PathLike[str]
_OF_THE_ANALYSIS = ("results.json", "results.root", "networks.npz", "estimates.tex", "report.html")


@contextmanager
def _planned(
    config: ConfigLike, out: Folder, skip_bad_files: bool, arrays: Any, outputs: Sequence[str] = ()
) -> Iterator[tuple[Plan, OutputFolder, Mapping[int, Any]]]:
    """A plan and its folder, once it is known that `outputs` may be written there."""
    settings, path = load_config(config), Path(out).absolute()
    handed = arrays_by_reaction(arrays, len(settings.reactions))
    plan = make_plan(settings, Workspace(path), handed, skip_bad_files)
    with writing_to(path) as folder:
        folder.claim(["events.root", *outputs])
        yield plan, folder, handed


def reduce(
    config: ConfigLike,
    out: Folder,
    *,
    threads: int | None = None,
    skip_bad_files: bool = False,
    arrays: Any = None,
    client: Any = None,
) -> Reduction:
    """Rebuild the source of every event, and write the selected ones to ``out/events.root``.

    Running again does only what is missing. TensorFlow is never imported.

    Parameters
    ----------
    config
        A TOML file, a dict of the same shape, or the result of `load_config`.
    out
        The output folder.
    threads
        By default the batch allocation, or else the usable cores.
    skip_bad_files
        Go on without the inputs that cannot be read, and list them in ``out/bad_files.txt``.
    arrays
        An awkward array to read in place of the files, or a list with one for each reaction.
    client
        A dask ``Client``, or a scheduler's address. Its workers must see the inputs and `out`.
    """
    with _planned(config, out, skip_bad_files, arrays) as planned:
        return carry_out(*planned, threads, client)


def check(
    config: ConfigLike,
    out: Folder,
    *,
    threads: int | None = None,
    skip_bad_files: bool = False,
    arrays: Any = None,
    client: Any = None,
) -> "Check":
    """Reduce, and write ``out/check.html``: the pictures that show whether the selection is sound.

    It works with any number of events. If the fit fails or nothing is selected, the page says so,
    and shows the events all the same. The parameters are those of `reduce`.
    """
    from nimrod_ml.publish.outputs import publish_check
    from nimrod_ml.publish.studio import open_studio

    with (
        _planned(config, out, skip_bad_files, arrays, ["check.html"]) as (plan, folder, handed),
        open_studio(threads) as studio,
    ):
        studio.wake()
        found = _checked(plan, folder, handed, threads, client)[0]
        publish_check(found, folder, studio)
    return found


def _checked(
    plan: Plan, folder: OutputFolder, arrays: Mapping[int, Any], threads: int | None, client: Any
) -> tuple["Check", NimrodError | None]:
    """The check, and the refusal if the reduction made one."""
    from nimrod_ml.engine.checking import check_inputs

    reduction: Reduction | None = None
    refusal: NimrodError | None = None
    try:
        reduction = carry_out(plan, folder, arrays, threads, client)
    except NothingSelectedError as error:
        reduction, refusal = error.reduction, error
    except (FitError, TooFewEventsError) as error:
        refusal = error
    found = check_inputs(plan, arrays, reduction, threads)
    if refusal:
        found = replace(found, refusal=str(refusal).partition(" The cut flow:")[0])
    return found, refusal


def run(
    config: ConfigLike,
    out: Folder,
    *,
    threads: int | None = None,
    skip_bad_files: bool = False,
    arrays: Any = None,
    client: Any = None,
) -> "Results":
    """The whole analysis: `reduce`, `check` and `analyse`. The parameters are those of `reduce`."""
    outputs = ["check.html", *_OF_THE_ANALYSIS]
    with _planned(config, out, skip_bad_files, arrays, outputs) as (plan, folder, handed):
        found, refusal = _checked(plan, folder, handed, threads, client)
        with _drawing_the_check(found, folder, threads) as studio:
            if refusal:
                raise refusal
            return _analysed(plan.config, folder, threads, studio, found.run_warnings)


@contextmanager
def _drawing_the_check(
    found: "Check", folder: OutputFolder, threads: int | None
) -> Iterator["Studio"]:
    """The page is drawn during the block, and written after it, also if that fails."""
    from nimrod_ml.publish.outputs import check_drawings, publish_check
    from nimrod_ml.publish.studio import open_studio

    with open_studio(threads) as studio:
        studio.order(check_drawings(found))
        try:
            yield studio
        except Exception as error:
            publish_check(found, folder, studio)
            if isinstance(error, FitError | TooFewEventsError):
                error.add_note(f"The events are drawn in {folder.path / 'check.html'}.")
            raise
        publish_check(found, folder, studio)


def finish_campaign(out: Folder) -> "Results":
    """The last job of a campaign: check and analyse the merged events, with the plan's config."""
    from nimrod_ml.engine.checking import check_inputs

    plan, reduction = Workspace(Path(out)).load(), read_reduction(Path(out))
    if reduction.key != plan.key:
        raise InputError(f"The events in {out} are stale. Run: nimrod-ml batch merge DIR")
    with writing_to(Path(out)) as folder:
        found = check_inputs(plan, {}, reduction, None)
        with _drawing_the_check(found, folder, None) as studio:
            return _analysed(plan.config, folder, None, studio, found.run_warnings)


def analyse(config: ConfigLike, out: Folder, *, threads: int | None = None) -> "Results":
    """Analyse ``out/events.root``, and write the results, networks and figures beside it.

    The parameters are those of `reduce`. The config must agree with the one that made the events.
    """
    from nimrod_ml.publish.studio import open_studio

    settings = load_config(config)
    read_reduction(Path(out))  # a mistyped folder is not made
    with writing_to(Path(out)) as folder, open_studio(threads) as studio:
        return _analysed(settings, folder, threads, studio, ())


def _analysed(
    config: Config,
    folder: OutputFolder,
    threads: int | None,
    studio: "Studio",
    warnings: Sequence[str],
) -> "Results":
    from nimrod_ml.analysis.derived import derived_blocks
    from nimrod_ml.analysis.sections import analyse_table
    from nimrod_ml.api.trained import save_networks
    from nimrod_ml.engine.models import models_to_compare
    from nimrod_ml.publish.outputs import draw_ahead, publish
    from nimrod_ml.publish.root_objects import write_root_results
    from nimrod_ml.results.storage import save_results
    from nimrod_ml.results.summary import summarised

    out, reduction = folder.path, read_reduction(folder.path)
    config = matched_config(config, reduction, out / "events.root")
    folder.claim(_OF_THE_ANALYSIS)
    with open_events(out) as events:
        models = models_to_compare(config)
        analysed = analyse_table(
            events,
            reduction,
            config,
            threads=threads,
            warnings=warnings,
            models=models,
            on_the_way=partial(draw_ahead, studio),
        )
        results = summarised(with_earlier_systematics(analysed.results, out))
        folder.set_aside([*ANALYSED, "networks.npz"])
        with folder.writing("results.root") as scratch:
            derived = derived_blocks(events, results, analysed.trained.autoencoder)
            write_root_results(scratch, results, analysed.measurement, derived)
    save_networks(folder, analysed.trained, config)
    save_results(results, folder)
    folder.look = {}
    folder.clear_outdated()
    try:
        publish(results, folder, studio)
    except ConfigError as error:
        error.add_note(f"The results are saved. Then run: nimrod-ml plot {out}")
        raise
    return results
