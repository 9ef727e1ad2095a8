"""The solver and its kernels, against plain numpy and cvxpy."""

from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest
from support import random_genotypes, write_fileset

from epiblock.kernels.newton import PenaltyHessian, add_penalty_hessian, penalty_hessian
from epiblock.methods.brsvm import hessian as hessian_module
from epiblock.methods.brsvm import solver as solver_module
from epiblock.methods.brsvm.design import Design, Genotypes
from epiblock.methods.brsvm.hessian import Factor, Gram, Iteration, SampleFactor
from epiblock.methods.brsvm.objective import LOSSES, Objective
from epiblock.methods.brsvm.path import follow_path, start_path
from epiblock.methods.brsvm.solver import Solver
from epiblock.study.fileset import open_fileset

PENALTIES = [(1.0, False), (0.5, False), (0.0, False), (0.5, True), (0.0, True)]


def make_design(folder, calls, starts=None, covariates=None):
    """The design, and its mean-imputed (samples, variants) matrix."""
    variants, samples = calls.shape
    fileset = open_fileset(write_fileset(folder / "set", calls))
    genotypes = Genotypes.read(fileset, np.arange(samples), np.arange(variants))
    starts = np.array([0, variants] if starts is None else starts)
    covariates = np.empty((samples, 0)) if covariates is None else covariates
    means = np.ma.masked_less(calls, 0).mean(axis=1).filled(0)
    return Design.of(genotypes, starts, covariates), np.where(calls < 0, means[:, None], calls).T


def make_solver(design, objective, y, shares, tolerance):
    padded = design.genotypes.padded
    solver = Solver(design, objective, padded(y), padded(shares), tolerance)
    return solver, start_path([solver])


def reference(loss, alpha, squared, strength, starts, x, covariates, y, shares):
    """The objective in cvxpy, with its weights and its intercept and covariate slopes."""
    weights, fixed = cp.Variable(x.shape[1]), cp.Variable(1 + covariates.shape[1])
    scores = x @ weights + np.column_stack([np.ones(len(y)), covariates]) @ fixed
    losses = {
        "hinge": cp.pos(1 - cp.multiply(y, scores)),
        "logistic": cp.logistic(-cp.multiply(y, scores)),
        "squared": cp.square(y - scores) / 2,
    }
    norm = cp.sum_squares if squared else cp.norm2
    blocks = sum(np.sqrt(b - a) * norm(weights[a:b]) for a, b in pairwise(starts))
    penalty = strength * ((1 - alpha) * blocks + alpha * cp.norm1(weights))
    return cp.Problem(cp.Minimize(shares @ losses[loss] + penalty)), weights, fixed


@pytest.mark.parametrize("samples", [1, 63, 512, 513, 2500])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_products_match_numpy(tmp_path, samples, missing):
    rng = np.random.default_rng(samples)
    calls = random_genotypes(rng, 75, samples, missing, maf=(0, 1))
    calls[::3] = np.abs(calls[::3])
    design, x = make_design(tmp_path, calls)
    genotypes, rows = design.genotypes, rng.permutation(75)[:41]
    vectors, weights = rng.normal(size=(3, samples)) * [[1], [1e-9], [1e9]], rng.normal(size=41)
    error = genotypes.sweep(genotypes.padded(vectors)) - vectors @ x
    assert (2e-9 * samples * np.abs(vectors).max(axis=1) > np.abs(error).T).all()
    scores = genotypes.scores(rows, weights, np.ones(genotypes.length))[:samples]
    np.testing.assert_allclose(scores, 1 + x[:, rows] @ weights, atol=1e-12)


