"""The pairs of ranges in a run, in order, without listing them: there may be billions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.pair_lists import Claims
from epiblock.kernels.planes import Indices

# Pairs of ranges are worked on together, in bands of about this many pairs of variants.
BAND_PAIRS = 1 << 20
LAST_VARIANT = 1 << 62


def spans(starts: Indices, stops: Indices) -> Indices:
    """Each `arange(start, stop)`, end to end."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


class Cut(NamedTuple):
    """A point in the output: a pair of ranges, and in it the lowest first variant."""

    job: int
    variant: int = 0


class Band(NamedTuple):
    """Consecutive pairs of ranges. Only rows whose first variant is in `low`..`high` are wanted."""

    start: int
    stop: int
    low: int = 0
    high: int = LAST_VARIANT

    @property
    def cuts(self) -> tuple[Cut, Cut]:
        last = Cut(self.stop) if self.high == LAST_VARIANT else Cut(self.start, self.high)
        return Cut(self.start, self.low), last


@dataclass(frozen=True)
class Jobs:
    """Run k pairs the range `first[k]` with each from `starts[k]` up to `stops[k]`."""

    members: list[Indices]
    first: Indices
    starts: Indices
    stops: Indices
    listed: bool
    names: Sequence[str]  # Of the ranges, if they have any.

    @classmethod
    def of(
        cls, members: list[Indices], listed: list[tuple[int, int]] | None, names: Sequence[str] = ()
    ) -> "Jobs":
        """The listed pairs of ranges, or every two."""
        if listed is not None:
            first, second = np.array(listed, np.int64).reshape(-1, 2).T
            return cls(members, first, second, second + 1, True, names)
        names = [name for name, inside in zip(names, members) if inside.size]
        members = [inside for inside in members if inside.size]
        first = np.arange(len(members) - 1)
        return cls(members, first, first + 1, np.full_like(first, len(members)), False, names)

    @cached_property
    def offsets(self) -> Indices:
        return np.r_[0, np.cumsum(self.stops - self.starts)]

    @cached_property
    def sizes(self) -> Indices:
        return np.array([len(inside) for inside in self.members])

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def renumbered(self, variants: Indices) -> "Jobs":
        """Keep only these variants, and call each by its place among them."""
        members = np.concatenate(self.members)
        places = np.searchsorted(variants, members)
        kept = np.append(variants, -1)[places] == members
        ends = np.r_[0, np.cumsum(kept)][np.cumsum(self.sizes)]
        return replace(self, members=np.split(places[kept], ends[:-1]))

    def _runs(self, start: int, stop: int) -> tuple[Indices, Indices, Indices]:
        first, last = np.searchsorted(self.offsets, [start, stop - 1], "right") - 1
        runs = np.arange(first, last + 1 if start < stop else first)
        offsets, starts = self.offsets[runs], self.starts[runs]
        stops = np.minimum(self.stops[runs], starts + stop - offsets)
        return self.first[runs], starts + np.maximum(0, start - offsets), stops

    def ranges(self, start: int, stop: int) -> tuple[Indices, Indices]:
        """The two ranges of each of these jobs."""
        first, starts, stops = self._runs(start, stop)
        return np.repeat(first, stops - starts), spans(starts, stops)

    def used(self, start: Cut, stop: Cut) -> Indices:
        """The ranges that the output between two cuts needs."""
        first, starts, stops = self._runs(start.job, stop.job + (stop.variant > 0))
        size = len(self.members) + 1
        depth = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size))
        return np.union1d(first, np.flatnonzero(depth))

    def variants(self, start: Cut, stop: Cut) -> Indices:
        parts = [self.members[k] for k in self.used(start, stop)]
        return np.unique(np.concatenate([np.empty(0, np.int64), *parts]))

    def heaviest(
        self, start: Cut, stop: Cut, weights: Indices, count: int, least: float = 0
    ) -> list[int]:
        """Up to `count` jobs between two cuts, by the falling product of their ranges' weights."""
        first, starts, stops = self._runs(start.job, stop.job + (stop.variant > 0))
        offsets = start.job + np.cumsum(stops - starts) - (stops - starts)
        padded = np.append(weights, 0.0)
        widest = np.maximum.reduceat(padded, np.column_stack([starts, stops]).ravel())[::2]
        found = []
        for run in np.argsort(-padded[first] * widest, kind="stable")[:count]:
            products = padded[first[run]] * padded[starts[run] : stops[run]]
            best = np.argsort(-products, kind="stable")[:count]
            found += [(-products[k], int(offsets[run] + k)) for k in best if products[k] >= least]
        return [job for _, job in sorted(found)[:count]]

    def describe(self, job: int) -> str:
        (first,), (second,) = self.ranges(job, job + 1)
        if first == second:
            return f"within {self.names[first]}"
        return f"between {self.names[first]} and {self.names[second]}"

    def _locate(self, shares: NDArray[np.float64], power: int = 1) -> Iterator[tuple[int, float]]:
        """Where these shares of the work are done: the job, and the share of that job.

        A job's work is its number of pairs, to this power.
        """
        before, row_weights, done = self._work(power)
        for amount in shares * done[-1]:
            run = int(np.searchsorted(done, amount, "right")) - 1
            if run == len(self.first):
                yield len(self), 0.0
                continue
            place = before[self.starts[run]] + (amount - done[run]) / row_weights[run]
            second = min(int(np.searchsorted(before, place, "right")), self.stops[run]) - 1
            share = (place - before[second]) / (before[second + 1] - before[second])
            yield int(self.offsets[run] + second - self.starts[run]), float(share)

    def _work(self, power: int) -> tuple[NDArray[np.float64], ...]:
        weights = np.maximum(self.sizes, 0.1) ** power
        before = np.r_[0, np.cumsum(weights)]
        row_weights = weights[self.first] / np.where(self.first == self.starts, 2**power, 1)
        done = np.cumsum(row_weights * (before[self.stops] - before[self.starts]))
        return before, row_weights, np.r_[0, done]

    def part(self, part: int, parts: int, whole_jobs: bool) -> tuple[Cut, Cut]:
        """The cuts around one of `parts` equal shares. `whole_jobs` compare all pairs with all."""
        cuts = []
        for job, share in self._locate(np.array([part - 1, part]) / parts, 2 if whole_jobs else 1):
            if whole_jobs or share == 0:
                cuts.append(Cut(job + round(share)))
                continue
            (first,), (second,) = self.ranges(job, job + 1)
            rows = self.members[first]
            row = round(len(rows) * (1 - max(0, 1 - share) ** 0.5 if first == second else share))
            cuts.append(
                Cut(job + 1) if row >= len(rows) else Cut(job, int(rows[row]) if row else 0)
            )
        return cuts[0], cuts[1]

    def bands(self, start: Cut, stop: Cut, most_pairs: int = BAND_PAIRS) -> Iterator[Band]:
        most_pairs = min(most_pairs, BAND_PAIRS)
        if start >= stop:
            return
        if start.variant:
            high = stop.variant if stop.job == start.job else LAST_VARIANT
            yield Band(start.job, start.job + 1, start.variant, high)
        job = start.job + (start.variant > 0)
        while job < stop.job:
            first, second = self.ranges(job, min(stop.job, job + most_pairs // 4 + 1))
            pairs = np.cumsum(self.sizes[first] * self.sizes[second])
            count = max(1, int(np.searchsorted(pairs, most_pairs)))
            yield Band(job, job + count)
            job += count
        if stop.variant and job == stop.job:
            yield Band(job, job + 1, 0, stop.variant)

    def count_pairs(self, start: Cut, stop: Cut) -> int:
        """The pairs between two cuts, if the ranges did not overlap."""
        first, starts, stops = self._runs(start.job, stop.job)
        before, rows = np.r_[0, np.cumsum(self.sizes)], self.sizes[first]
        between = rows * (before[stops] - before[starts])
        whole = int(np.where(first == starts, rows * (rows - 1) // 2, between).sum())
        return whole - self._pairs_before(start) + self._pairs_before(stop)

    def _pairs_before(self, cut: Cut) -> int:
        if not cut.variant:
            return 0
        (first,), (second,) = self.ranges(cut.job, cut.job + 1)
        rows = int(np.searchsorted(self.members[first], cut.variant))
        return rows * len(self.members[second]) - (first == second) * rows * (rows + 1) // 2

    def claims(self, variants: int) -> Claims:
        members, count = np.concatenate(self.members), len(self.members)
        starts = np.r_[0, np.cumsum(np.bincount(members, minlength=variants))]
        ranges = np.repeat(np.arange(count), self.sizes)[np.argsort(members, kind="stable")]
        ordered = np.column_stack([self.first, self.starts])[: len(self) if self.listed else 0]
        keys, claims = np.unique((ordered * count + ordered[:, ::-1]).ravel(), return_index=True)
        return Claims(starts, ranges, self.offsets, count, keys, claims)
