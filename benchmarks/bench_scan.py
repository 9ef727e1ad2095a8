"""`epistasis` beside PLINK 1.9 and statsmodels.

PLINK scans the whole study for the first row. Its time is proportional to the pairs, so for the
others it scans the first variants only and is scaled up.
"""

import functools
import os
import shutil
import time
from pathlib import Path

import numpy as np
from harness import DATA, epiblock, measure, report
from support import random_genotypes, write_fileset

MAX_P = 5e-6
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+sse4.2",
}


def dataset(samples, variants, missing=0.0, maf=(0.05, 0.5)):
    """Independent variants, a balanced null status, a normal trait and ten covariates."""
    prefix = DATA / f"scan_{samples}_{variants}_{missing}_{maf[1]}".replace(".", "p")
    if not prefix.with_suffix(".done").exists():
        rng = np.random.default_rng(1)
        parts = [random_genotypes(rng, 500, samples, missing, maf) for _ in range(variants // 500)]
        write_fileset(prefix, np.vstack(parts), rng.integers(1, 3, samples))
        for suffix, columns in ((".trait", 1), (".covar", 10)):
            with open(prefix.with_suffix(suffix), "w") as file:
                for k, row in enumerate(rng.normal(size=(samples, columns)).round(5)):
                    print(f"f{k}", f"s{k}", *row, file=file)
        prefix.with_suffix(".done").touch()
    return prefix


def pairs(variants):
    return variants * (variants - 1) / 2


@functools.cache
def plink_seconds(prefix, variants, sampled, *flags, threads=1):
    def scan(count):
        return measure(
            *("plink1.9", "--bfile", prefix, "--chr", 1, "--to-bp", 1000 * count, *flags),
            *("--epi1", MAX_P, "--allow-no-sex", "--memory", 4000, "--threads", threads),
            *("--out", DATA / "plink"),
        ).wall

    if sampled == variants:
        return scan(variants)
    start = scan(10)
    return start + (scan(sampled) - start) * pairs(variants) / pairs(sampled)


def compare(job, target, prefix, variants, peer, *flags, **options):
    ours = epiblock("epistasis", "--bfile", prefix, "--max-p", MAX_P, *flags, **options)
    detail = (
        f"{ours.wall:.2f} s against {peer:,.0f} s; {pairs(variants) / ours.wall / 1e6:.0f} million "
        f"pairs/s; {ours.megabytes:.0f} MB"
    )
    report(job, f"{peer / ours.wall:,.1f}x PLINK", target, detail)
    return ours


def boost(job, target, samples, variants, sampled, threads=1, env=None, **data):
    prefix = dataset(samples, variants, **data)
    peer = plink_seconds(prefix, variants, sampled, "--fast-epistasis", "boost", threads=threads)
    label = f"{samples:,} x {variants:,}, {job}"
    return compare(label, target, prefix, variants, peer, threads=threads, env=env, repeats=3)


def genotypic():
    one = boost("no missing calls", "20x", 4000, 30000, 30000)
    two = boost("two threads each", "20x", 4000, 30000, 8000, threads=2)
    report("Two threads against one", f"{one.wall / two.wall:.2f}x", "1.8x")
    boost("compiled for AVX2", "5x", 4000, 30000, 30000, env=AVX2)
    boost("1% missing calls", "12x", 4000, 30000, 6000, missing=0.01)
    boost("10% missing calls", "", 4000, 30000, 6000, missing=0.1)
    boost("MAF under 5%", "", 4000, 30000, 6000, maf=(0.002, 0.05))
    boost("no missing calls", "", 500, 30000, 8000)
    boost("no missing calls", "", 50000, 10000, 2500)


def additive():
    prefix = dataset(4000, 30000)
    trait = "--pheno", prefix.with_suffix(".trait")
    peer = plink_seconds(prefix, 30000, 500, "--epistasis")
    compare("Additive, status", "300x", prefix, 30000, peer, "--test", "additive")
    peer = plink_seconds(prefix, 30000, 2000, "--epistasis", *trait)
    compare("Additive, trait", "15x", prefix, 30000, peer, "--test", "additive", *trait)


def statsmodels_seconds(covariates):
    """Both fits of one pair's test."""
    import statsmodels.api as sm
    from epistasis_reference import designs

    rng = np.random.default_rng(2)
    timings = []
    for _ in range(15):
        y, genotypes = (
            rng.integers(2, size=len(covariates)),
            random_genotypes(rng, 2, 4000, 0, (0.2, 0.5)),
        )
        both = designs(*genotypes, "genotypic", covariates)
        started = time.perf_counter()
        for design in both:
            sm.GLM(y, design, family=sm.families.Binomial()).fit()
        timings.append(time.perf_counter() - started)
    return np.median(timings)


def covariates():
    prefix = dataset(4000, 30000)
    flags = "--covar", prefix.with_suffix(".covar"), "--region1", "1:1-300000"
    ours = epiblock("epistasis", "--bfile", prefix, *flags).wall / pairs(300)
    peer = statsmodels_seconds(np.loadtxt(prefix.with_suffix(".covar"), usecols=range(2, 12)))
    detail = f"{ours * 1e6:.0f} microseconds a pair against {peer * 1e3:.1f} ms"
    report("Ten covariates, 44,850 pairs", f"{peer / ours:.0f}x statsmodels", "50x", detail)


def by_range():
    """Two 100-variant genes. An interaction is planted, so that no draw is spared."""
    rng = np.random.default_rng(3)
    genotypes = random_genotypes(rng, 200, 4000)
    signal = 3.0 * ((genotypes[0] > 0) ^ (genotypes[150] > 0)) + rng.logistic(size=4000)
    plain = dataset(4000, 30000)
    for kind, y, draws, flags in (
        ("status", 1 + (signal > np.median(signal)), 50000, []),
        ("trait", signal.round(4), 15000, ["--pheno", plain.with_suffix(".trait")]),
    ):
        prefix = write_fileset(DATA / "by_range", genotypes, y, [1] * 100 + [2] * 100)
        job = "--region1", 1, "--region2", 2, "--by-range", "--perm", draws
        each = epiblock("epistasis", "--bfile", prefix, *job).wall / (draws * 100 * 100)
        variants = 30000 if kind == "status" else 15000
        job = "--chr", 1, "--to-bp", variants * 1000, "--max-p", MAX_P, *flags
        scan = epiblock("epistasis", "--bfile", plain, *job).wall / pairs(variants)
        detail = f"{each * 1e9:.1f} ns a draw and pair against {scan * 1e9:.1f} ns"
        report(f"--by-range, {kind}", f"{each / scan:.2f}x a scanned pair", "at most 3x", detail)


def dense_output():
    """Ten million rows, beside pandas writing the same table."""
    import pandas as pd

    from epiblock.output.columns import Text
    from epiblock.output.table import write_table

    prefix, out = dataset(4000, 30000), DATA / "dense.tsv"
    job = "epistasis", "--bfile", prefix, "--max-p", 1, "--region1"
    ours = epiblock(*job, "1:1-4473000", "--out", out, repeats=1)
    frame = pd.read_csv(out, sep="\t", nrows=500_000)
    started = time.perf_counter()
    frame.to_csv(os.devnull, sep="\t", index=False, float_format="%.6g")
    peer = time.perf_counter() - started
    columns = {
        name: Text.of(column) if name.startswith("SNP") else column.to_numpy()
        for name, column in frame.items()
    }
    for _ in range(2):  # The first loads the kernels.
        started = time.perf_counter()
        write_table(Path(os.devnull), list(columns), [columns])
        writing = time.perf_counter() - started
    out.unlink()
    detail = f"{writing:.2f} s against {peer:.1f} s"
    report("Writing 500,000 rows", f"{peer / writing:.1f}x pandas.to_csv", "5x", detail)
    report("Testing and writing 10 million rows", ours)


def main():
    if shutil.which("plink1.9"):
        genotypic()
        additive()
    else:
        report("Scans beside PLINK", "skipped", detail="needs plink1.9")
    covariates()
    by_range()
    dense_output()
