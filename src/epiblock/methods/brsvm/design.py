"""The predictors of one training set, and the linear algebra that the solver needs of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels import products
from epiblock.kernels.planes import MISSING, Indices, Words
from epiblock.kernels.products import CHUNK, Floats
from epiblock.runtime.pool import ordered_map
from epiblock.study.fileset import Fileset
from epiblock.study.genotypes import read_packed

WORDS_PER_TASK = 1 << 20
COLLINEAR = 1e-9


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)


@dataclass(frozen=True)
class Genotypes:
    """A1 counts at two bits each. Vectors over samples have `length` places, the last unused."""

    planes: Words
    counts: NDArray[np.int32]  # (variants, 4): of 0, 1 and 2 alleles, and of missing calls.
    means: Floats
    fills: Floats  # The mean where a variant has missing calls, and otherwise NaN.
    samples: int

    @classmethod
    def read(cls, fileset: Fileset, samples: Indices, variants: Indices) -> Self:
        # The kernels take whole chunks, so a group of repeats pads the last.
        filler = np.full(-len(samples) % CHUNK // 64 * 64, samples[0])
        packed = read_packed(fileset, [samples, filler], variants, minor=False)
        counts = packed.margins[:, 0]
        means = (counts[:, 1] + 2 * counts[:, 2]) / np.maximum(1, len(samples) - counts[:, MISSING])
        fills = np.where(counts[:, MISSING] > 0, means, np.nan)
        return cls(packed.planes, counts, means, fills, len(samples))

    def filled_with(self, values: Floats | float) -> Self:
        """The same calls, with other values for the missing ones."""
        return replace(self, fills=np.where(np.isnan(self.fills), np.nan, values))

    @cached_property
    def has_missing(self) -> bool:
        return not np.isnan(self.fills).all()

    @cached_property
    def variances(self) -> Floats:
        """With the means in place of missing calls."""
        squares = self.counts[:, :MISSING] * (np.arange(MISSING) - self.means[:, None]) ** 2
        return np.asarray(squares.sum(axis=1) / self.samples)

    @property
    def length(self) -> int:
        return 64 * int(self.planes.shape[2])

    def padded(self, values: NDArray[Any]) -> Floats:
        """Extend the last axis, which runs over samples, with zeros."""
        out = np.zeros((*values.shape[:-1], self.length))
        out[..., : self.samples] = values
        return out

    def correlate(self, rows: Indices, vectors: Floats) -> Floats:
        """X'r for each row r of `vectors`, which are rounded to 30 bits."""
        return self._correlate(rows, *_digits(vectors))

    def sweep(self, vectors: Floats) -> Floats:
        """`correlate` with every variant, on all threads."""
        digits, rows = _digits(vectors), np.arange(len(self.planes))
        step = max(1, WORDS_PER_TASK // self.planes.shape[2])
        parts = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.hstack(list(ordered_map(lambda part: self._correlate(part, *digits), parts)))

    def _correlate(self, rows: Indices, digits: products.Digits, units: Floats) -> Floats:
        out = np.empty((len(units), len(rows)))
        products.correlate(self.planes, self.fills, rows, digits, units, out)
        return out

    def scores(self, rows: Indices, weights: Floats, offsets: Floats) -> Floats:
        """offsets + Xθ."""
        out = aligned((self.length,))
        out[:] = offsets
        products.add_scores(self.planes.view(np.uint8), self.fills, rows, weights, out)
        return out


def _digits(vectors: Floats) -> tuple[products.Digits, Floats]:
    digits = aligned((len(vectors), 2 * vectors.shape[1]), np.int16)
    units = np.maximum(np.abs(vectors).max(axis=1), 1e-200) / 2**29
    for vector, unit, out in zip(vectors, units, digits):
        products.split_digits(vector, unit, out)
    return digits, units


@dataclass(frozen=True)
class Design:
    genotypes: Genotypes
    block_starts: Indices  # Each block is a run of rows of `genotypes`; the total comes last.
    fixed: Floats  # (columns, length): the constant 1, then an orthonormal basis of the covariates.
    to_raw: Floats  # Turns coefficients of `fixed` into an intercept and the covariates' own.

    @classmethod
    def of(cls, genotypes: Genotypes, block_starts: Indices, covariates: Floats) -> Self:
        """`covariates` has a row for each sample. They may be collinear, and on any scale."""
        means, spreads = covariates.mean(axis=0), covariates.std(axis=0)
        spreads[np.ptp(covariates, axis=0) == 0] = np.inf
        standard = (covariates - means) / spreads
        _, lengths, axes = np.linalg.svd(standard / np.sqrt(len(standard)), full_matrices=False)
        rotation = axes[lengths > COLLINEAR].T / lengths[lengths > COLLINEAR]
        slopes = rotation / spreads[:, None]
        to_raw = np.block([[1, -means @ slopes], [np.zeros((len(slopes), 1)), slopes]])
        fixed = np.vstack([np.ones(len(standard)), (standard @ rotation).T])
        return cls(genotypes, block_starts, genotypes.padded(fixed), to_raw)

    def blocks_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self.block_starts, rows, side="right") - 1


def score_samples(
    fileset: Fileset, samples: Indices, variants: Indices, weights: Floats, means: Floats
) -> Floats:
    """Xθ for any samples of a fileset, with `means` for their missing calls."""
    genotypes = Genotypes.read(fileset, samples, variants).filled_with(means)
    scores = genotypes.scores(np.arange(len(variants)), weights, np.zeros(genotypes.length))
    return scores[: len(samples)]
