"""How far a campaign has come. This reads only file names, so it is quick at any size."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from nimrod_ml.engine.plan import Stage, Workspace


@dataclass(frozen=True)
class StageStatus:
    done: int
    failed: dict[int, str]
    """The error of each task that stopped on one."""
    missing: list[int]
    """Tasks that are waiting, are running, or were killed."""


@dataclass(frozen=True)
class Status:
    stages: dict[Stage, StageStatus]
    merged: bool
    resubmit: dict[str, str]
    """The command that submits whatever is left, for each scheduler."""


def status(out: str | os.PathLike[str]) -> Status:
    """Which tasks are done, failed and missing."""
    workspace = Workspace(Path(out).absolute())
    plan, stages = workspace.load(), {}
    for stage, tasks in plan.tasks.items():
        notes = {i: workspace.failure_path(tasks[i]) for i in workspace.unfinished(plan, stage)}
        failed = {i: note.read_text() for i, note in notes.items() if note.exists()}
        stages[stage] = StageStatus(
            len(tasks) - len(notes), failed, [i for i in notes if i not in failed]
        )
    script = str(workspace.out / "batch" / "submit.sh")
    resubmit = {name: shlex.join(["sh", script, name]) for name in ("slurm", "condor")}
    merged = workspace.merged_path(plan).exists() and (workspace.out / "events.root").exists()
    return Status(stages, merged, resubmit)
