"""Draw two regions from a solved design, and compare what came out with what was asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from epiblock.methods.simulate.design import REGIONS
from epiblock.methods.simulate.network import Step, spell
from epiblock.methods.simulate.polytope import Floats, alleles, correlation, genotype_table, nmi
from epiblock.methods.simulate.streams import stream
from epiblock.output.bed import FilesetWriter
from epiblock.output.columns import Batch
from epiblock.runtime import log, resources
from epiblock.runtime.pool import ordered_map

COLUMNS = ("MEASURE", "SNPS", "TARGET", "ACHIEVED")
SAMPLES_PER_CHUNK = 1 << 14
BP_BETWEEN_SNPS = 10  # The longest region then fits in the default window of `tag`.


@dataclass(frozen=True)
class Chunk:
    first_sample: int
    genotypes: NDArray[np.int8]  # (SNPs, samples) counts of A1, the design's minor allele.
    cells: Sequence[
        NDArray[np.integer]
    ]  # For each step, (2, samples) cells of its joint distribution.


def snp_names(steps: list[Step]) -> list[str]:
    """In the order of the fileset."""
    return sorted((snp for step in steps for snp in step.request.maf), key=lambda snp: snp[0])


def draw_chunks(steps: list[Step], samples: int, seed: int) -> Iterator[Chunk]:
    row_of = {snp: row for row, snp in enumerate(snp_names(steps))}
    resources.require_memory(
        5 * len(row_of) * min(samples, SAMPLES_PER_CHUNK) * (2 * resources.threads + 1),
        f"drawing {len(row_of):,} SNPs",
        "lower --threads",
    )

    def draw(first: int) -> Chunk:
        rng, size = stream(seed, "haplotypes", first), min(SAMPLES_PER_CHUNK, samples - first)
        haplotypes, cells = np.empty((len(row_of), 2, size), np.uint8), []
        for step in steps:
            cell = np.zeros((2, size), np.uint8)
            for parent in step.request.parents:
                cell = 2 * cell + haplotypes[row_of[parent]]
            new = _draw_columns(step.conditional, cell, rng.random((2, size)))
            for shift, snp in enumerate(reversed(step.request.maf)):
                haplotypes[row_of[snp]] = new >> shift & 1
            cells.append(cell << len(step.request.maf) | new)
        return Chunk(first, (haplotypes[:, 0] + haplotypes[:, 1]).view(np.int8), cells)

    return ordered_map(draw, range(0, samples, SAMPLES_PER_CHUNK))


def _draw_columns(table: Floats, rows: NDArray[np.uint8], uniform: Floats) -> NDArray[np.uint8]:
    drawn = np.zeros(rows.shape, np.uint8)
    for bound in table.cumsum(axis=1).T[:-1]:
        drawn += uniform >= (bound.take(rows) if len(bound) > 1 else bound[0])
    return drawn


def simulate_pairs(
    steps: list[Step], samples: int, seed: int, writer: FilesetWriter | None
) -> Batch:
    """Write the fileset, if one is wanted, and return the table of targets."""
    if writer:
        for snp in snp_names(steps):
            writer.write_variant(1 + REGIONS.index(snp[0]), snp, BP_BETWEEN_SNPS * int(snp[1:]))
    # How many samples have each two haplotypes over a step's SNPs.
    diplotypes = [np.zeros((step.joint.size,) * 2, np.int64) for step in steps]
    with log.progress("Simulating", samples) as advance:
        for chunk in draw_chunks(steps, samples, seed):
            for counts, (one, other) in zip(diplotypes, chunk.cells):
                places = one.astype(np.int64) * len(counts) + other
                counts += np.bincount(places, minlength=counts.size).reshape(counts.shape)
            if writer:
                for variant, genotypes in enumerate(chunk.genotypes):
                    writer.write_genotypes(variant, chunk.first_sample, genotypes)
            advance(chunk.genotypes.shape[1])
    rows = [row for step, counts in zip(steps, diplotypes) for row in _compare(step, counts)]
    return dict(zip(COLUMNS, zip(*rows)))


def _compare(step: Step, diplotypes: NDArray[np.int64]) -> Iterator[tuple[str | float, ...]]:
    request, minor = step.request, alleles(step.joint.ndim)
    snps, first_new = request.snps, len(request.parents)
    target = step.joint.ravel()
    achieved = (diplotypes.sum(axis=0) + diplotypes.sum(axis=1)) / (2 * diplotypes.sum())
    for snp, row in zip(request.maf, minor[first_new:]):
        yield "MAF", snp, request.maf[snp], row @ achieved
    for a, b in combinations(range(len(snps)), 2):
        if b >= first_new:
            moments = np.array([minor[a], minor[b], minor[a] * minor[b]])
            wanted, found = (
                correlation(*np.minimum(moments @ q, 1)) ** 2 for q in (target, achieved)
            )
            yield "R2", spell([snps[a], snps[b]]), round(wanted, 7), found
    for k in range(len(request.nmi)):
        places = [0, 1, 2 * k + 2, 2 * k + 3]
        name, cells = spell([snps[p] for p in places]), np.array([8, 4, 2, 1]) @ minor[places]
        on_haplotypes = [np.bincount(cells, q, 16).reshape(4, 4) for q in (target, achieved)]
        yield "NMI", name, *nmi(np.array(on_haplotypes))
        mated = np.outer(target, target), diplotypes
        yield (
            "GENOTYPE_NMI",
            name,
            *nmi(np.array([genotype_table(d, minor[places]) for d in mated])),
        )
