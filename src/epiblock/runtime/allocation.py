"""What Slurm, control groups and ulimit allow this process."""

import math
import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEGABYTE = 1 << 20
SHARED_NODE_THREADS = 4
# The rest of a hard limit is left for the shell, a pipeline's other end and our own errors.
USABLE_SHARE = 0.9
# Address space that libraries and each thread's stack and heap reserve but never touch.
RESERVED_BYTES, RESERVED_BYTES_PER_THREAD = 400 * MEGABYTE, 72 * MEGABYTE
ROOT = Path("/")


def default_threads() -> int:
    """The Slurm allocation, or at most 4 on a shared node; never more than may run at once."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(_slurm_cpus() or SHARED_NODE_THREADS, usable or 1, *_cgroup_cpus())


def default_memory(threads: int) -> int:
    """Most of the tightest limit. Without a Slurm allocation, at most half the machine."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    slurm = _slurm_memory()
    limits = [min(slurm, machine) * USABLE_SHARE if slurm else machine / 2]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [numbers[0] * USABLE_SHARE for numbers in _cgroup_values("memory", name)]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - RESERVED_BYTES - RESERVED_BYTES_PER_THREAD * threads)
    return max(0, int(min(limits)))


def _slurm(name: str) -> int:
    """The number that a variable starts with, as in `2(x3)`; 0 if there is none."""
    digits = re.match(r"\d+", os.environ.get(f"SLURM_{name}", ""))
    return int(digits[0]) if digits else 0


def _tasks_on_node() -> int:
    """The copies of this process that srun started here. A batch script is only one."""
    return _slurm("STEP_TASKS_PER_NODE") or 1


def _slurm_cpus() -> int:
    # CPUS_PER_TASK is set only by -c.
    return _slurm("CPUS_PER_TASK") or math.ceil(_slurm("CPUS_ON_NODE") / _tasks_on_node())


def _slurm_memory() -> int:
    per_node = _slurm("MEM_PER_NODE") // _tasks_on_node()
    return (per_node or _slurm("MEM_PER_CPU") * max(1, _slurm_cpus())) * MEGABYTE


def _cgroup_cpus() -> Iterator[int]:
    quotas = [numbers for numbers in _cgroup_values("cpu", "cpu.max") if len(numbers) == 2]
    for folder in _cgroup_folders("cpu"):
        if quota := _read_numbers(folder / "cpu.cfs_quota_us"):
            quotas += [[*quota, period] for period in _read_numbers(folder / "cpu.cfs_period_us")]
    return (math.ceil(quota / period) for quota, period in quotas)


def _cgroup_values(controller: str, name: str) -> Iterator[list[int]]:
    return filter(None, (_read_numbers(folder / name) for folder in _cgroup_folders(controller)))


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's group and all above it, since any may hold the limit. Versions 1 and 2."""
    with suppress(OSError, ValueError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (ROOT / "sys/fs/cgroup" / controllers / up for up in (own, *own.parents))


def _read_numbers(path: Path) -> list[int]:
    """The positive numbers of a file. No limit is written `max` or -1."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit() and int(word)]
    except OSError:
        return []
