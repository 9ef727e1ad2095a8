"""The exact test of Hardy-Weinberg equilibrium (Wigginton, Cutler and Abecasis, 2005)."""

import math

import numpy as np
from numpy.typing import NDArray

from epiblock.runtime.jit import inline, kernel


@kernel
def hardy_weinberg_log_p(counts: NDArray[np.int64], out: NDArray[np.float64]) -> None:
    """For each row of genotype counts (0, 1, 2 copies), write the natural log of p."""
    for k in range(counts.shape[0]):
        observed = counts[k, 1]
        samples = counts[k, 0] + observed + counts[k, 2]
        rare = 2 * min(counts[k, 0], counts[k, 2]) + observed
        at_observed = _log_weight(observed, rare, samples)
        mode = rare * (2 * samples - rare) // max(2 * samples, 1)
        mode += (mode + rare) % 2
        at_mode = _log_weight(mode, rare, samples)
        total = tail = 0.0
        for step in (-2, 2):
            hets = mode if step < 0 else mode + 2
            while 0 <= hets <= rare:
                weight = _log_weight(hets, rare, samples)
                if weight < at_observed - 40:
                    break
                total += math.exp(weight - at_mode)
                if weight <= at_observed + 1e-8:
                    tail += math.exp(weight - at_observed)
                hets += step
        out[k] = min(0.0, math.log(tail / total) + at_observed - at_mode)


@inline
def _log_weight(hets: int, rare: int, samples: int) -> float:
    rare_homozygotes = (rare - hets) // 2
    common_homozygotes = samples - hets - rare_homozygotes
    return (
        hets * math.log(2.0)
        - math.lgamma(hets + 1.0)
        - math.lgamma(rare_homozygotes + 1.0)
        - math.lgamma(common_homozygotes + 1.0)
    )
