"""Genotypes from the neutral coalescent with recombination, through msprime."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import msprime
import numpy as np
import tskit
from numpy.typing import NDArray

from epiblock.output.bed import FilesetWriter
from epiblock.output.columns import Batch
from epiblock.runtime import log, resources
from epiblock.runtime.errors import UsageError
from epiblock.runtime.pool import ordered_map

COLUMNS = ("CHR", "SNPS", "BP1", "BP2", "PIECES", "MEAN_MAF")
# Hudson's algorithm is quadratic in a sequence's scaled recombination rate, 4 Ne r L. At this
# distance the expected r2 is under 0.001, so longer chromosomes are made of independent pieces.
LONGEST_PIECE_RHO = 2500
LAST_POSITION = 2**31 - 2  # PLINK's.
MOST_PIECES = 100_000
BYTES_PER_SAMPLE = 1500  # Of msprime's tables and trees, for each piece in flight.


@dataclass(frozen=True)
class Coalescent:
    samples: int
    recombination: float
    mutation: float
    ne: float
    maf: float

    @property
    def fewest_copies(self) -> int:
        return max(1, math.ceil(2 * self.samples * self.maf - 1e-9))

    @property
    def snps_per_bp(self) -> float:
        """A site's derived allele has k copies with density theta / k."""
        copies = np.arange(self.fewest_copies, 2 * self.samples - self.fewest_copies + 1)
        return 4 * self.ne * self.mutation * float((1 / copies).sum())

    @property
    def rho_per_bp(self) -> float:
        return 4 * self.ne * self.recombination

    def check(self, snps: int, chromosomes: int) -> None:
        if min(self.mutation, self.ne) <= 0:
            raise UsageError("--mutation and --ne must be above 0.")
        if chromosomes > snps:
            raise UsageError("--chromosomes must be at most --snps, which counts them all.")
        length = snps / self.snps_per_bp
        if length / chromosomes > LAST_POSITION / 2:
            raise UsageError(
                f"each chromosome would span {length / chromosomes:.2g} bp, too near PLINK's limit."
                " Raise --chromosomes or --mutation, or lower --snps or --maf."
            )
        if length * self.rho_per_bp > MOST_PIECES * LONGEST_PIECE_RHO:
            raise UsageError(
                f"{length:.2g} bp with this much recombination would take days. "
                "--recombination is per base pair and generation: about 1e-8 in humans."
            )
        resources.require_memory(
            self.samples * BYTES_PER_SAMPLE * resources.threads,
            f"the genealogy of {self.samples:,} samples",
            "lower --threads or --samples",
        )

    def simulate(self, length: float, seed: list[int]) -> Any:
        """A tree sequence with infinite-sites mutations."""
        seeds = np.random.default_rng(seed).integers(1, 2**32, size=2)
        ancestry = msprime.sim_ancestry(
            self.samples,
            population_size=self.ne,
            sequence_length=math.ceil(length),
            recombination_rate=self.recombination,
            random_seed=seeds[0],
        )
        return msprime.sim_mutations(
            ancestry,
            self.mutation,
            model=msprime.BinaryMutationModel(),
            discrete_genome=False,
            random_seed=seeds[1],
        )

    def common_sites(self, piece: Any) -> NDArray[np.int64]:
        """The sites that pass the frequency filter, found without decoding any genotype."""
        tree, copies = piece.first(), np.empty(piece.num_sites, np.int64)
        for site, (position, node) in enumerate(zip(piece.sites_position, piece.mutations_node)):
            tree.seek(position)
            copies[site] = tree.num_samples(node)
        return np.flatnonzero(np.minimum(copies, 2 * self.samples - copies) >= self.fewest_copies)


def write_coalescent(
    model: Coalescent, snps: int, chromosomes: int, seed: int, writer: FilesetWriter
) -> Iterator[Batch]:
    """Write the genotypes, and yield a row for each chromosome."""
    written = 0
    with log.progress("Simulating", snps) as advance:
        for chromosome in range(1, chromosomes + 1):
            wanted = snps // chromosomes + (chromosome <= snps % chromosomes)
            positions, copies, pieces = [0], 0, set()
            for piece, position, counts in islice(_snps(model, wanted, [seed, chromosome]), wanted):
                positions.append(max(positions[-1] + 1, math.ceil(position)))
                writer.write_genotypes(written, 0, counts)
                written += 1
                writer.write_variant(chromosome, f"snp{written}", positions[-1])
                copies += int(counts.sum())
                pieces.add(piece)
                advance(1)
            mean_maf = copies / (2 * model.samples * wanted)
            row = chromosome, wanted, positions[1], positions[-1], len(pieces), mean_maf
            yield {name: [value] for name, value in zip(COLUMNS, row)}


def _snps(
    model: Coalescent, wanted: int, seed: list[int]
) -> Iterator[tuple[float, float, NDArray[np.int8]]]:
    """Each SNP's piece (as its start), position and minor allele counts."""
    start = 0.0
    for piece, sites in _pieces(model, wanted, seed):
        variant = tskit.Variant(piece)
        for site in sites.tolist():
            variant.decode(site)
            alleles = variant.genotypes.astype(np.int8)
            counts = alleles[::2] + alleles[1::2]
            is_minor = counts.sum() <= model.samples
            yield start, start + piece.sites_position[site], counts if is_minor else 2 - counts
        start += piece.sequence_length


def _pieces(model: Coalescent, wanted: int, seed: list[int]) -> Iterator[tuple[Any, Any]]:
    """Tree sequences and their common sites, until there are enough."""

    def simulate(task: tuple[float, int]) -> tuple[Any, NDArray[np.int64]]:
        piece = model.simulate(task[0], [*seed, task[1]])
        return piece, model.common_sites(piece)

    numbers, density = count(), model.snps_per_bp
    longest = LONGEST_PIECE_RHO / model.rho_per_bp if model.recombination else math.inf
    while wanted > 0:
        expected = wanted / density
        # The number of SNPs varies most when few independent genealogies carry them.
        length = expected * (1.05 + 3 / math.sqrt(1 + min(wanted, expected * model.rho_per_bp)))
        while length < longest:
            piece, sites = simulate((length, next(numbers)))
            if len(sites) >= wanted:
                yield piece, sites
                return
            length *= 2
        tasks = [(longest, next(numbers)) for _ in range(max(1, int(expected / longest)))]
        for piece, sites in ordered_map(simulate, tasks):
            wanted -= len(sites)
            yield piece, sites
