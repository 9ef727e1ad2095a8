"""Genotypes in memory, at two bits each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Counts, Indices, Words, pack
from epiblock.runtime.pool import ordered_map
from epiblock.study.fileset import Fileset

GENOTYPES_PER_READ = 1 << 22
COMMON_MAF = 0.05


@dataclass(frozen=True)
class Packed:
    """Row k holds the k-th variant asked for; `kernels/planes.py` gives the layout."""

    planes: Words
    margins: Counts
    group_words: Indices
    flipped: NDArray[np.bool_]  # Where the coded allele is A2.

    @classmethod
    def empty(cls, variants: int, group_sizes: Sequence[int]) -> "Packed":
        group_words = np.cumsum([0, *((size + 63) // 64 for size in group_sizes)])
        return cls(
            np.empty((variants, 2, group_words[-1]), np.uint64),
            np.empty((variants, len(group_sizes), 4), np.int32),
            group_words,
            np.empty(variants, np.bool_),
        )

    def fill(
        self,
        start: int,
        genotypes: NDArray[np.int8],
        group_sizes: Sequence[int],
        minor: bool = True,
    ) -> None:
        """Pack (variants, samples) A1 counts, their samples in group order, from row `start` on."""
        rows = slice(start, start + len(genotypes))
        outputs = self.planes[rows], self.margins[rows], self.flipped[rows]
        pack(np.ascontiguousarray(genotypes), np.array(group_sizes, np.int64), minor, *outputs)

    def take(self, rows: Indices) -> "Packed":
        return Packed(self.planes[rows], self.margins[rows], self.group_words, self.flipped[rows])

    def polymorphic(self) -> NDArray[np.bool_]:
        """Which variants show more than one genotype."""
        return is_polymorphic(self.margins.sum(axis=1))


def is_polymorphic(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray(np.count_nonzero(counts[:, :3], axis=1) > 1)


def minor_frequency(counts: NDArray[np.integer]) -> NDArray[np.float64]:
    """From (variants, 4) counts, with every sample taken as diploid."""
    copies = counts[:, 1] + 2 * np.minimum(counts[:, 0], counts[:, 2])
    return np.asarray(copies / np.maximum(1, 2 * counts[:, :3].sum(axis=1)))


def read_slices(variants: int, samples: int) -> Iterator[slice]:
    """Cut a list of variants into reads that stay in the CPU's cache."""
    step = max(1, GENOTYPES_PER_READ // max(1, samples))
    return (slice(start, start + step) for start in range(0, variants, step))


def read_packed(
    fileset: Fileset, groups: Sequence[Indices], variants: Indices, minor: bool = True
) -> Packed:
    """Read variants for groups of samples. Codes count the minor allele, or without `minor`, A1."""
    samples, sizes = np.concatenate(groups), [len(group) for group in groups]
    packed = Packed.empty(len(variants), sizes)

    def read(part: slice) -> None:
        packed.fill(part.start, fileset.read(samples, variants[part]), sizes, minor)

    for _ in ordered_map(read, read_slices(len(variants), len(samples))):
        pass
    return packed


def count_genotypes(fileset: Fileset, groups: Sequence[Indices], variants: Indices) -> Counts:
    """The (variants, groups, 4) counts of 0, 1 and 2 A1 alleles and of missing calls."""
    samples, sizes = np.concatenate(groups), [len(group) for group in groups]

    def count(part: slice) -> Counts:
        packed = Packed.empty(len(variants[part]), sizes)
        packed.fill(0, fileset.read(samples, variants[part]), sizes, minor=False)
        return packed.margins

    parts = ordered_map(count, read_slices(len(variants), len(samples)))
    return np.concatenate([np.empty((0, len(groups), 4), np.int32), *parts])
