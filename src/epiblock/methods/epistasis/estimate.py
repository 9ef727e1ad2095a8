"""Estimate a job's time and memory from runs of its own code on samples from all over it."""

import math
import time
import zlib
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from epiblock.methods.epistasis.job import Job
from epiblock.output.adjust import Adjuster
from epiblock.output.columns import Batch, Text, join
from epiblock.output.files import COMPRESSION_LEVEL
from epiblock.output.lines import Lines
from epiblock.runtime import resources

SPOTS = 6
LONGEST_SPAN = 1 << 21
# Spans grow until one takes this long, and four times the length saves little on each pair. Only
# then is the cost of starting a task, such as filling a panel, a true share.
SPAN_SECONDS, SMALL_SAVING = 0.05, 0.75
SAMPLE_SECONDS = 3.0
TIMED_ROWS = 500_000


def estimate(job: Job[Any], compressed: bool) -> tuple[float, float, float]:
    """The seconds of the whole job, its likely peak bytes, and the --memory that it should get."""
    row_counts: list[int] = []
    examples: deque[Text] = deque(maxlen=8)
    most_loaded = 0

    def render(batch: Batch) -> Text:
        lines = join(batch[name] for name in job.names)
        row_counts.append(len(lines))
        examples.append(lines)
        return lines

    def sample(span: int, phase: float, spots: int) -> tuple[float, float, float, float]:
        nonlocal most_loaded
        starts = sorted({int((k + phase) / spots * job.size) for k in range(spots)})
        stops = [min(start + span, limit) for start, limit in zip(starts, [*starts[1:], job.size])]
        items = [item for start, stop in zip(starts, stops) for item in job.items(start, stop)]
        reading = read = working = done = 0.0
        for variants, held in job.passes(items):
            began = time.monotonic()
            loaded = job.load(variants)
            loaded_at = time.monotonic()
            done += sum(piece.done for piece in job.work(loaded, held, render))
            reading, read = reading + loaded_at - began, read + len(variants)
            working += time.monotonic() - loaded_at
            most_loaded = max(most_loaded, len(variants))
            del loaded
        return reading, read, working, done

    span, cost, spots = 2048, math.inf, max(SPOTS, 2 * resources.threads)
    sample(span, 0.0, SPOTS)  # Loading or compiling the kernels is no part of the rate.
    while span < min(LONGEST_SPAN, job.size):
        _, _, working, done = sample(span, 0.4, 1)
        earlier_cost, cost = cost, working / max(done, 1)
        if working > SPAN_SECONDS and cost > SMALL_SAVING * earlier_cost:
            break
        span *= 4
    row_counts.clear()
    totals, deadline = np.zeros(4), time.monotonic() + SAMPLE_SECONDS
    for turn in range(min(40, job.size // (spots * span) + 1)):
        totals += sample(span, turn * 0.618 % 1, spots)
        if time.monotonic() > deadline and totals[3]:
            break
    reading, read, working, done = totals.tolist()

    variants = len(job.study.selected)
    held = min(variants, job.room())
    # A pass that holds some of the variants covers about a square of half as many.
    reads = variants if held == variants else max(variants, job.pairs / (held / 2) ** 2 * held)
    seconds = working / max(done, 1) * job.size + reading / max(read, 1) * reads
    rows = sum(row_counts) / max(done, 1) * job.size
    if rows > TIMED_ROWS and (job.adjusts or compressed):
        seconds += rows * _seconds_to_write_a_row(job, list(examples), compressed)
    limit = resources.INTERPRETER_BYTES + job.other_bytes() + held * job.variant_bytes
    peak = resources.peak_bytes() + max(0, held - most_loaded) * job.variant_bytes
    return seconds, min(peak, limit), limit


def _seconds_to_write_a_row(job: Job[Any], examples: list[Text], compressed: bool) -> float:
    """Sorting and compressing can cost more than the test that made the row."""
    rows = sum(map(len, examples))
    repeats = min(TIMED_ROWS // max(1, rows) + 1, 100)
    blocks: Iterable[Text] = examples * repeats
    began = time.monotonic()
    if job.adjusts:
        adjuster = Adjuster(None)
        for lines in blocks:
            adjuster.add(Lines(job.names, lines))
        blocks = adjuster.adjusted(job.pairs)
    for lines in blocks:
        if compressed:
            zlib.compress(lines.buffer.data, COMPRESSION_LEVEL)
    return (time.monotonic() - began) / max(1, rows * repeats)
