"""Draw a study's samples from a population, and gather their genotypes."""

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Indices
from epiblock.runtime.jit import kernel

# A population is held with this many variants' codes in each sample's word, lowest bits first,
# so that one random access fetches them all.
VARIANTS_PER_WORD = 16


@kernel
def pick_samples(
    order: NDArray[np.int32],
    starts: Indices,
    shares: NDArray[np.float64],
    uniform: NDArray[np.float64],
    out: NDArray[np.int32],
) -> None:
    """Turn ascending uniform numbers into samples, each equally likely within its cell.

    Cell k holds `order[starts[k]:starts[k + 1]]`, and takes the numbers from `shares[k]` up to
    `shares[k + 1]`. The last share is 1.
    """
    at = 0
    for cell in range(starts.size - 1):
        first, size = starts[cell], starts[cell + 1] - starts[cell]
        low, high = shares[cell], shares[cell + 1]
        scale = size / (high - low)
        while at < uniform.size and uniform[np.uint64(at)] < high:
            place = first + min(int((uniform[np.uint64(at)] - low) * scale), size - 1)
            out[np.uint64(at)] = order[np.uint64(place)]
            at += 1


@kernel
def gather_genotypes(
    words: NDArray[np.uint32],
    samples: NDArray[np.int32],
    scratch: NDArray[np.uint32],
    out: NDArray[np.int8],
) -> None:
    """Fill (variants, samples) allele counts, negative where missing, from rows of `words`."""
    for variant in range(len(out)):
        if variant % VARIANTS_PER_WORD == 0:
            row = words[variant // VARIANTS_PER_WORD]
            for k in range(samples.size):
                scratch[k] = row[np.uint32(samples[k])]
        counts, shift = out[variant], np.uint32(2 * (variant % VARIANTS_PER_WORD))
        for k in range(samples.size):
            code = np.int8(np.uint32(scratch[k] >> shift) & 3)
            counts[k] = np.int8(-1) if code == MISSING else code
