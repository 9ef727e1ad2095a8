"""The LD-SVM paper's experiments, through the commands that users run."""

from typing import NamedTuple

import pandas as pd
from common import WORK, epiblock

RATES, TABLE_RATE = ("2e-8", "2e-7", "2e-6"), "2e-7"
SAMPLES, SNPS = 10_000, 8000
# Comparing the six models takes up to a minute.
REPLICATES = {"2e-8": 3, "2e-7": 8, "2e-6": 3}
FOLDS, MOST_WEIGHTS = 3, 1000  # Below the defaults, which take several times as long.
MANHATTAN = {"BRSVM": "br", "L1SVM": "l1"}
SQUARED = "BRSVM, squared norm"


class Fits(NamedTuple):
    rows: pd.DataFrame  # For each replicate and model.
    scores: pd.DataFrame  # Of the test samples.
    weights: dict  # Of the first replicate: for each model of MANHATTAN, and the truth.


def classifiers(rate):
    rows, scores, weights, genome = [], [], {}, WORK / "genome"
    blocks, status, predictions, truth, metrics = (
        WORK / f"{name}.tsv" for name in ("blocks", "status", "predictions", "truth", "metrics")
    )
    sizes = "--samples", SAMPLES, "--snps", SNPS, "--recombination", rate
    epiblock("simulate", "coalescent", *sizes, "--seed", 1, "--make-bed", genome)
    epiblock("blocks", "--bfile", genome, "--method", "reverse-delete", "--out", blocks)
    tuning = "--folds", FOLDS, "--max-nonzero", MOST_WEIGHTS
    for seed in range(1, REPLICATES[rate] + 1):
        study = "--bfile", genome, "--blocks", blocks, "--seed", seed
        epiblock("simulate", "phenotype", *study, "--out", status, "--truth", truth)
        fit = "brsvm", *study, "--pheno", status, "--class-weight", "none"
        found = epiblock(*fit, "--compare", *tuning, "--predictions", predictions)
        tested = read(predictions).query("SET == 'test'")
        scores.append(tested[["MODEL", "PHENO", "SCORE"]].assign(SEED=seed))
        if rate == TABLE_RATE:
            epiblock(*fit, "--block-norm", "squared", *tuning, "--metrics", metrics)
            values = read(metrics).set_index("METRIC").VALUE.rename(str.upper)
            found.loc[len(found)] = [SQUARED, *values[found.columns[1:]]]
        if (rate, seed) == (TABLE_RATE, 1):
            weights["truth"] = read(truth)
            for model, penalty in MANHATTAN.items():
                weights[model] = epiblock(*fit, "--penalty", penalty, *tuning)
        rows.append(found.assign(SEED=seed, CAUSAL=len(read(truth)), BLOCKS=len(read(blocks))))
    return Fits(pd.concat(rows), pd.concat(scores), weights)


def read(path):
    return pd.read_csv(path, sep="\t")
