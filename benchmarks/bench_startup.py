"""What a one-liner waits for: warm start-up beside `import numba`, and each command's first run."""

import sys
import tempfile
from statistics import median

from harness import DATA, PROGRAM, ROOT, measure, report

SAMPLE = ROOT / "sample_data"
STUDY = ("--bfile", SAMPLE / "study")
SMALL = (*STUDY, "--chr", 7, "--to-bp", 87_150_000)
SHARDS = sorted(ROOT.glob("tests/fixtures/shard_format_1.*"))
MADE = ("--seed", 1, "--make-bed", DATA / "startup")
JOBS = {
    "tag": ("tag", *SMALL),
    "epitag": ("epitag", *SMALL),
    "epistasis": ("epistasis", *SMALL),
    "epistasis, screened": ("epistasis", *STUDY, "--max-p", "1e-6", "--adjust"),
    "epistasis --covar": ("epistasis", *SMALL, "--covar", SAMPLE / "covariates.tsv"),
    "blocks": ("blocks", *SMALL),
    "brsvm": ("brsvm", *SMALL),
    "simulate pairs": ("simulate", "pairs", "--samples", 1000, *MADE),
    "simulate coalescent": ("simulate", "coalescent", "--samples", 100, "--snps", 100, *MADE),
    "simulate phenotype": ("simulate", "phenotype", *SMALL, "--seed", 1),
    "power": ("power", "--scenario", 3, "--replicates", 10),
    "merge": ("merge", *SHARDS, "--adjust"),
}
NO_WORK = {
    "--help": (0, "--help"),
    "epistasis --help": (0, "epistasis", "--help"),
    "an unknown flag": (2, "epistasis", "--bfiel", "study"),
    "a value out of range": (2, "epistasis", "--bfile", "study", "--max-p", 2),
    "flags that clash": (2, "epistasis", "--bfile", "study", "--perm", 10),
}
ROUNDS = 5


def beside_numba(job, target, arguments, detail="", **options):
    """The two take turns, so that both meet the same noise."""
    rounds = [
        (measure(PROGRAM, *arguments, **options), measure(sys.executable, "-c", "import numba"))
        for _ in range(ROUNDS)
    ]
    ours, numba = (median(timing.wall for timing in side) for side in zip(*rounds))
    report(job, f"{ours / numba:.2f}x", target, f"{ours:.2f} s against {numba:.2f} s{detail}")


def main():
    for job, (code, *arguments) in NO_WORK.items():
        beside_numba(job, "at most 0.7x", arguments, code=code)
    for job, arguments in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            env = {"EPIBLOCK_CACHE_DIR": cache}
            first = f"; first run {measure(PROGRAM, *arguments, env=env).wall:.1f} s"
            beside_numba(job, "at most 2.5x", arguments, first, env=env)
