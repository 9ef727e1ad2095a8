"""Each test as a model of the 3 x 3 table, and the screen that goes with it."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.bounds import Screen, new_screen
from epiblock.kernels.distributions import chi_square_threshold
from epiblock.kernels.interaction import Model
from epiblock.kernels.normal_equations import Floats
from epiblock.kernels.planes import Counts
from epiblock.study.coding import Coding

# The value that each genotype takes.
_SCORES = {
    Coding.genotypic: (0, 1, 2),
    Coding.additive: (0, 1, 2),
    Coding.dominant: (0, 1, 1),
    Coding.recessive: (0, 0, 1),
}
_MERGED = {Coding.dominant: (2, 1), Coding.recessive: (1, 0)}
# Cells that most pairs have occupied, and that make a test. A table with them skips the look-up of
# its DF and gets their threshold, which is never too high.
_USUAL_CELLS = {
    Coding.genotypic: 0b111_110_100,
    Coding.additive: 0b110_110_000,
    Coding.dominant: 0b110_110_000,
    Coding.recessive: 0b101_000_101,
}
# Above this, few pairs could be skipped, and the F test's tail is not always above chi-square's.
LARGEST_SCREENED_P = 0.2
# Room for float32's rounding.
RELATIVE_MARGIN, ABSOLUTE_MARGIN = 2e-3, 1e-2


@functools.cache
def model_of(coding: Coding, is_status: bool, corrected: bool = True) -> Model:
    a, b = np.divmod(np.arange(9), 3)
    scores = np.array(_SCORES[coding])
    if coding == Coding.genotypic:
        main = [a == 1, a == 2, b == 1, b == 2]
        terms = [row & column for row in main[:2] for column in main[2:]]
    else:
        main, terms = [a, b], [a * b]
    design = np.column_stack([np.ones(9), *main, *terms])
    occupied = _patterns()
    if coding == Coding.genotypic and is_status:
        seen = occupied.reshape(-1, 3, 3)
        df = np.maximum(seen.any(axis=2).sum(axis=1) - 1, 0) * (seen.any(axis=1).sum(axis=1) - 1)
    else:
        rows = design * occupied[:, :, None]
        df = np.linalg.matrix_rank(rows) - np.linalg.matrix_rank(rows[:, :, : 1 + len(main)])
    return Model(3 * scores[a] + scores[b], design, 1 + len(main), df.astype(np.int64), corrected)


def _patterns() -> NDArray[np.bool_]:
    """Which cells are occupied, for each number that `Model.df` is indexed by."""
    return np.asarray(np.arange(512)[:, None] >> np.arange(8, -1, -1) & 1 > 0)


def odds_ratios(coding: Coding, controls: Counts, cases: Counts) -> Floats:
    """One variant's main effect in a form that the test's null allows, against the overall odds."""
    overall = (cases.sum() + 0.5) / (controls.sum() + 0.5)
    pools = _pools(coding)
    return np.asarray(((pools @ cases / overall + 1) / (pools @ controls + 1)).prod(axis=0))


def screen_of(coding: Coding, is_status: bool, log_p: float) -> Screen:
    """Keeps every pair whose P could be at most exp(log_p). Threads cannot share a screen."""
    thresholds = _thresholds(coding, is_status, log_p)
    return new_screen(_pools(coding), thresholds, _USUAL_CELLS[coding], _MERGED.get(coding, (0, 0)))


@functools.lru_cache(16)
def _thresholds(coding: Coding, is_status: bool, log_p: float) -> NDArray[np.float32]:
    model = model_of(coding, is_status)
    merged = np.bitwise_or.reduce(_patterns() * (256 >> model.merged_cell), axis=1)
    screened = log_p <= math.log(LARGEST_SCREENED_P)
    least = [chi_square_threshold(log_p, df) if screened else 0.0 for df in range(1, 5)]
    by_df = np.array([np.inf, *least]) * (1 - RELATIVE_MARGIN) - ABSOLUTE_MARGIN
    return np.asarray(by_df[model.df[merged]], np.float32)


@functools.cache
def _pools(coding: Coding) -> NDArray[np.float32]:
    if coding == Coding.additive:
        # A genotype is two alleles, so its effect is linear in their count.
        major, minor = (2, 1, 0), (0, 1, 2)
        return np.array([(major, minor, minor), (major, major, minor)], np.float32)
    scores = np.array(_SCORES[coding])
    return np.array([scores[:, None] == scores, np.ones((3, 3))], np.float32)
