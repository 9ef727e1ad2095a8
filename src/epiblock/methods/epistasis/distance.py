"""Which variants are near each other. Position 0 is unknown, and near nothing."""

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.study.variants import Variants

# Closer than this, an interaction may be no more than the effect of a haplotype.
CLOSE_BP = 1_000_000


def are_near(variants: Variants, pairs: Indices, bp: int) -> NDArray[np.bool_]:
    """Whether each of (pairs, 2) is on one chromosome and less than `bp` apart."""
    first, second = pairs.T
    one, two = variants.bp[first], variants.bp[second]
    same = variants.contig[first] == variants.contig[second]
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
