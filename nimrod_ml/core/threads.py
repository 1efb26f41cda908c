"""Using the cores that a job was given, and no more."""

import os

# Slurm, HTCondor, Grid Engine, PBS and LSF, in that order.
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def thread_count(wanted: int | None = None) -> int:
    """`wanted`, or else the batch allocation, or else the usable cores."""
    if wanted:
        return wanted
    allocated = [os.environ.get(name, "") for name in _ALLOCATIONS]
    # Slurm sets no per-task count unless asked for one, and then grants whole cores of the node.
    for text in (*allocated, os.environ.get("SLURM_CPUS_ON_NODE", "")):
        if text.isdigit() and int(text) > 0:
            return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
