"""`epitag` beside a full NMI matrix in numpy, and at chromosome scale."""

import time

import numpy as np
import pandas as pd
from harness import DATA, SHARED, epiblock, report
from support import random_genotypes, read_genotypes, write_fileset

REAL = SHARED / "kg2504_common" / "kg2504_common"
GENES = ("--ranges", f"{REAL}.genes.tsv", "--region1", "ABCB1", "--region2", "CYP19A1")
GENE_PAIRS, CHROMOSOME_PAIRS = 98_741, 3_760_416


def numpy_matrix_seconds(genotypes, pairs):
    """Half the matrix, from a sample. Each pair's states and entropy come free."""

    def entropy(states):
        shares = np.bincount(states) / len(states)
        shares = shares[shares > 0]
        return -shares @ np.log(shares)

    picked = genotypes[np.random.default_rng(1).integers(len(genotypes), size=(2, 200))]
    states = (3 * picked[0] + picked[1]).astype(np.intp)
    entropies, shifted, nmi = [*map(entropy, states)], 9 * states, np.empty((200, 200))
    started = time.perf_counter()
    for i, j in np.ndindex(nmi.shape):
        shared = entropies[i] + entropies[j] - entropy(shifted[i] + states[j])
        nmi[i, j] = shared / (entropies[i] * entropies[j]) ** 0.5
    return (time.perf_counter() - started) / nmi.size * pairs * (pairs - 1) / 2


def with_missing_calls(genotypes, share):
    prefix = DATA / f"epitag_missing_{share}"
    if not prefix.with_name(f"{prefix.name}.fam").exists():
        bim = pd.read_csv(f"{REAL}.bim", sep="\t", header=None)
        gaps = np.random.default_rng(1).random(genotypes.shape) < share
        write_fileset(prefix, np.where(gaps, -1, genotypes), None, bim[0], bim[3], bim[1])
    return prefix


def per_pair(timing, pairs):
    return f"{timing.wall:.2f} s, {timing.wall / pairs * 1e6:.2f} µs a pair"


def real_genes():
    genotypes = read_genotypes(REAL)
    peer = numpy_matrix_seconds(genotypes, GENE_PAIRS)
    paper = epiblock("epitag", "--bfile", REAL, *GENES, "--paper")
    detail = f"{paper.wall:.2f} s against {peer / 3600:.1f} h"
    report("epitag --paper, ABCB1 x CYP19A1", f"{peer / paper.wall:,.0f}x numpy", "3,000x", detail)
    genes = epiblock("epitag", "--bfile", REAL, *GENES, repeats=3)
    report("epitag, ABCB1 x CYP19A1", per_pair(genes, GENE_PAIRS))
    whole = epiblock("epitag", "--bfile", REAL, "--region1", 1, "--region2", 19, repeats=1)
    ratio = whole.wall / CHROMOSOME_PAIRS / (genes.wall / GENE_PAIRS)
    job = "epitag, chromosome 1 x 19"
    measured = f"{ratio:.2f}x the two genes' time a pair"
    report(job, measured, "at most 3x", per_pair(whole, CHROMOSOME_PAIRS))
    report(f"{job}, memory", f"{whole.megabytes:,.0f} MB", "under 4 GB")
    for share in (0.01, 0.1):
        prefix = with_missing_calls(genotypes, share)
        timing = epiblock("epitag", "--bfile", prefix, *GENES)
        report(f"epitag, the two genes, {share:.0%} missing", per_pair(timing, GENE_PAIRS))
    timing = epiblock("epitag", "--bfile", with_missing_calls(genotypes, 0.01), *GENES, "--paper")
    report("epitag --paper, the two genes, 1% missing", f"{timing.wall:.2f} s")


def simulated(name, variants, samples, **options):
    prefix = DATA / f"epitag_{name}"
    if not prefix.with_suffix(".fam").exists():
        genotypes = random_genotypes(np.random.default_rng(1), variants, samples, **options)
        write_fileset(prefix, genotypes)
    return prefix


def other_shapes():
    halves = ("--region1", "1:1-300000", "--region2", "1:300001-600000")
    for name, samples, maf in (
        ("200 samples", 200, (0.05, 0.5)),
        ("50,000 samples", 50_000, (0.05, 0.5)),
        ("rare variants", 2500, (0.001, 0.02)),
    ):
        prefix = simulated(name.split()[0], 600, samples, maf=maf, linkage=0.93)
        timing = epiblock("epitag", "--bfile", prefix, *halves)
        report(f"epitag, 300 x 300 variants, {name}", per_pair(timing, 300 * 300))
    prefix, ranges = simulated("ranges", 4000, 1000, linkage=0.8), DATA / "epitag.ranges"
    ranges.write_text("".join(f"1 {2000 * k + 1} {2000 * k + 2000} r{k}\n" for k in range(2000)))
    for flags in ([], ["--paper"]):
        timing = epiblock("epitag", "--bfile", prefix, "--ranges", ranges, *flags, repeats=1)
        job = f"{' '.join(['epitag', *flags])}, every two of 2,000 ranges of 2 variants"
        report(job, per_pair(timing, 2000 * 1999 * 2))


def main():
    if REAL.parent.is_dir():
        real_genes()
    else:
        report("epitag on 1000 Genomes", "skipped", detail="needs the kg2504_common data")
    other_shapes()


if __name__ == "__main__":
    main()
