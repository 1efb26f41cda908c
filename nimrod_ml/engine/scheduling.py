"""The reduction on one machine or a dask cluster: both passes, then the merge."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from nimrod_ml.core.compiled import thread_pool
from nimrod_ml.core.progress import stage
from nimrod_ml.core.threads import thread_count
from nimrod_ml.engine.event_file import read_reduction
from nimrod_ml.engine.first_pass import load_calibrations, store_calibrations
from nimrod_ml.engine.merging import merge_events
from nimrod_ml.engine.pieces import is_whole, read_summary
from nimrod_ml.engine.plan import Plan, Stage, Task, Workspace
from nimrod_ml.engine.tasks import Worker
from nimrod_ml.errors import ConfigError, InputError, NimrodError, import_extra
from nimrod_ml.io.output_folder import OutputFolder
from nimrod_ml.source.record import Reduction

log = logging.getLogger(__name__)
type Submit = Callable[[Task], Any]  # starts a task, and returns a future
WORKER_WAIT = 10.0  # seconds
_TITLES = {"spectra": "Reading a sample for the fits", "reduce": "Reducing the trees"}


def carry_out(
    plan: Plan, folder: OutputFolder, handed: Mapping[int, Any], threads: int | None, client: Any
) -> Reduction:
    """Do whatever a plan still lacks, up to ``events.root``."""
    workspace = Workspace(folder.path)
    workspace.save(plan)
    with suppress(NimrodError):
        if _is_current(stored := read_reduction(workspace.out), plan):
            log.info("events.root is up to date.")
            return stored
    with threadpool_limits(1), _executor(plan, workspace, handed, threads, client) as submit:
        if not all(is_complete(plan, workspace, task) for task in plan.tasks["spectra"]):
            workspace.fits_path(plan).unlink(missing_ok=True)  # they may lack a skipped file
        for _ in _finish(plan, workspace, "spectra", submit):
            pass
        store_calibrations(plan, workspace, threads)
        with closing(_finish(plan, workspace, "reduce", submit)) as tasks:
            return merge_events(plan, folder, workspace, tasks)


def _is_current(stored: Reduction, plan: Plan) -> bool:
    files = [str(item.location) for item in plan.inputs]
    return (
        stored.key == plan.key
        and stored.config.reactions == plan.config.shareable().reactions
        and [record.file for record in stored.inputs] == files
        and not any(record.skipped for record in stored.inputs)
    )


def is_complete(plan: Plan, workspace: Workspace, task: Task) -> bool:
    """Whether a task's piece is there, sound, and has skipped no file that might now be read."""
    with suppress(InputError):
        if workspace.is_done(task):
            digest = load_calibrations(plan, workspace).digest if task.stage == "reduce" else ""
            parts = read_summary(workspace, task, digest).parts
            return not any(part.lost for part in parts) and is_whole(workspace, task, parts)
    return False


def _finish(plan: Plan, workspace: Workspace, name: Stage, submit: Submit) -> Generator[Task]:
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


def _run_task(worker: Worker, task: Task) -> None:
    worker.run(task)


@contextmanager
def _executor(
    plan: Plan, workspace: Workspace, arrays: Mapping[int, Any], threads: int | None, client: Any
) -> Iterator[Submit]:
    with ExitStack() as stack:
        if client is None:
            pool = stack.enter_context(thread_pool(thread_count(threads)))
            worker = Worker(plan, workspace, arrays)
            yield lambda task: pool.submit(worker.run, task)
            return
        if isinstance(client, str):
            distributed = import_extra("distributed", "dask", "A scheduler")
            client = stack.enter_context(distributed.Client(client, set_as_default=False))
        # As the result of a task, the worker is built once, and again if its node is lost. The
        # partial keeps dask from searching the plan for futures.
        remote = client.submit(partial(Worker, plan, workspace, arrays), pure=False)
        _require_workers(client)
        yield lambda task: client.submit(partial(_run_task, task=task), remote, pure=False)


def _require_workers(client: Any) -> None:
    """Workers that a cluster has asked for may stand in a queue for hours; others will not come."""
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT)
    except TimeoutError as error:
        if not getattr(client.cluster, "plan", None):
            raise ConfigError(
                f"The dask scheduler at {client.scheduler.address} has had no workers for "
                f"{WORKER_WAIT:g} s. Start some with `dask worker`, or scale the cluster up, and "
                "run again."
            ) from error
        log.warning("Waiting for the cluster's first worker.")
