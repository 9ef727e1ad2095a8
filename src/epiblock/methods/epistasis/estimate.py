"""Estimate a job's time and memory from runs of its own code on samples from all over it."""

import math
import time
from typing import Any

import numpy as np

from epiblock.methods.epistasis.job import Job
from epiblock.output.columns import Batch, Text, join
from epiblock.runtime import resources

SPOTS = 6
LONGEST_SPAN = 1 << 21
# Spans grow until one takes this long, and four times the length saves little on each pair. Only
# then is the cost of starting a task, such as filling a panel, a true share.
SPAN_SECONDS, SMALL_SAVING = 0.05, 0.75
SAMPLE_SECONDS = 3.0


def estimate(job: Job[Any]) -> tuple[float, float]:
    """The seconds and the peak bytes of the whole job."""

    def render(batch: Batch) -> Text:
        return join(batch[name] for name in job.names)

    def sample(span: int, phase: float, spots: int) -> tuple[float, float, float, float]:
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
    return seconds, resources.INTERPRETER_BYTES + job.other_bytes() + held * job.variant_bytes
