"""`tag` and `blocks` beside PLINK 1.9 and bigsnpr, and how they scale."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import msprime
import numpy as np
import pandas as pd
from harness import DATA, SHARED, epiblock, measure, report
from support import write_fileset

PIECE = 10_000
SPACING = 200  # 1,250 variants in 250 kb.
BIGSNPR = """
suppressMessages(library(bigsnpr))
files <- commandArgs(TRUE)
data <- snp_attach(snp_readBed(files[1], backingfile = tempfile()))
common <- which(snp_MAF(data$genotypes) > 0.05)
seconds <- system.time({
  r <- snp_cor(data$genotypes, ind.col = common, infos.pos = data$map$physical.pos[common],
               size = 1000, ncores = 1)
  split <- snp_ldsplit(r, thr_r2 = 0.02, min_size = 20, max_size = 1000, max_K = 100,
                       max_r2 = 1, max_cost = Inf)
})[["elapsed"]]
cat(seconds, data$map$physical.pos[common[split$all_last[[which(split$n_block == 100)]]]])
"""


def coalescent_piece(samples, least_maf):
    """`PIECE` variants of a human-like 2 Mb."""
    ancestry = msprime.sim_ancestry(
        samples,
        sequence_length=PIECE * SPACING,
        recombination_rate=1e-8,
        population_size=10_000,
        random_seed=1,
    )
    mutated = msprime.sim_mutations(ancestry, 5e-8, model="binary", random_seed=1)
    rows = []
    for variant in mutated.variants(copy=False):
        if least_maf <= variant.genotypes.mean() <= 1 - least_maf:
            rows.append((variant.genotypes[::2] + variant.genotypes[1::2]).astype(np.int8))
    return np.array([rows[k] for k in np.linspace(0, len(rows) - 1, PIECE).astype(int)])


def dataset(samples, variants, least_maf=0.05, missing=0.0, contigs=1):
    """Copies of one piece, each with the samples shuffled so that the copies are unlinked."""
    prefix = DATA / f"ld_{samples}x{variants}_{least_maf}_{missing}_{contigs}"
    if not Path(f"{prefix}.bim").exists():
        rng, piece = np.random.default_rng(1), coalescent_piece(min(samples, 2500), least_maf)
        with tempfile.TemporaryDirectory() as folder, open(f"{prefix}.bed", "wb") as bed:
            bed.write(b"\x6c\x1b\x01")
            for start in range(0, variants, 1000):
                if start % PIECE == 0:
                    order = rng.permutation(samples) % piece.shape[1]
                genotypes = piece[start % PIECE :][:1000].take(order, axis=1)
                if missing:
                    genotypes[rng.random(genotypes.shape, np.float32) < missing] = -1
                write_fileset(f"{folder}/part", genotypes)
                bed.write(Path(f"{folder}/part.bed").read_bytes()[3:])
            shutil.copy(f"{folder}/part.fam", f"{prefix}.fam")
        names = ["1"] if contigs == 1 else [f"contig{k}" for k in range(contigs)]
        lines = (
            f"{names[k * contigs // variants]}\tv{k}\t0\t{(k + 1) * SPACING}\tA\tG\n"
            for k in range(variants)
        )
        Path(f"{prefix}.bim").write_text("".join(lines))
    return prefix


def tag_beside_plink(job, prefix, kind, target=""):
    if not shutil.which("plink1.9"):
        return report(job, "skipped", target, "needs plink1.9")
    flags = {
        "genotype": "--show-tags all",
        "haplotype": "--r2 dprime --ld-window 999999 --ld-window-kb 250 --ld-window-r2 0.8",
    }[kind].split()
    ours = epiblock("tag", "--bfile", prefix, "--ld", kind)
    with tempfile.TemporaryDirectory() as folder:
        common = "--threads", 1, "--memory", 4000, "--allow-extra-chr", "--out", f"{folder}/plink"
        peer = measure("plink1.9", "--bfile", prefix, *flags, *common)
    detail = f"{ours.wall:.2f} s; PLINK `{' '.join(flags[:2])}` {peer.wall:.1f} s"
    report(job, f"{peer.wall / ours.wall:.1f}x", target, detail)


def blocks_beside_bigsnpr():
    job, target = "`blocks`, chr20, K = 100", "10x, at the same optimum"
    prefix = SHARED / "shapeit_chr20" / "shapeit_chr20"
    probe = ["Rscript", "-e", "library(bigsnpr)"]
    if not prefix.parent.is_dir():
        return report(job, "skipped", target, "needs the shapeit_chr20 data")
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        return report(job, "skipped", target, "needs Rscript with bigsnpr")
    with tempfile.TemporaryDirectory() as folder:
        script, answer, table = (Path(folder, name) for name in ("split.R", "answer", "blocks"))
        flags = "--maf", 0.05, "--blocks", 100, "--min-size", 20, "--max-size", 1000
        ours = epiblock("blocks", "--bfile", prefix, *flags, repeats=3, stdout=table)
        script.write_text(BIGSNPR)
        measure("Rscript", script, f"{prefix}.bed", stdout=answer, env={"OMP_NUM_THREADS": "1"})
        seconds, *ends = map(float, answer.read_text().split())
        blocks = pd.read_csv(table, sep="\t")
    detail = (
        f"{ours.wall:.2f} s in all; bigsnpr's two calls {seconds:.1f} s; cost "
        f"{blocks.CUT_R2.sum():.1f}; {(ends == blocks.BP2).sum()} of 100 boundaries the same"
    )
    report(job, f"{seconds / ours.wall:.1f}x", target, detail)


def streaming(command):
    """The variant table's own memory is what a run on its first few variants takes."""
    runs = []
    for variants in (100_000, 1_000_000):
        arguments = command, "--bfile", dataset(500, variants)
        table = epiblock(*arguments, "--to-bp", 100 * SPACING)
        runs.append((epiblock(*arguments, repeats=1), table))
    (small, small_table), (large, large_table) = runs
    job = f"`{command}`, 500 x 1,000,000 against 100,000"
    detail = f"{large.wall:.2f} s and {small.wall:.2f} s"
    report(f"{job}: time", f"{large.wall / small.wall:.1f}x", "at most 11x", detail)
    report(
        f"{job}: memory",
        f"+{large.megabytes - small.megabytes:.0f} MB",
        f"the variant table's +{large_table.megabytes - small_table.megabytes:.0f} MB",
        f"{large.megabytes:.0f} MB and {small.megabytes:.0f} MB",
    )


def main():
    for kind in ("genotype", "haplotype"):
        tag_beside_plink(f"`tag --ld {kind}`, 2,500 x 200,000", dataset(2500, 200_000), kind, "10x")
    blocks_beside_bigsnpr()
    streaming("tag")
    streaming("blocks")
    for name, prefix in {
        "2,500 x 30,000, rare variants too": dataset(2500, 30_000, least_maf=0.0002),
        "2,500 x 30,000, 10% missing": dataset(2500, 30_000, missing=0.1),
        "200 x 100,000": dataset(200, 100_000),
        "50,000 x 3,000": dataset(50_000, 3000),
        "2,500 x 100,000 on 2,000 contigs": dataset(2500, 100_000, contigs=2000),
    }.items():
        tag_beside_plink(f"`tag`, {name}", prefix, "haplotype")
