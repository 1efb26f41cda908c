"""The reduction on one machine or a dask cluster: both passes, then the merge."""

import logging
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from nimrod_ml.config.loading import ConfigLike, load_config
from nimrod_ml.core.files import without_secrets
from nimrod_ml.core.progress import stage
from nimrod_ml.core.threads import thread_count
from nimrod_ml.errors import ConfigError, InputError, NimrodError, import_extra
from nimrod_ml.pipeline.event_file import read_reduction
from nimrod_ml.pipeline.merging import merge_events
from nimrod_ml.pipeline.pieces import read_summary
from nimrod_ml.pipeline.plan import Plan, Stage, Task, Workspace
from nimrod_ml.pipeline.planning import make_plan
from nimrod_ml.pipeline.source_fits import fit_spectra, load_fits
from nimrod_ml.pipeline.tasks import Worker
from nimrod_ml.results.reduction import Reduction

log = logging.getLogger(__name__)
Submit = Callable[[Task], Any]  # starts a task, and returns a future
_TITLES = {"spectra": "Filling the source spectra", "reduce": "Reducing the trees"}


def reduce(
    config: ConfigLike,
    out: str | os.PathLike[str],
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
    settings, workspace = load_config(config), Workspace(Path(out).absolute())
    handed = _by_reaction(arrays, len(settings.reactions))
    plan = make_plan(settings, workspace, handed, skip_bad_files)
    workspace.save(plan)
    with suppress(NimrodError):
        stored = read_reduction(workspace.out)
        complete = not any(record.skipped for record in stored.inputs)
        files = [record.file for record in stored.inputs]
        same = stored.config.reactions == settings.shareable().reactions and stored.key == plan.key
        if (
            same
            and complete
            and files == [without_secrets(str(item.location)) for item in plan.inputs]
        ):
            log.info("events.root is up to date.")
            return stored
    with threadpool_limits(1), _executor(plan, workspace, handed, threads, client) as submit:
        if not all(is_complete(plan, workspace, task) for task in plan.tasks["spectra"]):
            workspace.fits_path(plan).unlink(missing_ok=True)  # they may lack a skipped file
        for _ in _finish(plan, workspace, "spectra", submit):
            pass
        fit_spectra(plan, workspace)
        with closing(_finish(plan, workspace, "reduce", submit)) as tasks:
            return merge_events(plan, workspace, tasks)


def _by_reaction(arrays: Any, reactions: int) -> dict[int, Any]:
    if arrays is None:
        return {}
    listed = arrays if isinstance(arrays, Sequence) else [arrays]
    if len(listed) != reactions:
        raise ConfigError(f"Got {len(listed)} arrays for {reactions} reactions; give one each.")
    import awkward as ak

    return {index: ak.Array(array) for index, array in enumerate(listed) if array is not None}


def is_complete(plan: Plan, workspace: Workspace, task: Task) -> bool:
    """Whether a task's piece is there, sound, and has skipped no file that might now be read."""
    with suppress(InputError):
        if workspace.is_done(task):
            digest = load_fits(plan, workspace).digest if task.stage == "reduce" else ""
            parts = read_summary(workspace, task, digest).parts
            size = sum(block.size for part in parts for block in part.blocks)
            whole = workspace.data_path(task).stat().st_size == size
            return whole and not any(part.lost for part in parts)
    return False


def _finish(
    plan: Plan, workspace: Workspace, name: Stage, submit: Submit
) -> Generator[Task, None, None]:
    """Run what is missing, and yield every task of the stage in order once it is done."""
    tasks = plan.tasks[name]
    futures = {task: submit(task) for task in tasks if not is_complete(plan, workspace, task)}
    advance = stage(_TITLES[name], len(futures)) if futures else None
    try:
        for task in tasks:
            if advance and task in futures:
                futures[task].result()
                advance()
            yield task
    finally:
        for future in futures.values():
            future.cancel()


def _run_remotely(plan: Plan, out: Path, arrays: Mapping[int, Any], task: Task) -> None:
    Worker(plan, Workspace(out), arrays).run(task)


@contextmanager
def _executor(
    plan: Plan, workspace: Workspace, arrays: Mapping[int, Any], threads: int | None, client: Any
) -> Iterator[Submit]:
    with ExitStack() as stack:
        if client is None:
            pool = stack.enter_context(ThreadPoolExecutor(thread_count(threads)))
            worker = Worker(plan, workspace, arrays)
            yield lambda task: pool.submit(worker.run, task)
            return
        if isinstance(client, str):
            distributed = import_extra("distributed", "dask", "A scheduler")
            client = stack.enter_context(distributed.Client(client, set_as_default=False))
        # As the result of a task, the plan travels once and is remade if its worker is lost.
        shared = client.submit(
            partial(partial, _run_remotely, plan, workspace.out, arrays), pure=False
        )
        yield lambda task: client.submit(partial(_call, task=task), shared, pure=False)


def _call(function: Callable[[Task], None], task: Task) -> None:
    function(task)
