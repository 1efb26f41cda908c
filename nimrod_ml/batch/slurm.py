"""The job files for Slurm."""

import re
import subprocess
from contextlib import suppress
from itertools import groupby

from nimrod_ml.batch.steps import MEMORY_MB, Step

DEFAULT_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001

_JOB = """#!/bin/sh
# Usage: slurm-job.sh ARGUMENTS, or in an array: slurm-job.sh STAGE FIRST_INDEX
set -eu
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    set -- batch task .. "$1" "$(($2 + SLURM_ARRAY_TASK_ID))"
fi
exec sh nimrod-ml.sh "$@"
"""
_START = """#!/bin/sh
# Written by `nimrod-ml batch`; run it through submit.sh.
set -eu
# sbatch refuses two ways of asking for memory, so ours gives way to the user's.
ask_memory=yes
[ -z "${SBATCH_MEM_PER_NODE:-}${SBATCH_MEM_PER_CPU:-}${SBATCH_MEM_PER_GPU:-}" ] || ask_memory=
for option; do
    case $option in --mem | --mem=* | --mem-per-*) ask_memory= ;; esac
done
after="""
_OPTIONS = "--parsable --cpus-per-task=1 --requeue --kill-on-invalid-dep=yes"


def largest_array() -> int:
    """How many tasks this cluster allows in one array."""
    with suppress(OSError, subprocess.SubprocessError):
        call = ["scontrol", "show", "config"]
        text = subprocess.run(call, capture_output=True, text=True, check=True, timeout=60).stdout
        limits = re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)([1-9]\d*)", text)
        return min(map(int, limits), default=DEFAULT_ARRAY_SIZE)
    return DEFAULT_ARRAY_SIZE


def _ranges(indices: list[int]) -> str:
    """0, 1, 2 and 5 as ``0-2,5``."""
    runs = [
        [own for _, own in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _jobs(step: Step, throttle: int | None, array_size: int) -> list[tuple[str, str]]:
    """The options and arguments of each call of sbatch."""
    if step.arguments:
        return [(f"--output=logs/{step.name}-%j.log", step.arguments)]
    jobs = []
    for first, own in groupby(step.tasks, lambda index: index - index % array_size):
        array = _ranges([index - first for index in own]) + (f"%{throttle}" if throttle else "")
        jobs.append(
            (f"--output=logs/{step.name}-%A-%a.log --array={array}", f"{step.name} {first}")
        )
    return jobs


def slurm_files(steps: list[Step], throttle: int | None, array_size: int) -> dict[str, str]:
    """The text of each file, by its name."""
    lines = [_START]
    for step in steps:
        lines += ["", "started="]
        for number, (options, arguments) in enumerate(_jobs(step, throttle, array_size)):
            dependency = "${after:+--dependency=afterok$after}"
            if throttle and number:  # Slurm throttles each array by itself, so they take turns
                dependency = "--dependency=${after:+afterok$after,}afterany:${job%%;*}"
            lines += [
                f"job=$(sbatch {_OPTIONS} \\",
                f"    {dependency} ${{ask_memory:+--mem={MEMORY_MB}M}} \\",
                f'    --job-name=nimrod-{step.name} {options} "$@" slurm-job.sh {arguments})',
                'started="$started:${job%%;*}"',
            ]
        lines += ["after=$started", f'echo "{step.name}: job ${{started#:}}"']
    return {"slurm.sh": "\n".join(lines) + "\n", "slurm-job.sh": _JOB}
