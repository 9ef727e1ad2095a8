"""The strongest main effect on each side of a set of pairs, which its null must allow for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.normal_equations import Floats
from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.models import odds_ratios
from epiblock.methods.epistasis.tester import Bound
from epiblock.study.pairs import Tile

MAIN_EFFECT_LEVEL = 0.05


def null_risks(bound: Bound, tiles: Sequence[Tile]) -> NDArray[np.uint16]:
    """Each sample's chance of being a case, out of 65,536, under main effects alone."""
    packed, prevalence = bound.packed, bound.tester.y.mean()
    odds = np.full(packed.planes.shape[2] * 64, prevalence / (1 - prevalence))
    for variant in _strongest(bound, _sides(tiles)):
        ratios = odds_ratios(bound.tester.coding, *packed.margins[variant, :, :3])
        odds *= np.append(ratios, 1)[_codes(bound, variant)]
    return np.minimum(np.rint(odds / (1 + odds) * 65536), 65535).astype(np.uint16)


def without_main_effects(bound: Bound, tiles: Sequence[Tile]) -> Bound | None:
    """The same tests of these tiles on the trait less its main effects; None if it has none."""
    tester, sides = bound.tester, _sides(tiles)
    if not (variants := _strongest(bound, sides)):
        return None
    samples = len(tester.y)
    terms = np.hstack([_codes(bound, k)[:samples, None] == [1, 2, 3] for k in variants])
    others = tester.adjusted.basis if tester.adjusted else np.empty((samples, 0))
    slopes = np.linalg.lstsq(np.column_stack([terms, others, np.ones(samples)]), tester.y)[0]
    residual = replace(tester, y=tester.y - terms @ slopes[: terms.shape[1]], covariates=others)
    rows, by_code = np.union1d(*sides), np.empty_like(bound.by_code)
    by_code[rows] = residual.bind(bound.packed.take(rows)).by_code
    return Bound(residual, bound.packed, by_code)


def _sides(tiles: Sequence[Tile]) -> list[Indices]:
    return [np.unique(np.concatenate([tile[side] for tile in tiles])) for side in range(2)]


def _codes(bound: Bound, variant: int) -> NDArray[np.uint8]:
    low, high = np.unpackbits(bound.packed.planes[variant].view(np.uint8), 1, bitorder="little")
    return np.asarray(low + 2 * high)


def _strongest(bound: Bound, sides: list[Indices]) -> list[int]:
    """Each side's most associated variant, if it is significant after Bonferroni's correction."""
    found = set()
    for variants in sides:
        scores = _association(bound, variants)
        if scores.max() > -2 * math.log(MAIN_EFFECT_LEVEL / len(variants)):
            found.add(int(variants[scores.argmax()]))
    return sorted(found)


def _association(bound: Bound, variants: Indices) -> Floats:
    """The share of variance between genotypes, times the samples: chi-square on 2 DF."""
    by_group = bound.packed.margins[variants, :, :3]
    counts = by_group.sum(axis=1)
    sums = by_group[:, 1] if bound.tester.is_status else bound.by_code[variants, :3]
    mean = sums.sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    between = ((sums - counts * mean) ** 2 / np.maximum(counts, 1)).sum(axis=1)
    return np.asarray(between / bound.tester.y.var())
