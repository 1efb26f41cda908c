"""Per-event loops, compiled by numba and cached wherever the node allows."""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import numba
from numba.extending import register_jitable


def compiled[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a loop that releases the GIL, so that tasks can run in threads."""
    compile_cached = numba.njit(cache=True, nogil=True, error_model="numpy")
    try:
        return cast(Function, compile_cached(function))
    except RuntimeError:  # a read-only install and no HOME: cache once per node instead
        original, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _private_scratch()
        try:
            return cast(Function, compile_cached(function))
        finally:
            numba.config.CACHE_DIR = original


def inlined[Function: Callable[..., object]](function: Function) -> Function:
    """Let compiled loops call a function that also works on numpy arrays."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))


def _private_scratch() -> str:
    folder = Path(tempfile.gettempdir()) / f"nimrod-ml-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # The cache holds machine code, so one that others can write must not be loaded.
    private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return str(folder) if private else tempfile.mkdtemp(prefix="nimrod-ml-")


@compiled
def _nothing() -> None:
    pass


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Threads that may call compiled loops."""
    # numba registers its types at the first call, and a thread that looks one up then would fail.
    _nothing()
    return ThreadPoolExecutor(threads)
