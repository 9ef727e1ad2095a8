"""Digests of a job's rows, for --summary and --plot.

They work from the rows as printed, so that a merge gives just what a single run does.
"""

import math
from collections.abc import Iterator

import numpy as np

from epiblock.kernels.normal_equations import Floats
from epiblock.output.columns import Batch, Column, LogP, Text, join
from epiblock.output.lines import Lines

MOST_MAPPED = 5000
BINS_PER_DECADE, DECADES = 500, 400


def _concatenated(parts: list[Text]) -> Text:
    offsets = np.cumsum([0, *(part.buffer.size for part in parts)])
    return Text(
        np.concatenate([part.buffer for part in parts]),
        np.concatenate([part.starts + offset for part, offset in zip(parts, offsets)]),
        np.concatenate([part.ends + offset for part, offset in zip(parts, offsets)]),
    )


class Summary:
    """For each variant of a reported pair: in how many it is, and its partner in the best."""

    NAMES = ("CHR", "BP", "SNP", "HITS", "BEST_CHR", "BEST_BP", "BEST_SNP", "BEST_P")

    def __init__(self) -> None:
        # Entries in the order of the rows: "CHR BP SNP" of the variant and its partner, hits, P.
        self._parts: list[tuple[Text, Text, Floats, Floats]] = []
        self._waiting = self._settled = 0

    def add(self, lines: Lines) -> None:
        log_p = lines.log_p()
        tested = np.flatnonzero(~np.isnan(log_p))
        sides = [
            Text(lines.rows.buffer, lines.text(f"CHR{k}").starts, lines.text(f"SNP{k}").ends)
            for k in "12"
        ]
        own, partner = (
            Text(
                lines.rows.buffer,
                np.column_stack([a.starts[tested], b.starts[tested]]).ravel(),
                np.column_stack([a.ends[tested], b.ends[tested]]).ravel(),
            )
            for a, b in (sides, sides[::-1])
        )
        self._parts.append(_best(own, partner, np.ones(len(own)), np.repeat(log_p[tested], 2)))
        self._waiting += len(self._parts[-1][0])
        if self._waiting > max(self._settled, 50_000):
            self._settle()

    def _settle(self) -> None:
        own, partner, hits, log_p = map(list, zip(*self._parts))
        texts = _concatenated(own), _concatenated(partner)
        self._parts = [_best(*texts, np.concatenate(hits), np.concatenate(log_p))]
        self._settled, self._waiting = len(self._parts[0][0]), 0

    def batches(self) -> Iterator[Batch]:
        """Best P first; on a tie, the variant that was reported first."""
        if not self._parts:
            return
        self._settle()
        own, partner, hits, log_p = self._parts[0]
        order = np.argsort(log_p, kind="stable")
        batch: dict[str, Column] = {
            "HITS": hits[order].astype(np.int64),
            "BEST_P": LogP(log_p[order]),
        }
        for prefix, text in (("", own), ("BEST_", partner)):
            fields = Lines(self.NAMES[:3], text.take(order))
            batch |= {prefix + name: fields.text(name) for name in self.NAMES[:3]}
        yield batch


def _best(
    own: Text, partner: Text, hits: Floats, log_p: Floats
) -> tuple[Text, Text, Floats, Floats]:
    """Leave one entry for each variant, in the order in which they first came."""
    first = own.index_in(own)
    least = np.full(len(own), np.inf)
    np.minimum.at(least, first, log_p)
    best = np.full(len(own), len(own))
    winners = np.flatnonzero(log_p == least[first])
    np.minimum.at(best, first[winners], winners)
    kept = np.flatnonzero(best < len(own))
    totals = np.bincount(first, hits, len(own))[kept].astype(np.float64)
    return join([own.take(kept)]), join([partner.take(best[kept])]), totals, least[kept]


class Overview:
    """A fine histogram of every P, and the rows with the smallest."""

    def __init__(self) -> None:
        self.histogram = np.zeros(BINS_PER_DECADE * DECADES, np.int64)  # Of -log10 P.
        self.top: Lines | None = None
        self._worst = np.inf

    def add(self, lines: Lines) -> None:
        log_p = lines.log_p()
        heights = -log_p[~np.isnan(log_p)] / math.log(10) * BINS_PER_DECADE
        np.add.at(self.histogram, np.minimum(heights, self.histogram.size - 1).astype(int), 1)
        rows = join([lines.rows.take(log_p < self._worst)])
        if len(rows):
            both = Lines(lines.names, _concatenated([self.top.rows, rows]) if self.top else rows)
            order = np.argsort(both.log_p(), kind="stable")[:MOST_MAPPED]
            self.top = Lines(lines.names, join([both.rows.take(order)]))
            if len(order) == MOST_MAPPED:
                self._worst = self.top.log_p()[-1]
