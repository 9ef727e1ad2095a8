"""How many threads and how much memory this run may use."""

import os
import resource
import sys

from epiblock.runtime.allocation import MEGABYTE, default_memory, default_threads
from epiblock.runtime.errors import DataError

# Python, numpy, numba and the loaded kernels, before any data.
INTERPRETER_BYTES = 200 * MEGABYTE

threads = 1
memory_bytes = 1 << 62


def configure(requested_threads: int | None, requested_megabytes: int | None) -> None:
    """Set the limits. Call this before numpy is imported."""
    global threads, memory_bytes
    threads = requested_threads or default_threads()
    memory_bytes = (requested_megabytes or 0) * MEGABYTE or default_memory(threads)
    # All parallelism is in our own pool: a threaded BLAS would make sums depend on --threads.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = "1"


def spare_bytes() -> int:
    """The part of --memory that is left for data."""
    return max(0, memory_bytes - INTERPRETER_BYTES)


def peak_bytes() -> int:
    """The most that this process has held so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def require_memory(needed_bytes: float, job: str, remedy: str, so_far: bool = False) -> None:
    """Refuse a job whose data would not fit. With `so_far`, only a part of it has been counted."""
    if needed_bytes > spare_bytes():
        needed = int(needed_bytes + INTERPRETER_BYTES) // MEGABYTE
        amount = f"more than {needed:,}" if so_far else f"about {needed + 1:,}"
        raise DataError(
            f"{job} needs {amount} MB, and the limit is {memory_bytes // MEGABYTE:,} MB. "
            f"Raise --memory, or {remedy}."
        )
