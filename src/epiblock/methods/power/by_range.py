"""The decision of `epistasis --by-range` at one level, without the work that only refines its P."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from epiblock.kernels.draws import Draws
from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.resampling import Block, Resampler
from epiblock.methods.epistasis.tester import Bound
from epiblock.study.pairs import Tile

# A study gets just enough draws for this many attainable values of P at or below alpha.
DRAWS_BELOW_ALPHA = 25
# With Bonferroni's P this far below alpha, that many draws beat it with a chance under 1e-40.
CERTAIN_SHARE = 0.01
# Variants in LD stand in for each other, so this many a side show up most draws that do as well.
SCOUTED_SIDE = 48


def draws_for(alpha: float) -> int:
    return math.ceil(DRAWS_BELOW_ALPHA / alpha - 1)


class Decider(Resampler):
    """For one thread."""

    def __init__(self, bound: Bound, alpha: float) -> None:
        super().__init__(bound)
        self._alpha = alpha

    def rejects(self, tiles: Sequence[Tile], seed: Sequence[int]) -> bool:
        self._pairs = sum(tile.pairs for tile in tiles)
        self._scouts = list(map(_thinned, tiles)) if self._pairs > 4 * SCOUTED_SIDE**2 else []
        return self.test(tiles, draws_for(self._alpha), seed).p <= self._alpha

    def _beaten(self, draws: Draws, blocks: Iterator[Block], log_p: float, lanes: int) -> Indices:
        beaten = np.empty(0, np.int64)
        if log_p + math.log(self._pairs) > math.log(CERTAIN_SHARE * self._alpha):
            for block in chain(self._blocks(self._scouts, None), blocks):
                more = super()._beaten(draws, iter([block]), log_p, lanes)
                beaten = np.union1d(beaten, more) if beaten.size else more
                if len(beaten) > DRAWS_BELOW_ALPHA:
                    break
        return beaten


def _thinned(tile: Tile) -> Tile:
    down, across = (-(-len(side) // SCOUTED_SIDE) for side in (tile.rows, tile.columns))
    return Tile(tile.rows[::down], tile.columns[::across], -(-tile.first_column[::down] // across))
