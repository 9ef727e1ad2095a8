"""Two-locus disease models: the risk of each genotype of a causal pair."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.tables import describe, read_lines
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
    words = re.findall(r"[^\s,;/|()\[\]]+", text)
    numbers = _numbers(words)
    typed = len(numbers) > len(words) / 2 and not os.path.exists(text)
    source = "--penetrance" if typed else describe(Path(text))
    if not typed:
        numbers = _without_labels(line for _, line in read_lines(Path(text)))
    wrong = [number for number in numbers if not 0 <= number <= 1]
    if len(numbers) != 9 or wrong:
        found = f"{wrong[0]:g}" if len(numbers) == 9 else log.count(len(numbers), "number")
        raise (UsageError if typed else DataError)(
            f"{source} has {found}, but must hold nine probabilities: a row for 0, 1 and 2 minor "
            "alleles at the first variant, each with a column for 0, 1 and 2 at the second."
        )
    table = np.reshape(numbers, (3, 3))
    rows = " / ".join(" ".join(f"{risk:g}" for risk in row) for row in table)
    log.info(f"Risks, by 0, 1 and 2 minor alleles at the first and then the second variant: {rows}")
    return table


def _numbers(cells: list[str]) -> list[float]:
    numbers = []
    for cell in cells:
        with suppress(ValueError):
            scale = 100 if cell.endswith("%") else 1
            numbers.append(float(cell.removesuffix("%").replace(",", ".")) / scale)
    return numbers


def _without_labels(lines: Iterable[str]) -> list[float]:
    """Words are labels, and so are 0, 1 and 2 in order: 2 is no probability."""
    rows = []
    for line in lines:
        # Between tabs or semicolons, a comma is a decimal mark.
        cells = re.findall(r'[^\s;"]+' if re.search(r"[;\t]", line) else r'[^\s,"]+', line)
        row = _numbers(cells)
        is_title = len(row) < 3 and len(row) <= len(cells) / 2
        if not is_title and row != [0, 1, 2]:
            rows.append(row)
    if [row[0] for row in rows] in ([0, 1, 2], [1, 2, 3]):
        rows = [row[1:] for row in rows]
    return [number for row in rows for number in row]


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
