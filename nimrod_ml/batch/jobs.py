"""Job files for what a plan still lacks.

Jobs start in DIR/batch and use relative paths. So the only outside text in any of these files is
the path of the Python interpreter, which is quoted once, in ``nimrod-ml.sh``.
"""

import shlex
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from nimrod_ml.core.files import write_file
from nimrod_ml.engine.plan import Plan, Workspace

_MEMORY_MB = 2000
_TRAINING_MEMORY_MB = 3000  # the process that trains the assignment runs beside the job's own
_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
_RETRIES = 2

_SUBMIT = """#!/bin/sh
# Submits whatever is not done yet. Usage: sh submit.sh slurm|condor [options of the scheduler]
set -eu
cd -- "$(dirname -- "$0")"
sh nimrod-ml.sh batch jobs ..
case "${1:-}" in
    slurm) shift; exec sh slurm.sh "$@" ;;
    condor) shift; exec condor_submit_dag -force "$@" campaign.dag ;;
    *) echo "Usage: sh submit.sh slurm|condor [options]" >&2; exit 2 ;;
esac
"""
_SHIPPED = """#!/bin/sh
# One task on a node with no shared disk. Usage: shipped.sh STAGE INDEX
set -eu
mkdir -p environment work/pieces
tar -xzf environment.tar.gz -C environment
mv ./*.json work/
environment/bin/python -m nimrod_ml batch task . "$1" "$2"
mv work/pieces/* .
"""
_SLURM_JOB = """#!/bin/sh
# Usage: slurm-job.sh ARGUMENTS, or in an array: slurm-job.sh STAGE FIRST_INDEX
set -eu
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    set -- batch task .. "$1" "$(($2 + SLURM_ARRAY_TASK_ID))"
fi
exec sh nimrod-ml.sh "$@"
"""


@dataclass(frozen=True)
class _Step:
    """One job with `arguments`, or one for each of a stage's `tasks`."""

    name: str
    arguments: str = ""
    tasks: tuple[int, ...] = ()
    memory: int = _MEMORY_MB


def _steps(plan: Plan, workspace: Workspace) -> list[_Step]:
    steps = []
    if plan.tasks["spectra"] and not workspace.fits_path(plan).exists():
        steps += [_Step("spectra", tasks=tuple(workspace.unfinished(plan, "spectra")))]
        memory = _TRAINING_MEMORY_MB if plan.config.source.is_learnt else _MEMORY_MB
        steps += [_Step("fit", "batch merge .. --fits", memory=memory)]
    steps += [_Step("reduce", tasks=tuple(workspace.unfinished(plan, "reduce")))]
    steps += [_Step("merge", "batch merge .."), _Step("analyse", "batch analyse ..")]
    return [step for step in steps if step.arguments or step.tasks]


def _slurm(steps: list[_Step]) -> str:
    lines = [
        "#!/bin/sh",
        "# Written by `nimrod-ml batch`; run it through submit.sh.",
        "set -eu",
        "after=",
    ]
    common = (
        "--parsable --cpus-per-task=1 --requeue --kill-on-invalid-dep=yes "
        "${after:+--dependency=afterok$after}"
    )
    for step in steps:
        jobs = [(f"--output=logs/{step.name}-%j.log", step.arguments)] if step.arguments else []
        for first in sorted({index - index % _ARRAY_SIZE for index in step.tasks}):
            own = ",".join(str(i - first) for i in step.tasks if first <= i < first + _ARRAY_SIZE)
            jobs.append(
                (f"--output=logs/{step.name}-%A-%a.log --array={own}", f"{step.name} {first}")
            )
        lines += ["", "started="]
        for options, arguments in jobs:
            lines += [
                f"job=$(sbatch {common} --mem={step.memory}M \\",
                f'    --job-name=nimrod-{step.name} {options} "$@" slurm-job.sh {arguments})',
                'started="$started:${job%%;*}"',
            ]
        lines += ["after=$started", f'echo "{step.name}: job ${{started#:}}"']
    return "\n".join(lines) + "\n"


def _transfers(step: _Step, plan: Plan, workspace: Workspace) -> dict[str, str]:
    """What HTCondor must carry to and from a node with no shared disk."""

    def from_jobs(path: Path) -> str:
        return f"../{path.relative_to(workspace.out)}"

    inputs = ["environment.tar.gz", from_jobs(workspace.plan_path)]
    if plan.tasks["spectra"] and step.name == "reduce":
        inputs.append(from_jobs(workspace.fits_path(plan)))
    outputs = ("$(key).arrays", "$(key).json")
    remaps = "; ".join(f"{name} = {from_jobs(workspace.pieces / name)}" for name in outputs)
    return {
        "executable": "shipped.sh",
        "arguments": f"{step.name} $(index)",
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_SUCCESS",
        "request_disk": "8GB",
        "transfer_input_files": ", ".join(inputs),
        "transfer_output_files": ", ".join(outputs),
        "transfer_output_remaps": f'"{remaps}"',
    }


def _condor(step: _Step, plan: Plan, workspace: Workspace, shipped: bool) -> str:
    tag = f"logs/{step.name}-$(index)" if step.tasks else f"logs/{step.name}"
    settings = {
        "executable": "nimrod-ml.sh",
        "arguments": step.arguments or f"batch task .. {step.name} $(index)",
        "should_transfer_files": "NO",
        "request_cpus": "1",
        "request_memory": str(step.memory),
        "output": f"{tag}.out",
        "error": f"{tag}.err",
        "log": "logs/campaign.log",
        "max_retries": str(_RETRIES),
        "retry_until": "2",  # the exit code of a fault that trying again cannot mend
    }
    if shipped and step.tasks:
        settings |= _transfers(step, plan, workspace)
    elif shipped:
        settings["universe"] = "local"  # merges run on the submit host, where the pieces are
    tasks = plan.tasks["spectra" if step.name == "spectra" else "reduce"]
    items = "".join(f"{index} {tasks[index].key}\n" for index in step.tasks)
    queue = f"queue index, key from (\n{items})" if items else "queue"
    return "".join(f"{key} = {value}\n" for key, value in settings.items()) + queue + "\n"


def write_jobs(plan: Plan, workspace: Workspace) -> None:
    """Write the Slurm and HTCondor files for the tasks that are not done."""
    folder, steps = workspace.out / "batch", _steps(plan, workspace)
    for needed in (folder / "logs", workspace.pieces):
        needed.mkdir(parents=True, exist_ok=True)
    shipped = (folder / "environment.tar.gz").exists()
    dag = [f"JOB {step.name} {step.name}.sub" for step in steps]
    dag += [f"PARENT {a.name} CHILD {b.name}" for a, b in pairwise(steps)]
    files = {
        "nimrod-ml.sh": f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m nimrod_ml "$@"\n',
        "submit.sh": _SUBMIT,
        "slurm.sh": _slurm(steps),
        "slurm-job.sh": _SLURM_JOB,
        "campaign.dag": "\n".join(dag) + "\n",
        **({"shipped.sh": _SHIPPED} if shipped else {}),
        **{f"{step.name}.sub": _condor(step, plan, workspace, shipped) for step in steps},
    }
    for name, text in files.items():
        write_file(folder / name, text)
        if name.endswith(".sh"):
            (folder / name).chmod(0o755)
