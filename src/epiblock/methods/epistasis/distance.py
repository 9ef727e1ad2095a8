"""Which variants are near each other. Position 0 is unknown, and near nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.output.lines import Lines
from epiblock.runtime import log
from epiblock.study.variants import Variants

# Closer than this, an interaction may be no more than the effect of a haplotype.
CLOSE_BP = 1_000_000


def are_near(variants: Variants, pairs: Indices, bp: int) -> NDArray[np.bool_]:
    """Whether each of (pairs, 2) is on one chromosome and less than `bp` apart."""
    first, second = pairs.T
    one, two = variants.bp[first], variants.bp[second]
    same = variants.contig[first] == variants.contig[second]
    return _are_near(same, one, two, bp)


def _are_near(
    same: NDArray[np.bool_], one: NDArray[Any], two: NDArray[Any], bp: int
) -> NDArray[np.bool_]:
    return np.asarray(same & (one > 0) & (two > 0) & (np.abs(one - two) < bp))


def near_spans(variants: Variants, among: Indices, bp: int) -> Indices:
    """For each of these ascending variants, the (start, stop) of the places of those near it."""
    spans = np.zeros((len(among), 2), np.int64)
    if bp:
        positions = variants.bp[among]
        starts = np.flatnonzero(np.diff(variants.contig[among], prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(among)]):
            start += np.searchsorted(positions[start:stop], 1)
            known = positions[start:stop]
            spans[start:stop] = start + np.searchsorted(known, known[:, None] + [1 - bp, bp])
    return spans


def count_close_rows(lines: Lines) -> int:
    """The printed rows that have a P, and whose variants are closer than `CLOSE_BP`."""
    one, two = lines.floats("BP1"), lines.floats("BP2")
    same = lines.text("CHR1").hashes() == lines.text("CHR2").hashes()
    return int((_are_near(same, one, two, CLOSE_BP) & ~np.isnan(lines.log_p())).sum())


def log_close_rows(count: int) -> None:
    if count:
        log.info(
            f"In {log.count(count, 'row')} the variants are under 1 Mb apart, where a "
            "haplotype's effect can pass for an interaction. See R2, and --gap."
        )
