"""Time one solver on one problem, with the genotypes in memory and any compilation done.

    python brsvm_solvers.py SOLVER PROBLEM.npz [GAP]

It prints the CPU seconds, the mean objective over the path (worked out here from the weights) and
the last number of weights. Each solver returns a function that gives (weights, intercept) for each
λ. The peers keep their default tolerances.
"""

import sys
import time
import warnings
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SECONDS_FOR_REPEATS, MOST_REPEATS = 2, 9


def epiblock(problem, gap):
    from epiblock.methods.brsvm.design import Design, Genotypes
    from epiblock.methods.brsvm.objective import LOSSES, Objective
    from epiblock.methods.brsvm.path import follow_path, start_path
    from epiblock.methods.brsvm.solver import Solver
    from epiblock.study.fileset import open_fileset

    samples, variants = problem.x.shape
    fileset = open_fileset(Path(problem.prefix))
    genotypes = Genotypes.read(fileset, np.arange(samples), np.arange(variants))
    design = Design.of(genotypes, problem.starts, np.empty((samples, 0)))
    y, shares = genotypes.padded(problem.y), genotypes.padded(np.full(samples, 1 / samples))

    def solve():
        solver = Solver(
            design, Objective(LOSSES[problem.loss], problem.alpha), y, shares, float(gap)
        )
        start_path([solver])
        return [
            (np.bincount(found.rows, found.weights, variants), found.fixed_weights[0])
            for (found,) in follow_path([solver], problem.strengths)
        ]

    solve()
    return solve


def adelie(problem):
    """On a dense matrix, which it solves at least as fast as its own genotype format."""
    import adelie

    x = np.asfortranarray(problem.x, np.float64)

    def solve():
        state = adelie.grpnet(
            x,
            adelie.glm.binomial((problem.y + 1) / 2),
            groups=problem.starts[:-1],
            lmda_path=problem.strengths,
            early_exit=False,
            progress_bar=False,
        )
        return list(zip(state.betas.toarray(), state.intercepts))

    return solve


def skglm(problem):
    from skglm import datafits, penalties, solvers

    x, starts = np.asfortranarray(problem.x, np.float64), problem.starts.astype(np.int32)
    groups = starts, np.arange(x.shape[1], dtype=np.int32)

    def solve(strengths=problem.strengths):
        path = [np.zeros(x.shape[1] + 1)]
        for strength in strengths:
            if problem.alpha == 1:
                solver, loss = solvers.ProxNewton(fit_intercept=True), datafits.Logistic()
                penalty = penalties.L1(strength)
            else:
                solver = solvers.GroupProxNewton(fit_intercept=True)
                loss = datafits.LogisticGroup(*groups)
                penalty = penalties.WeightedGroupL2(strength, np.sqrt(np.diff(starts)), *groups)
            last = path[-1].copy()
            scores = x[:, last[:-1] != 0] @ last[:-1][last[:-1] != 0] + last[-1]
            path.append(solver.solve(x, problem.y, loss, penalty, last, scores)[0])
        return [(found[:-1], found[-1]) for found in path[1:]]

    solve(problem.strengths[:3])
    return solve


def liblinear(problem):
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    x = csr_array(problem.x).astype(np.float64)

    def solve():
        # It has no warm start, and it penalises the intercept unless that is scaled up.
        settings = {
            "solver": "liblinear",
            "l1_ratio": 1,
            "intercept_scaling": 10,
            "random_state": 1,
        }
        fits = (
            LogisticRegression(C=1 / (len(problem.y) * strength), **settings).fit(x, problem.y)
            for strength in problem.strengths
        )
        return [(fit.coef_[0], fit.intercept_[0]) for fit in fits]

    return solve


def clarabel(problem):
    import cvxpy as cp
    from scipy.sparse import csr_array

    x = csr_array(problem.x).astype(np.float64)

    def solve():
        weights, intercept = cp.Variable(x.shape[1]), cp.Variable()
        loss = cp.mean(cp.pos(1 - cp.multiply(problem.y, x @ weights + intercept)))
        blocks = sum(np.sqrt(b - a) * cp.norm2(weights[a:b]) for a, b in pairwise(problem.starts))
        penalty = (1 - problem.alpha) * blocks + problem.alpha * cp.norm1(weights)
        cp.Problem(cp.Minimize(loss + problem.strengths[0] * penalty)).solve(solver="CLARABEL")
        return [(weights.value, intercept.value)]

    return solve


def objective(problem, strength, weights, intercept):
    margins = problem.y * (problem.x[:, weights != 0] @ weights[weights != 0] + intercept)
    losses = np.maximum(0, 1 - margins) if problem.loss == "hinge" else np.logaddexp(0, -margins)
    blocks = np.sqrt(np.diff(problem.starts) * np.add.reduceat(weights**2, problem.starts[:-1]))
    penalty = (1 - problem.alpha) * blocks.sum() + problem.alpha * np.abs(weights).sum()
    return losses.mean() + strength * penalty


def main(solver, path, *settings):
    warnings.simplefilter("ignore")
    stored = np.load(path).items()
    problem = SimpleNamespace(**{key: one if one.ndim else one.item() for key, one in stored})
    solve, seconds = globals()[solver](problem, *settings), []
    while sum(seconds) < SECONDS_FOR_REPEATS and len(seconds) < MOST_REPEATS:
        started = time.process_time()
        found = solve()
        seconds.append(time.process_time() - started)
    values = [objective(problem, strength, *fit) for strength, fit in zip(problem.strengths, found)]
    print(min(seconds), np.mean(values), np.count_nonzero(found[-1][0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
