"""Distributions of haplotypes under linear constraints, and the NMI that they allow.

A distribution over k SNPs is an array of shape (2,) * k, with index 1 for the minor allele.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TOLERANCE = 1e-10


def nmi(joint: Floats) -> Floats:
    """The NMI between the rows and the columns of (..., m, m) probabilities or counts."""
    joint = joint / joint.sum(axis=(-1, -2), keepdims=True)
    rows, columns = _entropy(joint.sum(axis=-1)), _entropy(joint.sum(axis=-2))
    both = _entropy(joint.reshape(*joint.shape[:-2], -1))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray((rows + columns - both) / np.sqrt(rows * columns))


def _entropy(shares: Floats) -> Floats:
    return np.asarray(-(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1))


def genotype_table(diplotypes: NDArray[Any], minor: NDArray[np.int64]) -> Floats:
    """The (9, 9) genotypes of two pairs, from the weight of each two haplotypes.

    `minor` holds the four SNPs' rows of `alleles`.
    """
    codes = np.array([27, 9, 3, 1]) @ minor
    table = np.bincount(np.add.outer(codes, codes).ravel(), diplotypes.ravel(), 81)
    return np.asarray(table.reshape(9, 9), np.float64)


def alleles(snps: int) -> NDArray[np.int64]:
    """(snps, 2 ** snps): each SNP's allele in each cell of a flattened distribution."""
    return np.indices((2,) * snps).reshape(snps, -1)


def both_minor(first_maf: float, second_maf: float, r: float) -> float:
    return first_maf * second_maf + r * _spread(first_maf, second_maf)


def correlation(first_maf: float, second_maf: float, both: float) -> float:
    spread = _spread(first_maf, second_maf)
    return (both - first_maf * second_maf) / spread if spread else math.nan


def _spread(first_maf: float, second_maf: float) -> float:
    return math.sqrt(first_maf * (1 - first_maf) * second_maf * (1 - second_maf))


@dataclass(frozen=True, eq=False)
class Polytope:
    """The non-negative q with `rows @ q = values`. The rows must fix the sum of q at 1."""

    rows: Floats
    values: Floats

    @classmethod
    def with_margins(cls, snps: int, margins: Sequence[tuple[Sequence[int], Floats]]) -> "Polytope":
        """Each margin gives some of the SNPs, as axes, their joint distribution."""
        rows = []
        for axes, margin in margins:
            cells = np.ravel_multi_index(tuple(alleles(snps)[list(axes)]), margin.shape)
            rows.append(np.arange(margin.size)[:, None] == cells)
        return cls(np.vstack(rows) * 1.0, np.concatenate([m.ravel() for _, m in margins]))

    def restricted(self, row: Floats, value: float) -> "Polytope":
        return Polytope(np.vstack([self.rows, row]), np.append(self.values, value))

    @cached_property
    def centre(self) -> Floats | None:
        """The member with the most entropy, by Newton's method on the dual; None if it is empty."""
        open_cells = ~self.rows[self.values < TOLERANCE**1.5].any(axis=0)
        rows, multipliers = self.rows[:, open_cells], np.zeros(len(self.rows))

        def dual(point: Floats) -> float:
            return float(np.exp(np.minimum(point @ rows, 50)).sum() - point @ self.values)

        for _ in range(200):
            shares = np.exp(multipliers @ rows)
            excess = rows @ shares - self.values
            if np.abs(excess).max() < TOLERANCE:
                member = np.zeros(len(open_cells))
                member[open_cells] = shares / shares.sum()
                return member
            step = np.linalg.lstsq((rows * shares) @ rows.T, excess, rcond=1e-14)[0]
            while dual(multipliers - step) > dual(multipliers) + 1e-12:
                step /= 2
            multipliers -= step
            # The dual is one plus an upper bound on the entropy of any member.
            if dual(multipliers) < 0:
                break
        return None

    def span(self, row: Floats) -> tuple[float, float]:
        """The least and the greatest `row @ q` of a polytope that is not empty."""
        from scipy.optimize import linprog

        low, high = (linprog(sign * row, A_eq=self.rows, b_eq=self.values).fun for sign in (1, -1))
        return low, -high

    @cached_property
    def directions(self) -> Floats:
        """(cells, free dimensions): an orthonormal basis of the moves that keep the constraints."""
        return np.asarray(np.linalg.svd(self.rows)[2][np.linalg.matrix_rank(self.rows) :].T)

    @cached_property
    def vertices(self) -> Floats:
        """Every vertex, in a fixed order. For four SNPs only: it tries each set of empty cells."""
        assert self.centre is not None
        cells, free = self.directions.shape
        empty = np.array(list(combinations(range(cells), free)))
        empty = empty[np.abs(np.linalg.det(self.directions[empty])) > 1e-9]
        moves = np.linalg.solve(self.directions[empty], -self.centre[empty][..., None])[..., 0]
        corners = self.centre + moves @ self.directions.T
        corners = corners[corners.min(axis=1) > -20 * TOLERANCE]
        corners = corners[np.unique(corners.round(8), axis=0, return_index=True)[1]]
        return np.asarray(np.where(corners < 20 * TOLERANCE, 0, corners))


@dataclass(frozen=True, eq=False)
class NmiRange:
    """The NMI between the first two and the last two SNPs, over a polytope that fixes each pair.

    It is then convex, and falls as the entropy rises: least at the centre, greatest at a vertex.
    """

    polytope: Polytope

    @property
    def least(self) -> float:
        assert self.polytope.centre is not None
        return float(nmi(self.polytope.centre.reshape(4, 4)))

    @cached_property
    def _at_vertices(self) -> Floats:
        return nmi(self.polytope.vertices.reshape(-1, 4, 4))

    @property
    def greatest(self) -> float:
        return float(self._at_vertices.max())

    def solutions(self, target: float, most: int) -> list[Floats]:
        """Members with this NMI, on the lines from the centre to the highest vertices."""
        centre = self.polytope.centre
        assert centre is not None
        if target <= self.least + TOLERANCE:
            return [centre]
        order = np.argsort(-self._at_vertices.round(7), kind="stable")
        ends = self.polytope.vertices[order[self._at_vertices[order] >= target - 1e-7][:most]]
        low, high = np.zeros(len(ends)), np.ones(len(ends))
        for _ in range(40 if target < self.greatest else 0):
            middle = (low + high) / 2
            short = nmi((centre + middle[:, None] * (ends - centre)).reshape(-1, 4, 4)) < target
            low, high = np.where(short, (middle, high), (low, middle))
        return list(centre + high[:, None] * (ends - centre))
