"""The job files for HTCondor. Each task is a node of the DAG, so one failure stops no other."""

from itertools import pairwise

from nimrod_ml.batch.steps import MEMORY_MB, Step
from nimrod_ml.engine.plan import Plan, Workspace
from nimrod_ml.errors import MISTAKE

SITE_FILE = "site.sub"
SITE_TEMPLATE = """\
# Your own HTCondor settings. Every job reads them last; nimrod-ml never rewrites this file.
# $(stage) is spectra, fit, reduce, merge or analyse.
#
# +JobFlavour = "workday"
# request_memory = 4000
# use_x509userproxy = true
# use_oauth_services = scitokens
"""
_RETRIES = 2
_LOGS = "../batch/logs"  # as seen from DIR/batch, and from DIR/work

_SHIPPED = """#!/bin/sh
# One task on a node with no shared disk. Usage: shipped.sh STAGE INDEX
set -eu
mkdir -p environment work/pieces
tar -xzf environment.tar.gz -C environment
PATH=$PWD/environment/bin:${PATH:-/usr/bin:/bin}
export PATH
# A packed environment still holds its old paths, that of the CA certificates among them.
[ ! -e environment/bin/conda-unpack ] || environment/bin/python environment/bin/conda-unpack
mv ./*.json work/
exec environment/bin/python -m nimrod_ml batch task . "$1" "$2"
"""


def _transfers(step: Step, plan: Plan, workspace: Workspace) -> dict[str, str]:
    """What HTCondor must carry to and from a node with no shared disk.

    The folder of pieces comes back whatever happens, with the result or with the error. Named
    files would put a failed job on hold, and with success_exit_code it would return no message.
    """
    inputs = [workspace.plan_path]
    if workspace.private_plan_path.exists():
        inputs.append(workspace.private_plan_path)
    if plan.tasks["spectra"] and step.name == "reduce":
        inputs.append(workspace.fits_path(plan))
    names = ["../batch/environment.tar.gz", *(path.name for path in inputs)]
    return {
        "executable": "shipped.sh",
        "arguments": f"{step.name} $(index)",
        "initialdir": "../work",
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "request_disk": "8GB",
        "transfer_input_files": ", ".join(names),
        "transfer_output_files": "work/pieces",
    }


def _submit_file(step: Step, plan: Plan, workspace: Workspace, shipped: bool) -> str:
    tag = f"{_LOGS}/{step.name}-$(index)" if step.tasks else f"{_LOGS}/{step.name}"
    settings = {
        "stage": step.name,
        "executable": "nimrod-ml.sh",
        "arguments": step.arguments or f"batch task .. {step.name} $(index)",
        "should_transfer_files": "NO",
        "request_cpus": "1",
        "request_memory": str(MEMORY_MB),
        "output": f"{tag}.out",
        "error": f"{tag}.err",
        "log": f"{_LOGS}/campaign.log",
        "max_retries": str(_RETRIES),
        "retry_until": str(MISTAKE),  # trying again cannot mend it
    }
    if shipped and step.tasks:
        settings |= _transfers(step, plan, workspace)
    elif shipped:
        settings["universe"] = "local"  # merges run on the submit host, where the pieces are
    lines = [f"{key} = {value}" for key, value in settings.items()]
    return "\n".join([*lines, f"include : {SITE_FILE}", "queue", ""])


def _dag(steps: list[Step], throttle: int | None) -> str:
    lines, nodes = [], []
    for step in steps:
        nodes.append([f"{step.name}-{index}" for index in step.tasks] or [step.name])
        lines += [f"JOB {node} {step.name}.sub" for node in nodes[-1]]
        lines += [f'VARS {step.name}-{index} index="{index}"' for index in step.tasks]
    lines += [f"PARENT {' '.join(a)} CHILD {' '.join(b)}" for a, b in pairwise(nodes)]
    if throttle:
        lines += ["CATEGORY ALL_NODES campaign", f"MAXJOBS campaign {throttle}"]
    return "\n".join([*lines, ""])


def condor_files(
    steps: list[Step], plan: Plan, workspace: Workspace, throttle: int | None
) -> dict[str, str]:
    """The text of each file, by its name."""
    shipped = (workspace.out / "batch" / "environment.tar.gz").exists()
    return {
        "campaign.dag": _dag(steps, throttle),
        **({"shipped.sh": _SHIPPED} if shipped else {}),
        **{f"{step.name}.sub": _submit_file(step, plan, workspace, shipped) for step in steps},
    }
