"""--dry-run: say what a job would cost, and print a Slurm script that runs it."""

import enum
import math
import os
import shlex
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from epiblock.cli.command import current_context, field_names, given
from epiblock.cli.hits import Hits
from epiblock.runtime import log, resources

if TYPE_CHECKING:
    from epiblock.output.shards import Shard

DryRun = Annotated[
    bool, Option("--dry-run", help="Only estimate time and memory, and print an sbatch script.")
]

TASK_SECONDS = 1800
MOST_TASKS = 1000  # Slurm's default limit on an array.
MERGE_FLAGS = field_names(Hits)
# The script's own lines say where to write, and its allocation sets threads and memory.
REPLACED_FLAGS = ("dry_run", "parallel", "out", "threads", "memory")

_STARTED = time.monotonic()


@dataclass(frozen=True)
class Estimate:
    """The whole job, on the present --threads, whatever --parallel says."""

    pairs: int
    setup_seconds: float  # What every shard repeats: starting, reading lists, filtering.
    work_seconds: float  # What shards divide among them.
    peak_bytes: float  # What the process is likely to reach.
    limit_bytes: float  # The --memory that it needs to run as estimated.


def seconds_so_far() -> float:
    return time.monotonic() - _STARTED


def print_plan(estimate: Estimate, whole: "Shard | None") -> None:
    """Print the estimate and the script on stdout, and leave every output file as it was.

    `whole` is the job as a single shard, which holds the hashes of its inputs.
    """
    from epiblock.output import files

    files.discard()
    parallel = current_context().params.get("parallel")
    wanted = min(MOST_TASKS, math.ceil(estimate.work_seconds / TASK_SECONDS))
    parts = parallel[1] if parallel else max(1, wanted)
    task_seconds = estimate.setup_seconds + estimate.work_seconds / parts
    megabytes = math.ceil(estimate.peak_bytes / resources.MEGABYTE)
    whole_seconds = estimate.setup_seconds + estimate.work_seconds
    facts = [
        f"Pairs: {estimate.pairs:,}",
        f"Time: {_duration(whole_seconds)} in one run on {log.count(resources.threads, 'thread')}",
        f"Memory: {megabytes:,} MB",
        f"As an array: {log.count(parts, 'task')} of {_duration(task_seconds)}",
    ]
    lines = ["#!/bin/bash", *(f"# {fact}" for fact in facts)]
    if piped := _piped_inputs():
        log.warn(f"no script, since a job cannot read the pipe of {piped[0]}. Give it a file.")
    else:
        lines += _script(parts, task_seconds, estimate.limit_bytes / resources.MEGABYTE, whole)
    if not sys.stdout.isatty():
        log.info("\n".join(facts))
    with files.open_output(None) as sink:
        sink.write(os.fsencode("\n".join(lines) + "\n"))


def _duration(seconds: float) -> str:
    spelt = f" ({timedelta(seconds=round(seconds))})" if 60 <= seconds < 1e12 else ""
    return f"{seconds:,.{int(seconds < 10)}f} s{spelt}"


def _script(parts: int, task_seconds: float, megabytes: float, whole: "Shard | None") -> list[str]:
    """No text of the user's goes in a comment or an #SBATCH line, where quoting does not hold."""
    context = current_context()
    out = str(context.params["out"] or "-")
    out = f"{context.info_name}.tsv" if out == "-" else out
    folder = shlex.quote(os.path.join(".", f"{out}.shards"))
    others = [name for name in context.params if name not in (*MERGE_FLAGS, *REPLACED_FLAGS)]
    task = shlex.join([*_program(), context.info_name, *_typed(others)])
    merge = shlex.join([*_program(), "merge", *_typed(MERGE_FLAGS), "--out", out])
    # Shards of another command or of earlier inputs, left in the folder, must not pass for ours.
    identity = ascii([task, whole and (whole.release, whole.inputs)])
    ending = f".of.{parts}.{zlib.crc32(identity.encode()):08x}.tsv"
    return [
        "#",
        "# Save this as job.sh and run `sbatch job.sh`. When all tasks have ended,",
        "# `bash job.sh merge` writes the result, or names the tasks to run again.",
        "#SBATCH --job-name=epiblock",
        f"#SBATCH --array=1-{parts}",
        f"#SBATCH --cpus-per-task={resources.threads}",
        f"#SBATCH --mem={math.ceil(megabytes * 1.2) + 200}M",
        f"#SBATCH --time={math.ceil(task_seconds * 3 / 60) + 10}",  # A node may be much slower.
        "set -eu",
        f"cd {shlex.quote(os.getcwd())}",
        f"shards={folder}",
        'if [ "${1:-}" = merge ]; then',
        f'  exec {merge} "$shards"/*{ending}',
        "fi",
        'k="${SLURM_ARRAY_TASK_ID:?submit this script with sbatch}"',
        'mkdir -p "$shards"',
        f'exec {task} --parallel "$k" {parts} --out "$shards/${{k}}{ending}"',
    ]


def _program() -> list[str]:
    """This very installation, since a job may start without the user's environment activated."""
    if Path(sys.argv[0]).name == "epiblock":
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-m", "epiblock"]


def _typed(names: Sequence[str]) -> list[str]:
    """Those of the named flags that the user gave, as arguments."""
    context, words = current_context(), []
    for option in context.command.params:
        if option.name in names and given(option.name):
            value = context.params[option.name]
            if option.is_flag:
                words.append(option.opts[0] if value else option.secondary_opts[0])
            else:
                words += [option.opts[0], _spell(value)]
    return words


def _spell(value: Any) -> str:
    return str(value.value if isinstance(value, enum.Enum) else value)


def _piped_inputs() -> list[str]:
    piped = []
    for name, value in current_context().params.items():
        path = Path(value[1:]) if isinstance(value, str) and value.startswith("@") else value
        is_input = isinstance(path, Path) and name not in (*MERGE_FLAGS, *REPLACED_FLAGS)
        if is_input and (str(path) in ("-", "/dev/stdin") or path.is_fifo()):
            piped += given(name)
    return piped
