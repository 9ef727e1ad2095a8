"""Plain versions of what `tag` and `blocks` compute. Nothing here imports epiblock."""

import numpy as np


def genotype_r2(genotypes):
    """All pairs, over the samples called at both; 0 where a variant is fixed."""
    called = (genotypes >= 0).astype(float)
    counts = np.maximum(genotypes, 0).astype(float)
    n, sums = called @ called.T, counts @ called.T
    variances = n * (counts**2 @ called.T) - sums**2
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(
            (n * (counts @ counts.T) - sums * sums.T) ** 2 / variances / variances.T
        )


def in_window(chromosomes, positions, window_kb):
    chromosomes, positions = np.asarray(chromosomes), np.asarray(positions)
    close = abs(positions[:, None] - positions) <= window_kb * 1000
    unknown = (positions == 0)[:, None] | (positions == 0)
    return (chromosomes[:, None] == chromosomes) & (close | unknown)


def carlson(r2, threshold):
    """Each variant's tag."""
    tags = np.full(len(r2), -1)
    linked = r2 >= threshold - 1e-12
    weights = np.where(linked, r2, 0)
    while (left := np.flatnonzero(tags < 0)).size:
        sizes = linked[np.ix_(left, left)].sum(axis=1)
        largest = left[sizes == sizes.max()]
        tag = largest[
            np.round(weights[np.ix_(largest, left)].sum(axis=1) / sizes.max(), 9).argmax()
        ]
        tags[left[linked[tag, left]]] = tag
    return tags


def scattered_map(rng, variants, chromosomes):
    """Sorted chromosomes and positions, with shared and unknown ones."""
    names = rng.integers(1, chromosomes + 1, variants)
    positions = rng.integers(1, variants // 2 + 2, variants) * 1000 * (rng.random(variants) > 0.02)
    order = np.lexsort((positions, names))
    return names[order], positions[order]
