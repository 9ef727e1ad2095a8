"""The size limits of blocks on each chromosome, and why some cannot be met."""

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.output.columns import Text
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.ld_options import LARGEST_BLOCK, SIZE_SPREAD, BlockMethod, BlockRules


def size_limits(rules: BlockRules, lengths: Indices, names: Text) -> tuple[Indices, Indices]:
    """The smallest and largest block on chromosomes of these many variants."""
    # No limit beyond this means anything, and products of limits stay within 64 bits.
    beyond = int(lengths.max()) + 1
    blocks, low, high = (
        min(beyond, number or 0) for number in (rules.blocks, rules.min_size, rules.max_size)
    )
    if blocks:
        smallest, largest = _limits_for_exactly(rules, blocks, low, high, lengths, names)
    else:
        smallest, largest = _limits_for_any_number(rules, low or 1, high, lengths, names)
    return smallest, np.minimum(largest, lengths)


def _limits_for_exactly(
    rules: BlockRules, blocks: int, low: int, high: int, lengths: Indices, names: Text
) -> tuple[Indices, Indices]:
    shortest, longest = lengths.argmin(), lengths.argmax()
    if lengths[shortest] < blocks * (low or 1):
        size = f" of at least {rules.min_size:,}" if low else ""
        raise DataError(
            f"{_holding(names, lengths, shortest)}, too few for {rules.blocks:,} blocks{size}. "
            f"Lower --blocks{' or --min-size' if low else ''}, or choose others with --chr."
        )
    if high and lengths[longest] > blocks * high:
        raise DataError(
            f"{_holding(names, lengths, longest)}, too many for {log.count(blocks, 'block')} of at "
            f"most {high:,}. Raise --blocks to {-(-lengths[longest] // high):,}, or --max-size "
            f"to {-(-lengths[longest] // blocks):,}."
        )
    smallest = np.maximum(1, lengths // (SIZE_SPREAD * blocks))
    largest = -(-SIZE_SPREAD * lengths // blocks)
    smallest, largest = np.where(low, low, smallest), np.where(high, high, largest)
    if rules.method == BlockMethod.optimal and not (low and high):
        log.info(f"Blocks may hold {smallest.min():,} to {largest.max():,} variants.")
    return smallest, largest


def _limits_for_any_number(
    rules: BlockRules, low: int, high: int, lengths: Indices, names: Text
) -> tuple[Indices, Indices]:
    high = high or max(LARGEST_BLOCK, 2 * low)
    short = lengths < low
    if short.all():
        raise DataError(
            f"{_holding(names, lengths, lengths.argmax())}, too few for a block of "
            f"{rules.min_size:,}. Lower --min-size."
        )
    if (stuck := np.flatnonzero(~short & (lengths // low * high < lengths))).size:
        length = lengths[stuck[0]]
        raise DataError(
            f"{_holding(names, lengths, stuck[0])}, which no blocks of {low:,} to {high:,} add up "
            f"to. Raise --max-size to {-(-length // (length // low)):,}, or lower --min-size."
        )
    if short.any():
        log.info(
            f"Kept whole {log.count(int(short.sum()), 'chromosome')} with fewer variants than "
            "--min-size."
        )
    return np.minimum(low, lengths), np.full(len(lengths), high)


def _holding(names: Text, lengths: Indices, chromosome: np.integer) -> str:
    return f"chromosome {names[chromosome]} has {log.count(int(lengths[chromosome]), 'variant')}"
