"""Two-locus disease models: the risk of each genotype of a causal pair."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Indices
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.tables import describe, read_rows
from epiblock.study.variants import AMBIGUOUS, UNKNOWN, Variants

Floats = NDArray[np.float64]

_X1, _X2 = np.indices((3, 3))
# What beta multiplies, by the number of minor alleles at the first and the second variant.
EXPOSURES = {
    "dominant-dominant": (_X1 >= 1) & (_X2 >= 1),
    "recessive-recessive": (_X1 == 2) & (_X2 == 2),
    "dominant-recessive": (_X1 >= 1) & (_X2 == 2),
    "multiplicative": _X1 * _X2,
    "xor": (_X1 == 1) ^ (_X2 == 1),
    "main-effects": _X1 + _X2,
}


@dataclass(frozen=True)
class Disease:
    """Either a model of `EXPOSURES` with its prevalence, or a table of penetrances."""

    model: str
    prevalence: float
    penetrance: Floats | None = None

    def risks(self, counts: NDArray[np.int64], beta: Floats | float) -> tuple[Floats, Floats]:
        """The intercepts, and P(case) for each cell of the population's (..., 4, 4) `counts`.

        Code 3 is a missing call. It has the mean risk of the genotypes that it may stand for.
        """
        first, second = (_stand_ins(counts.sum(axis=axis)) for axis in (-1, -2))
        weights = first.swapaxes(-1, -2) @ counts @ second
        weights /= weights.sum(axis=(-1, -2), keepdims=True)
        if self.penetrance is None:
            effects = np.asarray(beta)[..., None, None] * EXPOSURES[self.model]
            intercept = _solve_intercept(effects, weights, self.prevalence)
            risks = _logistic(intercept[..., None, None] + effects)
        else:
            shape = np.broadcast_shapes(counts.shape[:-2], np.shape(beta))
            intercept, risks = np.full(shape, np.nan), self.penetrance + np.zeros((*shape, 1, 1))
        return intercept, first @ risks @ second.swapaxes(-1, -2)


def _stand_ins(margin: NDArray[np.int64]) -> Floats:
    """(..., 4, 3): for each code, the probability of each true genotype."""
    table = np.zeros((*margin.shape, 3))
    table[..., :3, :] = np.eye(3)
    table[..., MISSING, :] = margin[..., :3] / margin[..., :3].sum(axis=-1, keepdims=True)
    return table


def _logistic(logit: Floats) -> Floats:
    return 1 / (1 + np.exp(-logit))


def _solve_intercept(effects: Floats, weights: Floats, prevalence: float) -> Floats:
    centre = np.log(prevalence / (1 - prevalence))
    low, high = centre - effects.max(axis=(-1, -2)), centre - effects.min(axis=(-1, -2))
    for _ in range(45):
        middle = (low + high) / 2
        mean = (weights * _logistic(middle[..., None, None] + effects)).sum(axis=(-1, -2))
        short = mean < prevalence
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.asarray((low + high) / 2)


def read_penetrance(text: str) -> Floats:
    """Nine probabilities, row by row: typed in place, or in a file."""
    source, cells = "--penetrance", re.split(r"[\s,;/]+", text.strip())
    if not re.fullmatch(r"[\d\s,;/.eE+-]*\d[\d\s,;/.eE+-]*", text) or Path(text).is_file():
        source = describe(Path(text))
        rows = [row for _, row in read_rows(Path(text), lambda cells: False)[1]]
        # A title, a header and row labels are all above or to the left of the numbers.
        is_grid = len(rows) >= 3 and len(rows[-1]) >= 3
        cells = [cell for row in rows[-3:] for cell in (row[-3:] if is_grid else row)]
    try:
        table = np.array([float(cell) for cell in cells]).reshape(3, 3)
    except ValueError:
        table = np.full((3, 3), np.nan)
    if not ((table >= 0) & (table <= 1)).all():
        raise UsageError(
            f"{source} must hold nine probabilities: a row for 0, 1 and 2 minor alleles at the "
            "first variant, each with a column for 0, 1 and 2 at the second."
        )
    return table


def find_causal(variants: Variants, usable: Indices, text: str, pair: bool) -> Indices:
    """The variants of --causal, in the order given."""
    names = text.replace(",", " ").split()
    if not names or len(set(names)) < len(names) or (pair and len(names) != 2):
        raise UsageError(f"--causal needs {'two ' if pair else ''}different IDs, as in rs1,rs2.")
    found = variants.find(names)
    for name, variant in zip(names, found.tolist()):
        if variant == UNKNOWN:
            raise DataError(f"--causal: there is no variant {name}.")
        if variant == AMBIGUOUS:
            raise DataError(f"--causal: several variants are named {name}. Write CHR:BP:A2:A1.")
        if variant not in usable:
            raise DataError(f"--causal: {name} is outside the regions, or a filter dropped it.")
    return found


def minor_codes(genotypes: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Turn (variants, samples) A1 counts into minor allele counts, with 3 for a missing call."""
    flipped = np.count_nonzero(genotypes == 2, axis=1) > np.count_nonzero(genotypes == 0, axis=1)
    codes = np.where(flipped[:, None], 2 - genotypes, genotypes).view(np.uint8)
    codes[genotypes < 0] = MISSING
    return codes
