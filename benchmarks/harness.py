"""Time whole processes, and print each result beside its target."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import PROGRAM, SHARED, USER_ENVIRONMENT  # noqa: E402

__all__ = ["DATA", "PROGRAM", "SHARED", "Timing", "epiblock", "measure", "report"]

# Generated inputs are kept between runs.
DATA = Path(os.environ.get("EPIBLOCK_BENCH_DATA") or ROOT / "build" / "bench")
DATA.mkdir(parents=True, exist_ok=True)


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.wall:.1f} s and {self.megabytes:.0f} MB"


def measure(*command, repeats=1, env=None, stdin=os.devnull, stdout=os.devnull, code=0):
    """The fastest of several runs."""
    timings = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as usage, open(stdin) as i, open(stdout, "w") as o:
            started = time.perf_counter()
            # GNU time, since a child forked from here would start with this process's peak memory.
            result = subprocess.run(
                ["/usr/bin/time", "-o", usage.name, "-f", "%U %S %M", *map(str, command)],
                stdin=i,
                stdout=o,
                stderr=subprocess.PIPE,
                text=True,
                env=USER_ENVIRONMENT | (env or {}),
            )
            wall = time.perf_counter() - started
            if result.returncode != code:
                raise RuntimeError(f"{command} failed:\n{result.stderr}")
            user, system, kilobytes = map(float, usage.read().split()[-3:])
        timings.append(Timing(wall, user + system, kilobytes / 1024))
    return min(timings)


def epiblock(*arguments, threads=1, repeats=2, **options):
    """Time a command. With two or more repeats, the fastest had a warm compile cache."""
    return measure(PROGRAM, *arguments, "--threads", threads, repeats=repeats, **options)


def report(job, measured, target="", detail=""):
    """Print one row of a Markdown table."""
    print(f"| {job} | {measured} | {target} | {detail} |", flush=True)