def test_sums_over_very_many_samples_do_not_overflow():
    samples = 2**20
    planes = np.zeros((1, 2, samples // 64), np.uint64)
    planes[:, 1] = ~np.uint64(0)
    genotypes = Genotypes(planes, None, None, np.full(1, np.nan), samples)
    assert genotypes.sweep(np.ones((1, samples))) == 2 * samples


@pytest.mark.parametrize(("missing", "covariates"), [(0, 0), (0.1, 0), (0.1, 3)])
def test_gram_and_factor_match_numpy(tmp_path, missing, covariates):
    rng = np.random.default_rng(2)
    calls = random_genotypes(rng, 60, 700, missing)
    design, x = make_design(tmp_path, calls, covariates=rng.normal(size=(700, covariates)))
    rows, weights = np.sort(rng.permutation(60)[:37]), rng.choice([0, 0.1, 0.5, 2], 700)
    columns = np.column_stack([design.fixed.T[:700], x[:, rows]])
    expected = columns.T @ (weights[:, None] * columns)
    lower = Gram(design, rows).lower(design.genotypes.padded(weights), 0)
    np.testing.assert_allclose(np.tril(lower), np.tril(expected), atol=1e-5)
    values = rng.normal(size=len(lower))
    solved = Factor(expected, 0.5).solve(values)
    np.testing.assert_allclose(expected @ solved + 0.5 * solved, values, atol=1e-10)


@pytest.mark.parametrize(("alpha", "squared"), PENALTIES)
@pytest.mark.parametrize("form", [SampleFactor, Iteration])
def test_every_form_gives_the_same_step(tmp_path, monkeypatch, form, alpha, squared):
    monkeypatch.setattr(hessian_module, "STEP_ACCURACY", 1e-10)
    rng = np.random.default_rng(4)
    calls, starts = random_genotypes(rng, 300, 200, 0.1), np.arange(0, 301, 10)
    design, _ = make_design(tmp_path, calls, starts, rng.normal(size=(200, 2)))
    rows, curvatures = np.arange(5, 290), design.genotypes.padded(rng.choice([0, 0, 0.01], 200))
    penalty = Objective(0, alpha, squared).penalty(starts, rows, 1.0)
    values = rng.normal(size=len(rows)) * np.where(rows < 100, 0.01, 1)
    bends = PenaltyHessian(penalty.starts, np.empty(len(rows)), np.empty(len(rows)))
    penalty_hessian(penalty, 2.0, values, np.where(np.abs(values) > 0.3, values, 0), bends)
    lower = Gram(design, rows).lower(curvatures, 0)
    add_penalty_hessian(bends, lower)
    descent = rng.normal(size=len(lower))
    expected = np.linalg.solve(np.tril(lower) + np.tril(lower, -1).T + np.eye(288) / 100, descent)
    found = form(design, rows, curvatures, bends, 0.01).solve(descent)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("with_covariates", [False, True])
@pytest.mark.parametrize(("alpha", "squared"), PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_optimum_and_certificate_match_cvxpy(tmp_path, loss, alpha, squared, with_covariates):
    rng = np.random.default_rng(3)
    calls = random_genotypes(rng, 40, 150, 0.05 * with_covariates, linkage=0.7)
    calls[7], calls[21] = calls[6], np.where(calls[2] < 0, -1, 2 - calls[2])
    starts = [0, 1, 5, 12, 13, 20, 31, 40]
    covariates = rng.normal(50, [1, 20], (150, 2))[:, : 2 * with_covariates]
    design, x = make_design(tmp_path, calls, starts, covariates)
    y = x[:, [2, 6, 25]] @ [1, -1, 1] + rng.normal(size=150) + covariates[:, :1].sum(axis=1)
    y = y if loss == "squared" else np.where(y > np.quantile(y, 0.65), 1.0, -1.0)
    shares = rng.choice([0, 1, 3], 150, p=[0.1, 0.7, 0.2]) if with_covariates else np.ones(150)
    shares = shares / shares.sum()
    problem, weights, fixed = reference(
        loss, alpha, squared, 0.012, starts, x, covariates, y, shares
    )
    optimum = problem.solve(solver="CLARABEL")
    for tolerance in (1e-1, 1e-4, 1e-7):
        solver, _ = make_solver(
            design, Objective(LOSSES[loss], alpha, squared), y, shares, tolerance
        )
        (found,) = next(follow_path([solver], [0.012]))
        weights.value = np.bincount(found.rows, found.weights, 40)
        fixed.value = design.to_raw @ found.fixed_weights
        assert found.objective == pytest.approx(problem.objective.value, rel=1e-10)
        assert found.gap <= tolerance
        assert found.objective * (1 - found.gap) <= optimum * (1 + 3e-8)
    assert len(found.rows) > 3


@pytest.mark.parametrize(("alpha", "squared"), PENALTIES)
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_iterated_steps_reach_the_same_optimum(tmp_path, monkeypatch, loss, alpha, squared):
    rng = np.random.default_rng(7)
    calls, starts = random_genotypes(rng, 120, 300, 0.05, linkage=0.9), np.arange(0, 121, 10)
    design, x = make_design(tmp_path, calls, starts, rng.normal(size=(300, 2)))
    y = np.sign(x[:, 3] - x[:, 50] + rng.normal(size=300))
    objective, found = Objective(LOSSES[loss], alpha, squared), []
    monkeypatch.setattr(hessian_module, "LEAST_VARIANTS", 1)
    for cost in (1e9, 0):
        monkeypatch.setattr(hessian_module, "ITERATED_COST", cost)
        solver, _ = make_solver(design, objective, y, np.full(300, 1 / 300), 1e-7)
        found += next(follow_path([solver], [0.005]))
    assert found[0].cost > found[1].cost == 0
    assert found[1].gap <= 1e-7
    assert found[1].objective == pytest.approx(found[0].objective, rel=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_awkward_paths_converge(tmp_path, seed):
    """Few samples, rare variants, few cases, collinear covariates and any unit of a trait."""
    rng = np.random.default_rng(seed)
    samples, variants = rng.choice([20, 90, 600]), rng.choice([3, 40, 400])
    calls = random_genotypes(rng, variants, samples, rng.choice([0, 0.1]), (0.005, 0.5), 0.8)
    starts = np.unique([0, variants, *rng.integers(variants, size=variants // 5)])
    covariates = rng.normal(size=(samples, rng.choice([0, 2])))
    design, x = make_design(tmp_path, calls, starts, np.hstack([covariates, 3 * covariates]))
    loss, (alpha, squared) = seed % 3, PENALTIES[seed % 5]
    y = rng.choice([0, 1]) * x[:, 1] + rng.normal(size=samples)
    if loss == LOSSES["squared"]:
        y = (y + 100) * 10.0 ** rng.integers(-6, 7)
    else:
        y = np.where(y > np.quantile(y, rng.choice([0.5, 0.8])), 1.0, -1.0)
    shares = np.full(samples, 1 / samples)
    solver, top = make_solver(design, Objective(loss, alpha, squared), y, shares, 1e-4)
    path = [found for (found,) in follow_path([solver], top * np.geomspace(1, 0.003, 12))]
    assert max(found.gap for found in path) <= 1e-4
    assert len(path[0].rows) == 0 or (alpha == 0 and squared)


def test_unweighted_hinge_with_few_cases_has_no_spurious_weights(tmp_path):
    rng = np.random.default_rng(5)
    design, _ = make_design(tmp_path, random_genotypes(rng, 60, 1500), np.arange(0, 61, 5))
    y = np.where(rng.random(1500) < 0.2, 1.0, -1.0)
    solver, top = make_solver(design, Objective(0, 0.5), y, np.full(1500, 1 / 1500), 1e-4)
    (found,) = next(follow_path([solver], [top / 20]))
    assert len(found.rows) == 0
    assert found.objective == pytest.approx(2 * np.mean(y > 0), rel=1e-4)


def test_a_fit_that_is_cut_short_says_so(tmp_path, monkeypatch):
    rng = np.random.default_rng(6)
    design, x = make_design(tmp_path, random_genotypes(rng, 200, 300))
    y = np.sign(x[:, 0] - 0.5 + rng.normal(size=300))
    solver, top = make_solver(design, Objective(0, 1.0), y, np.full(300, 1 / 300), 1e-4)
    monkeypatch.setattr(solver_module, "MOST_UPDATES", 1)
    assert next(follow_path([solver], [top / 20]))[0].gap > 0.01
