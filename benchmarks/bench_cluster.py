"""Biobank sizes, shards, merge, the dry run's accuracy, cold starts and signals."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import DATA, PROGRAM, ROOT, epiblock, measure, report
from support import USER_ENVIRONMENT, random_genotypes, run, write_fileset

GENE = 300  # Variants.
PANDAS_MERGE = """
import sys, pandas as pd
from statsmodels.stats.multitest import multipletests
rows = pd.concat(pd.read_csv(p, sep="\\t", comment="#") for p in sys.argv[1:]).sort_values("P")
rows["P_BONF"], rows["Q_BH"] = (multipletests(rows.P, method=m)[1] for m in ("b", "fdr_bh"))
rows.to_csv(sys.stdout, sep="\\t", index=False, float_format="%.6g")
"""


def fileset(samples, variants, filled=None):
    """A null study of rotated copies of 500 variants. With `filled`, the rest is a file's hole."""
    prefix = DATA / f"cluster_{samples}x{variants}"
    if prefix.with_suffix(".done").exists():
        return prefix
    rng = np.random.default_rng(1)
    pool = np.concatenate([random_genotypes(rng, 50, samples) for _ in range(10)])
    write_fileset(prefix, pool, rng.integers(1, 3, samples))
    rows = np.fromfile(f"{prefix}.bed", np.uint8, offset=3).reshape(len(pool), -1)
    with open(f"{prefix}.bed", "r+b") as bed:
        for k in range(variants) if filled is None else filled:
            bed.seek(3 + k * rows.shape[1])
            bed.write(np.roll(rows[k % len(rows)], k // len(rows) % rows.shape[1]))
        bed.truncate(3 + variants * rows.shape[1])
    with open(f"{prefix}.bim", "w") as bim:
        for k in range(variants):
            bim.write(
                f"{1 + k * 22 // variants}\trs{k * 7919 % 99999989}\t0\t{k * 50 + 50}\tA\tG\n"
            )
    prefix.with_suffix(".done").touch()
    return prefix


def biobank():
    study = ("epistasis", "--bfile", fileset(100_000, 50_000), "--max-p", "5e-6")
    for name, flags in (
        ("shard 7 of 20", ("--parallel", 7, 20)),
        ("200 variants against all, panel by panel", ("--region1", "1:1-10000", "--region2", "@-")),
    ):
        every = Path(f"{study[2]}.bim") if "@-" in flags else os.devnull
        taken = epiblock(*study, *flags, "--memory", 1000, repeats=1, stdin=every)
        measured = f"{taken.megabytes:.0f} MB"
        report(f"100,000 x 50,000: {name}", measured, "at most 1000 MB", f"{taken.wall:.1f} s")

    job = (*study, "--chr", "1-10", "--memory", 700, "--threads", 1)
    plan = run(*job, "--dry-run").stdout.replace(",", "")
    seconds, megabytes = (
        float(re.search(rf"{key}: ([\d.]+)", plan)[1]) for key in ("Time", "Memory")
    )
    taken = measure(PROGRAM, *job)
    detail = f"{seconds:.0f} s and {megabytes:.0f} MB for {taken}"
    report("--dry-run time", f"{seconds / taken.wall - 1:+.0%}", "within 30%", detail)


def two_genes():
    starts = (1_400_000, 3_300_000)
    prefix = fileset(4000, 5_000_000, [start + k for start in starts for k in range(GENE)])
    regions = [f"{1 + k * 22 // 5_000_000}:{k * 50 + 50}-{(k + GENE) * 50}" for k in starts]
    query = epiblock(
        "epistasis", "--bfile", prefix, "--region1", regions[0], "--region2", regions[1]
    )
    read = "import pandas, sys; pandas.read_csv(sys.argv[1], sep='\\t', header=None)"
    pandas = measure(sys.executable, "-c", read, f"{prefix}.bim")
    detail = f"{query.wall:.2f} s and {query.megabytes:.0f} MB; pandas {pandas.wall:.2f} s"
    ratio = f"{query.wall / pandas.wall:.2f}x pandas reading the .bim"
    report("two genes of 5 million variants", ratio, "about 1x", detail)
    if not shutil.which("plink1.9"):
        return report("the same against PLINK", "skipped")
    genes = DATA / "cluster_genes.txt"
    genes.write_text("".join(f"{re.sub('[:-]', ' ', region)} {region}\n" for region in regions))
    sets = ("--extract", "range", genes, "--make-set", genes, "--allow-no-sex")
    test = ("--fast-epistasis", "boost", "set-by-set", "--epi1", 1, "--out", DATA / "cluster_plink")
    plink = measure("plink1.9", "--bfile", prefix, *sets, *test, "--threads", 1, "--memory", 4000)
    report("the same against PLINK", f"{plink.wall / query.wall:.1f}x", "", f"{plink.wall:.2f} s")


def shards(folder):
    scan = ("epistasis", "--bfile", fileset(4000, 40_000))
    cpu = np.array([epiblock(*scan, "--parallel", k, 5).cpu for k in range(1, 6)])
    spread = f"{np.abs(cpu / cpu.mean() - 1).max():.0%}"
    report(
        "CPU time of 5 shards, from their mean", spread, "within 10%", f"{cpu.mean():.1f} s each"
    )

    paths = [folder / f"part.{k}.tsv" for k in (1, 2)]
    for k, path in enumerate(paths, 1):
        run(*scan, "--chr", 1, "--max-p", 1, "--parallel", k, 2, "--out", path)
    ours = epiblock("merge", *paths, "--adjust")
    pandas = measure(sys.executable, "-c", PANDAS_MERGE, *paths)
    detail = f"{ours}; {pandas}"
    report("merge --adjust, 1.7 million rows", f"{pandas.wall / ours.wall:.0f}x pandas", "", detail)


def cold_starts(folder):
    command = ("merge", *ROOT.glob("tests/fixtures/shard_format_1.*"), "--adjust")
    environment = USER_ENVIRONMENT | {"EPIBLOCK_CACHE_DIR": str(folder / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    started = time.perf_counter()
    tasks = [subprocess.Popen([PROGRAM, *command], env=environment, **pipes) for _ in range(50)]
    outputs = [task.communicate()[0] for task in tasks]
    detail = f"{time.perf_counter() - started:.0f} s on {os.cpu_count()} CPUs"
    report("50 cold tasks at once", f"{outputs.count(run(*command).stdout)} right", "50", detail)


def signals(folder):
    """Stop each command at two moments of a long job."""
    study = ("--bfile", fileset(100_000, 50_000))
    jobs = (
        ("tag", *study),
        ("epitag", *study, "--region1", "1:1-30000", "--region2", "1:30001-60000", "--paper"),
        ("epistasis", *study, "--adjust"),
        ("blocks", *study),
        ("brsvm", *study, "--chr", "1-3"),
        (
            "simulate",
            "coalescent",
            "--samples",
            50_000,
            "--snps",
            10**5,
            "--make-bed",
            folder / "s",
        ),
        ("power", "--scenario", 10, "--replicates", 10**6),
    )
    delays = []
    for job in jobs:
        for seconds in (1, 2.5):
            command = map(str, [PROGRAM, *job, "--out", folder / "out", "--quiet"])
            process = subprocess.Popen(list(command), env=USER_ENVIRONMENT)
            time.sleep(seconds)
            assert process.poll() is None, f"{job[0]} ended before the signal"
            sent = time.perf_counter()
            process.terminate()
            process.wait()
            delays.append((time.perf_counter() - sent, job[0]))
            assert not os.listdir(folder)
    slowest, name = max(delays)
    report("SIGTERM to exit, slowest command", f"{slowest:.2f} s", "under 1 s", name)


def main():
    two_genes()
    for measurement in (shards, cold_starts, signals):
        with tempfile.TemporaryDirectory(dir=DATA) as folder:
            measurement(Path(folder))
    biobank()
