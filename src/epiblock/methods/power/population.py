"""The people that studies are drawn from, and the pairs of variants that may be causal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Indices
from epiblock.kernels.sampling import VARIANTS_PER_WORD
from epiblock.methods.simulate.design import REGIONS
from epiblock.methods.simulate.network import Step
from epiblock.methods.simulate.pairs import BP_BETWEEN_SNPS, draw_chunks, snp_names
from epiblock.output.columns import Text
from epiblock.runtime import resources
from epiblock.runtime.errors import DataError
from epiblock.study.genotypes import Packed, read_slices
from epiblock.study.pairs import Tile, between
from epiblock.study.regions import Regions
from epiblock.study.study import Study
from epiblock.study.variants import Variants

MOST_PAIRS = 5_000_000
BYTES_PER_PAIR = 250


@dataclass(frozen=True, eq=False)
class Population:
    """In this package a variant is a row of `genotypes`, and a pair is a row of `pairs`."""

    variants: Variants
    members: Indices  # Each row's place in `variants`; ascending.
    regions: list[Indices]  # Two, for the pairs between them, or one for the pairs within it.
    genotypes: NDArray[np.int8]  # (variants, samples) A1 counts, negative where missing.

    @cached_property
    def tiles(self) -> list[Tile]:
        return list(between(self.regions, [(0, len(self.regions) - 1)]))

    @cached_property
    def pairs(self) -> Indices:
        """(pairs, 2), with the variant of the first region first."""
        return np.concatenate([np.column_stack(tile.listed()) for tile in self.tiles])

    @cached_property
    def _sorted_keys(self) -> tuple[Indices, Indices]:
        keys = self._keys(self.pairs)
        return np.sort(keys), np.argsort(keys)

    def _keys(self, pairs: Indices) -> Indices:
        return np.asarray(pairs.min(axis=1) * len(self.members) + pairs.max(axis=1))

    def find(self, pairs: Indices) -> Indices:
        """The number of each pair of variants, either way round; -1 if it is not one of ours."""
        (keys, order), asked = self._sorted_keys, self._keys(pairs)
        places = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        return np.where(keys[places] == asked, order[places], -1)

    @cached_property
    def packed(self) -> Packed:
        variants, samples = self.genotypes.shape
        packed = Packed.empty(variants, [samples])
        packed.fill(0, self.genotypes, [samples])
        return packed

    @cached_property
    def words(self) -> NDArray[np.uint32]:
        """The genotypes as `gather_genotypes` takes them."""
        variants, samples = self.genotypes.shape
        words = np.zeros((-(-variants // VARIANTS_PER_WORD), samples), np.uint32)
        for variant, counts in enumerate(self.genotypes):
            row, place = divmod(variant, VARIANTS_PER_WORD)
            words[row] |= np.minimum(counts.view(np.uint8), MISSING).astype(np.uint32) << 2 * place
        return words

    @property
    def contig(self) -> Indices:
        return self.variants.contig[self.members].astype(np.int64)


def _check_size(regions: list[Indices], variants: int, samples: int) -> None:
    pairs = len(regions[0]) * len(regions[-1]) // (3 - len(regions))
    if pairs > MOST_PAIRS:
        raise DataError(
            f"the regions make {pairs:,} pairs, and power handles {MOST_PAIRS:,}. "
            "Take smaller regions, or give --maf."
        )
    resources.require_memory(
        2.5 * variants * samples + BYTES_PER_PAIR * pairs * resources.threads,
        f"a population of {samples:,} with {variants:,} variants",
        "take smaller regions or fewer samples",
    )


def of_study(study: Study, regions: Regions) -> Population:
    members = regions.variants()
    rows = [np.searchsorted(members, inside) for inside in regions.members]
    _check_size(rows, len(members), len(study.samples))
    genotypes = np.empty((len(members), len(study.samples)), np.int8)
    for part in read_slices(*genotypes.shape):
        genotypes[part] = study.read(members[part])
    return Population(study.variants, members, rows, genotypes)


def of_design(steps: list[Step], samples: int, seed: int) -> Population:
    """The genotypes that `simulate pairs` writes for this seed."""
    names = snp_names(steps)
    contig = np.array([REGIONS.index(name[0]) for name in names], np.int32)
    members, regions = np.arange(len(names)), [np.flatnonzero(contig == k) for k in range(2)]
    _check_size(regions, len(names), samples)
    genotypes = np.hstack([chunk.genotypes for chunk in draw_chunks(steps, samples, seed)])
    if not np.ptp(genotypes, axis=1).all():
        raise DataError("a SNP of the design came out monomorphic. Raise --samples, or its maf.")
    bp = np.array([BP_BETWEEN_SNPS * int(name[1:]) for name in names])
    ids, a1, a2 = Text.of(names), Text.of("A" * len(names)), Text.of("G" * len(names))
    variants = Variants(["1", "2"], 22, contig, bp, ids, ids, a1, a2, members)
    return Population(variants, members, regions, genotypes)
