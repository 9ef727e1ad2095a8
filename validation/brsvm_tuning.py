"""Choose brsvm's class weights, its tuning measure and its guard against chance.

    python validation/brsvm_tuning.py

Each study has 1,500 training and 4,500 test samples at 200 coalescent SNPs. Eight SNPs are causal.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from epiblock.methods.brsvm import tuning
from epiblock.methods.brsvm.measures import auc
from epiblock.methods.brsvm.results import evaluate
from epiblock.methods.brsvm.training import prepare
from epiblock.runtime import log
from epiblock.study.brsvm_options import Fitting
from epiblock.study.options import Input
from epiblock.study.phenotype import Phenotype
from epiblock.study.study import open_study

FITTING = Fitting(test_fraction=0.75)
REPLICATES, NULL_REPLICATES = 10, 50
GUARDS = (0, 2.5, 3, 3.5, 4)


def new_training(study, heritability, cases, seed):
    rng = np.random.default_rng(seed)
    genetic = rng.normal(size=8) @ study.read(np.sort(rng.choice(study.selected, 8, replace=False)))
    liability = np.sqrt(heritability) * genetic / genetic.std()
    liability += np.sqrt(1 - heritability) * rng.normal(size=len(genetic))
    status = (liability > np.quantile(liability, 1 - cases)).astype(float)
    study = replace(study, phenotype=Phenotype("status", "simulation", "0/1", True, status))
    return prepare(study, [FITTING], None, seed)


def test_auc(training, point):
    scores = evaluate(training, tuning.Fit(FITTING, point.solution)).scores
    return auc(training.study.y[training.is_test], scores[training.is_test])[0]


def by_measure(training, class_weight):
    """The test AUC at the λ that each measure prefers, on the first 30 of the path."""
    fitting, y = replace(FITTING, class_weight=class_weight), training.y
    weights = np.where(y == 1, 1 - y.mean(), y.mean()) if class_weight == "balanced" else None
    path, merits = [], []
    for _, solutions in zip(range(30), tuning.fold_paths(training, fitting)):
        scores = np.array([fold.scores for fold in solutions[1:]])[
            training.folds, np.arange(len(y))
        ]
        margins = (2 * y - 1) * scores
        path.append(tuning.judge(training, fitting, solutions))
        others = np.average([margins > 0, -np.maximum(0, 1 - margins)], axis=1, weights=weights)
        merits.append([path[-1].merit, *others])
    return [test_auc(training, path[best]) for best in np.argmax(merits, axis=0)]


def by_guard(training):
    path = tuning.fit_model(training, FITTING).path
    chosen = [path[tuning.choose(path, "best", guard)] for guard in GUARDS]
    return [[len(point.solution.rows), test_auc(training, point)] for point in chosen]


def print_row(*cells):
    spelt = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(spelt)} |", flush=True)


def main(folder):
    log.quiet = True
    prefix = Path(folder, "genotypes")
    simulate = "simulate coalescent --samples 6000 --snps 200 --seed 1 --quiet --make-bed"
    program = Path(sys.executable).with_name("epiblock")
    subprocess.run([program, *simulate.split(), prefix], check=True, stdout=subprocess.DEVNULL)
    study = open_study(Input(bfile=prefix))

    print_row("Cases", "Heritability", *(f"guard {guard}" for guard in GUARDS))
    for cases in (0.5, 0.1):
        for heritability, runs in ((0, NULL_REPLICATES), (0.03, REPLICATES), (0.15, REPLICATES)):
            found = [by_guard(new_training(study, heritability, cases, k)) for k in range(runs)]
            sizes, areas = np.transpose(found)
            cells = [f"{np.mean(n == 0):.0%} empty, {a.mean():.3f}" for n, a in zip(sizes, areas)]
            print_row(f"{cases:.0%}", str(heritability), *cells)

    print()
    print_row("Cases", "Heritability", "Class weights", "By AUC", "By accuracy", "By hinge loss")
    for cases, heritability in ((0.5, 0.15), (0.1, 0.15), (0.1, 0.5)):
        studies = [new_training(study, heritability, cases, k) for k in range(REPLICATES)]
        for class_weight in ("balanced", "none")[: 1 if cases == 0.5 else 2]:
            found = [by_measure(training, class_weight) for training in studies]
            print_row(f"{cases:.0%}", str(heritability), class_weight, *np.mean(found, axis=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
