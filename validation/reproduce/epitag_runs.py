"""The EpiTag paper's experiments."""

import os
from itertools import combinations

import numpy as np
import pandas as pd
from common import ROOT, WORK, epiblock

from epiblock.methods.simulate.network import correlated
from epiblock.methods.simulate.polytope import NmiRange, alleles, genotype_table, nmi

SCENARIOS, POPULATIONS, REPLICATES_EACH = (3, 6, 10), 50, 40
GENES = "ABCB1", "CYP19A1"
PAPER_SIZES = 13, 14
GENE_BETAS = "0,0.3,0.6,0.9,1.2"
# The spread between seeds gives the error of a difference between strategies that share studies.
GENE_SEEDS, GENE_REPLICATES, GENE_BY_RANGE_REPLICATES = 10, 100, 30
R2_LEVELS, NMI_DRAWS = (0.5, 0.6, 0.7, 0.8, 0.9), 1000
TIMED_SNPS, TIMED_SAMPLES = (5, 10, 20, 40, 80, 120, 170, 240), 10_000


def scenarios():
    """r2 sits exactly on Tagger's threshold, so each population gives other tags."""
    runs = [
        epiblock(
            "power", "--scenario", snps, "--replicates", REPLICATES_EACH, "--seed", seed
        ).assign(SCENARIO=snps, SEED=seed, REPLICATES=REPLICATES_EACH)
        for snps in SCENARIOS
        for seed in range(1, POPULATIONS + 1)
    ]
    return pd.concat(runs)


def genes():
    prefix, ranges = ROOT / "sample_data" / "study", ROOT / "sample_data" / "genes.txt"
    regions = "--ranges", ranges, "--region1", GENES[0], "--region2", GENES[1]
    study = "power", "--bfile", prefix, *regions, "--beta", GENE_BETAS
    bim = pd.read_csv(f"{prefix}.bim", sep=r"\s+", names=["CHR", "SNP", "CM", "BP", "A1", "A2"])
    spans = pd.read_csv(ranges, sep=r"\s+", names=["CHR", "START", "END", "NAME"], index_col="NAME")
    chosen = []
    for gene, size in zip(GENES, PAPER_SIZES):
        chromosome, start, end = map(int, spans.loc[gene])
        inside = bim.SNP[(chromosome == bim.CHR) & bim.BP.between(start, end)]
        chosen += inside.iloc[np.linspace(0, len(inside) - 1, size).round().astype(int)].tolist()
    (WORK / "sparse.txt").write_text("\n".join(chosen))
    runs = [
        ("sparse", GENE_REPLICATES, "--extract", WORK / "sparse.txt"),
        ("dense", GENE_REPLICATES, "--strategies", "notag,tagger,epitag,epitag-paper"),
        ("dense", GENE_BY_RANGE_REPLICATES, "--strategies", "by-range"),
    ]
    return pd.concat(
        epiblock(*study, "--replicates", replicates, "--seed", seed, *flags).assign(
            PANEL=panel, SEED=seed, REPLICATES=replicates
        )
        for panel, replicates, *flags in runs
        for seed in range(1, GENE_SEEDS + 1)
    )


def nmi_spread():
    """For each r2: the feasible range, and the NMI of uniform draws on haplotypes and genotypes."""
    rng, found = np.random.default_rng(1), {}
    for r2 in R2_LEVELS:
        r = dict.fromkeys(combinations(range(4), 2), 0.0) | {(0, 2): r2**0.5, (1, 3): r2**0.5}
        polytope = correlated([0.4] * 4, r, range(4))
        corners = (polytope.vertices - polytope.centre) @ polytope.directions
        # A box along the polytope's own axes wastes far fewer draws.
        axes = np.linalg.svd(corners - corners.mean(axis=0))[2]
        box, drawn = corners @ axes.T, np.empty((0, 16))
        while len(drawn) < NMI_DRAWS:
            moves = rng.uniform(box.min(axis=0), box.max(axis=0), (100_000, len(axes)))
            points = polytope.centre + moves @ axes @ polytope.directions.T
            drawn = np.vstack([drawn, points[points.min(axis=1) >= 0]])[:NMI_DRAWS]
        genotypes = np.array([genotype_table(np.outer(q, q), alleles(4)) for q in drawn])
        span = NmiRange(polytope)
        found[r2] = (span.least, span.greatest), nmi(drawn.reshape(-1, 4, 4)), nmi(genotypes)
    return found


def timings():
    """CPU seconds of the whole `epitag --paper` process, the better of two runs."""
    seconds, prefix = {}, WORK / "timed"
    for snps in TIMED_SNPS:
        sizes = "--snps", snps, "--samples", TIMED_SAMPLES
        epiblock("simulate", "pairs", *sizes, "--seed", 1, "--make-bed", prefix)
        spent = []
        for _ in range(2):
            before = sum(os.times()[2:4])
            epiblock("epitag", "--bfile", prefix, "--region1", 1, "--region2", 2, "--paper")
            spent.append(sum(os.times()[2:4]) - before)
        seconds[snps] = min(spent)
    return seconds


EXPERIMENTS = scenarios, genes, nmi_spread, timings
