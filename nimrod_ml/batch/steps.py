"""What a plan still lacks, as the steps that any scheduler must run in order."""

from dataclasses import dataclass

from nimrod_ml.engine.plan import Plan, Workspace

MEMORY_MB = 2000  # of every job


@dataclass(frozen=True)
class Step:
    """One job with `arguments`, or one for each of a stage's `tasks`."""

    name: str
    arguments: str = ""
    tasks: tuple[int, ...] = ()


def remaining_steps(plan: Plan, workspace: Workspace) -> list[Step]:
    """The steps that have work left. The merge and the analysis always do."""
    steps = []
    if plan.tasks["spectra"] and not workspace.fits_path(plan).exists():
        steps += [Step("spectra", tasks=tuple(workspace.unfinished(plan, "spectra")))]
        steps += [Step("fit", "batch merge .. --fits")]
    steps += [Step("reduce", tasks=tuple(workspace.unfinished(plan, "reduce")))]
    steps += [Step("merge", "batch merge .."), Step("analyse", "batch analyse ..")]
    return [step for step in steps if step.arguments or step.tasks]
