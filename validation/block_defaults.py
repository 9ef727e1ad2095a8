"""Measure how well each cohesion, size limit and tau recovers planted blocks.

    python validation/block_defaults.py [PREFIX ...]

Blocks are planted in coalescent simulations, as the stretches between recombination hotspots. The
score is the adjusted Rand index of found and planted blocks: 1 is the same, and 0 is chance.
Real filesets named on the command line, at MAF 0.05 and over, get a summary for each setting too.
"""

import sys
import tempfile
from pathlib import Path

import msprime
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import write_fileset

from epiblock.methods.blocks import block_bounds, find_blocks, joined
from epiblock.runtime import log
from epiblock.study.ld_options import BlockMethod, BlockRules
from epiblock.study.options import Input
from epiblock.study.study import open_study

REPLICATES = 5
PLANTED = 30
SCENARIOS = {
    "sequence": {},
    "array": {"kept": 0.15},
    "100 samples": {"samples": 100},
    "rare too": {"maf": 0.005},
    "all variants": {"maf": 0.0001},
    "weak hotspots": {"hotspot": 2e-4},
    "leaky blocks": {"background": 5e-9},
}
SETTINGS = {
    "The defaults": BlockRules(),
    **{
        f"`--cohesion {c}`": BlockRules(cohesion=c)
        for c in (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.3)
    },
    **{f"`--min-size {size}`": BlockRules(min_size=size) for size in (2, 5, 20)},
    **{f"`--max-size {size}`": BlockRules(max_size=size) for size in (100, 300, 3000)},
    **{
        f"`--tau {tau}`": BlockRules(method=BlockMethod.reverse_delete, tau=tau)
        for tau in (0.5, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
    },
}


def plant(prefix, seed, samples=1000, maf=0.05, kept=1.0, hotspot=1e-3, background=1e-9):
    """Write a chromosome, and return each variant's planted block. `hotspot` is in morgans."""
    rng = np.random.default_rng(seed)
    ends = np.cumsum(np.round(rng.lognormal(np.log(30_000), 0.7, PLANTED)))
    rates = msprime.RateMap(
        position=[0, *np.column_stack([ends, ends + 1]).ravel()],
        rate=[background, hotspot] * PLANTED,
    )
    ancestry = msprime.sim_ancestry(
        samples, recombination_rate=rates, population_size=10_000, random_seed=seed
    )
    mutated = msprime.sim_mutations(ancestry, 1.25e-8, model="binary", random_seed=seed)
    haplotypes = mutated.genotype_matrix()
    used = (abs(haplotypes.mean(axis=1) - 0.5) <= 0.5 - maf) & (rng.random(len(haplotypes)) < kept)
    positions = mutated.sites_position[used].astype(int)
    write_fileset(prefix, haplotypes[used, ::2] + haplotypes[used, 1::2], positions=positions + 1)
    return np.searchsorted(ends, positions)


def adjusted_rand(first, second):
    def pairs(labels):
        counts = np.unique(labels, return_counts=True)[1]
        return float((counts * (counts - 1) // 2).sum())

    chance = pairs(first) * pairs(second) / pairs(first * 0)
    together = pairs(first * (second.max() + 1) + second)
    return (together - chance) / ((pairs(first) + pairs(second)) / 2 - chance)


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def planted_scores():
    scores = np.zeros((len(SETTINGS), len(SCENARIOS)))
    with tempfile.TemporaryDirectory() as folder:
        for column, scenario in enumerate(SCENARIOS.values()):
            for seed in range(1, REPLICATES + 1):
                truth = plant(Path(folder, "planted"), seed, **scenario)
                study = open_study(Input(bfile=Path(folder, "planted")))
                for row, rules in enumerate(SETTINGS.values()):
                    sizes = np.diff(block_bounds(study, rules))
                    found = np.repeat(np.arange(len(sizes)), sizes)
                    scores[row, column] += adjusted_rand(truth, found) / REPLICATES
    rows = (
        [name, *(f"{score:.2f}" for score in [*row, row.mean()])]
        for name, row in zip(SETTINGS, scores)
    )
    print_table(["Setting", *SCENARIOS, "Mean"], rows)


def real_summary(prefix):
    study = open_study(Input(bfile=prefix, maf=0.05)).filtered()
    rows = []
    for name, rules in SETTINGS.items():
        bounds, inside, cut = joined(find_blocks(study, rules))
        sizes = np.diff(bounds)
        mean = inside.sum() / (sizes * (sizes - 1) / 2).sum()
        kept = inside.sum() / (inside.sum() + cut.sum())
        rows.append([name, f"{len(sizes):,}", f"{sizes.max():,}", f"{mean:.2f}", f"{kept:.0%}"])
    print_table([prefix.name, "Blocks", "Largest", "Mean r2 within", "r2 kept within"], rows)


if __name__ == "__main__":
    log.quiet = True
    planted_scores()
    for argument in sys.argv[1:]:
        real_summary(Path(argument))
