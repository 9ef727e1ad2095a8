"""Null hits of every test of `epistasis`, as a multiple of the nominal number.

Each figure is the largest of the ratios at P = 0.05, 0.01 and 0.001, among the levels at which at
least 200 hits are expected (so its standard error is at most 7%). It takes about ten minutes.
"""

import sys

import numpy as np

from epiblock.methods.epistasis.tester import LOG_P, Tester, rank_normalise
from epiblock.study.coding import Coding

LEVELS = np.array([0.05, 0.01, 0.001])
BANDS = ((0.01, 0.05), (0.05, 0.1), (0.1, 0.2), (0.2, 0.35), (0.35, 0.5))
VARIANTS, STUDIES = 600, 40


def study(rng, samples, kind, covariates):
    """A phenotype that depends on the first covariate, if there are any."""
    matrix = rng.normal(size=(samples, covariates))
    liability = 0.7 * matrix[:, :1].sum(axis=1) + rng.logistic(size=samples)
    if kind == "skewed trait":
        return np.exp(liability / 1.8), matrix
    return 1.0 * (liability > np.quantile(liability, 0.5 if kind == "50% cases" else 0.9)), matrix


def ratios(samples, kind, covariates, band, pairs, default, by_snp=False):
    rng, is_status = np.random.default_rng(1), kind != "skewed trait"
    hits, tests = np.zeros((len(Coding), len(LEVELS))), np.zeros((len(Coding), 1))
    for _ in range(STUDIES):
        y, matrix = study(rng, samples, kind, covariates)
        y = rank_normalise(y, matrix) if default and not is_status else y
        limits = (rng.uniform(*band, (VARIANTS, 1)) * 65536).astype(np.uint16)
        genotypes = (
            rng.integers(65536, size=(2, VARIANTS, samples), dtype=np.uint16) < limits
        ).sum(0, np.int8)
        chosen = rng.integers(VARIANTS // 2, size=(2, pairs // STUDIES)) + np.array(
            [[0], [VARIANTS // 2]]
        )
        for k, coding in enumerate(Coding):
            tester = Tester(coding, y, is_status, default, matrix, by_snp)
            log_p = tester.bind_genotypes(genotypes).test(*chosen).results[:, LOG_P]
            hits[k] += (log_p[:, None] <= np.log(LEVELS)).sum(axis=0)
            tests[k] += np.isfinite(log_p).sum()
    expected = tests * LEVELS
    return np.where(expected >= 200, hits / np.maximum(expected, 1), -1).max(axis=1)


def print_table(
    title, covariates, pairs, default=True, bands=BANDS, sizes=(400, 4000), by_snp=False
):
    print(f"\n{title}\n\n| Samples | Phenotype | Test |", *(f"{a}-{b} |" for a, b in bands))
    print("|---" * (3 + len(bands)) + "|")
    for samples in sizes:
        for kind in ("50% cases", "10% cases", "skewed trait"):
            count = pairs * 400 // samples if covariates else pairs
            table = [
                ratios(samples, kind, covariates, band, count, default, by_snp) for band in bands
            ]
            for coding, row in zip(Coding, np.transpose(table)):
                cells = (f"{ratio:.2f} |" if ratio >= 0 else "- |" for ratio in row)
                print(f"| {samples:,} | {kind} | {coding} |", *cells, flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["default", "covariates", "by-snp", "uncorrected"]
    if "default" in parts:
        print_table("Defaults, by MAF", 0, 1_000_000)
    if "covariates" in parts:
        print_table(
            "Defaults with ten covariates, by MAF", 10, 240_000, bands=((0.05, 0.2), (0.2, 0.5))
        )
    if "by-snp" in parts:
        bands = (0.05, 0.2), (0.2, 0.5)
        print_table("--covar-by-snp with five, by MAF", 5, 24_000, True, bands, (400,), True)
    if "uncorrected" in parts:
        print_table("--plain-p or --raw-trait, by MAF", 0, 1_000_000, False, sizes=(400,))
