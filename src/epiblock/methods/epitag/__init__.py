"""Tag pairs: a few pairs of variants that stand for all, by normalised mutual information."""

from typing import NamedTuple

import numpy as np

from epiblock.kernels.cover import Flags, Weights
from epiblock.kernels.planes import Indices
from epiblock.methods.epitag.jobs import Cut, Jobs
from epiblock.methods.epitag.search import MapRows, Rules, Search, TagRows
from epiblock.study.genotypes import Packed

__all__ = ["PairTags", "Rules", "tag_pairs"]


class PairTags(NamedTuple):
    """Variants are rows of the `Packed`."""

    tags: Indices  # (tag pairs, 2), in the order that `epitag` prints.
    pairs: Indices  # (pairs, 2), sorted.
    tag_of: Indices  # For each pair, a row of `tags`; -1 if only forbidden pairs are near.
    nmi: Weights  # Of each pair with its tag.


def tag_pairs(
    packed: Packed,
    first: Indices,
    second: Indices,
    rules: Rules = Rules(),  # noqa: B008
    contig: Indices | None = None,
    forbidden: Flags | None = None,
) -> PairTags:
    """Tag the pairs between two lists of rows; with equal lists, the pairs within one.

    `packed` holds one group of samples. `contig` and `forbidden` have a value for each of its rows;
    by default all are on one chromosome, and all may be in tags.
    """
    rows, count = np.union1d(first, second), len(packed.planes)
    contig = np.zeros(count, np.int64) if contig is None else contig.astype(np.int64)
    forbidden = np.zeros(count, np.bool_) if forbidden is None else forbidden
    jobs = Jobs.of([np.unique(first), np.unique(second)], [(0, 1)]).renumbered(rows)
    search = Search(packed.take(rows), contig[rows], jobs, rules, forbidden[rows])
    found = list(search.run(Cut(0), Cut(1), with_map=True))
    tags = TagRows._make(map(np.concatenate, zip(*(band.tags for band in found))))
    mapped = MapRows._make(map(np.concatenate, zip(*(band.map or () for band in found))))
    keys, asked = tags.first * count + tags.second, mapped.tag_first * count + mapped.tag_second
    order = np.argsort(keys)
    places = np.where(asked < 0, -1, np.searchsorted(keys[order], asked))
    return PairTags(
        rows[np.column_stack([tags.first, tags.second])],
        rows[np.column_stack([mapped.first, mapped.second])],
        np.append(order, -1)[places],
        mapped.nmi,
    )
