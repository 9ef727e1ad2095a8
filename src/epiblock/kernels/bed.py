"""Turn whole rows of a .bed into bit planes, with no byte for each genotype in between.

A .bed gives each sample two bits, (low, high): 00 is two copies of A1, 01 one, 11 none, and 10
a missing call.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Counts, Indices, Words, first_bits
from epiblock.kernels.simd import convert, load, popcount, reinterpret, store
from epiblock.runtime.jit import inline, kernel

# How far the kernel may read beyond a row.
PADDING = 64


@kernel
def split_rows(
    data: NDArray[np.uint8],
    offsets: Indices,
    samples: int,
    planes: Words,
    margins: Counts,
    flipped: NDArray[np.bool_],
) -> None:
    """Like `planes.pack` on the minor allele with one group, for rows at `offsets` of `data`."""
    words = planes.shape[2]
    low, high = np.empty(words + 4, np.uint64), np.empty(words + 4, np.uint64)
    for variant in range(offsets.size):
        for word in range(0, words, 4):
            pairs = reinterpret(load(data, offsets[variant] + 16 * word, 64), np.uint64)
            store(low, word, _even_bits(pairs))
            store(high, word, _even_bits(pairs >> 1))
        real = first_bits(samples - 64 * (words - 1))
        low[words - 1] &= real
        high[words - 1] &= real
        lows = highs = none = 0
        for word in range(words):
            lows += popcount(low[word])
            highs += popcount(high[word])
            none += popcount(low[word] & high[word])
        two = samples - lows - highs + none
        flipped[variant] = flip = two > none
        counts, own = margins[variant, 0], planes[variant]
        counts[0], counts[1], counts[2] = max(none, two), highs - none, min(none, two)
        counts[MISSING] = lows - none
        for word in range(words):
            own[0, word] = low[word] ^ high[word]
            own[1, word] = low[word] if flip else ~high[word]
        own[1, words - 1] &= real


@inline
def _even_bits(words: Any) -> Any:
    words &= 0x5555555555555555
    words = (words | words >> 1) & 0x3333333333333333
    words = (words | words >> 2) & 0x0F0F0F0F0F0F0F0F
    words = (words | words >> 4) & 0x00FF00FF00FF00FF
    words = (words | words >> 8) & 0x0000FFFF0000FFFF
    return convert(words | words >> 16, np.uint32)
