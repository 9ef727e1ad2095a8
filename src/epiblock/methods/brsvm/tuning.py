"""Fit one model: at a given λ, or at the one that cross-validation prefers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from epiblock.kernels.products import Floats
from epiblock.methods.brsvm import measures
from epiblock.methods.brsvm.hessian import require_room
from epiblock.methods.brsvm.objective import LOSSES, Objective
from epiblock.methods.brsvm.path import follow_path, start_path
from epiblock.methods.brsvm.solver import Solution, Solver
from epiblock.methods.brsvm.training import Training
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.brsvm_options import Fitting

PATH = np.geomspace(1, 1e-3, 67)  # As shares of the λ at which the first weight leaves zero.
APPROACH = 0.7  # The step towards a given λ.
# The steps that the path goes on after the last gain that mattered, by whether the model has since
# (grown, got worse). While a few strong blocks are the whole model, the merit cannot move.
PATIENCE = {(True, True): 2, (True, False): 3, (False, True): 10, (False, False): 30}
MORE_WEIGHTS, FEW_BLOCKS, MORE_BLOCKS, MANY_BLOCKS = 100, 5, 20, 50
# With many samples on the hinge loss's margin, the working set grows though the model does not.
GROWN_COST = 1100**3 / 3
LEAST_GAIN, LEAST_FALL = 0.1, 0.5  # In standard errors.
# Without --max-nonzero, the path ends where a Newton step costs as much as 2,000 dense weights.
DENSE_WEIGHTS = 2000
MOST_COST = DENSE_WEIGHTS**3 / 3
# One of many λ will beat the empty model by chance, but seldom by this many standard errors.
CHANCE = 3.5


class Point(NamedTuple):
    """One λ of the path."""

    solution: Solution  # On all training samples.
    blocks: int  # With weights. The l1 penalty knows no blocks, so there each weight counts.
    merit: float  # The cross-validated AUC, or R2 of a quantitative trait.
    errors: Floats  # Each sample's part in the merit's error.
    cost: float  # Of the dearest last Newton step, the folds' included.

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.errors))


@dataclass(frozen=True)
class Fit:
    fitting: Fitting
    solution: Solution
    path: list[Point] = field(default_factory=list)
    chosen: Point | None = None


def is_balanced(training: Training, fitting: Fitting) -> bool:
    default = "none" if fitting.lambda_ else "balanced"
    return training.is_status and (fitting.class_weight or default) == "balanced"


def _alpha(fitting: Fitting) -> float:
    return {"br": fitting.alpha, "ubr": 0.0, "l1": 1.0}[fitting.penalty]


def new_solver(training: Training, fitting: Fitting, held_out: int = -1) -> Solver:
    """A solver for the training samples outside one fold, with the covariates already fitted."""
    y, shares = training.y, (training.folds != held_out).astype(np.float64)
    if is_balanced(training, fitting):
        shares /= np.where(y == 1, shares @ y, shares @ (1 - y))
    alpha = _alpha(fitting)
    objective = Objective(
        LOSSES[fitting.loss], alpha, fitting.block_norm == "squared" and alpha < 1
    )
    if alpha == 0:  # Whole blocks enter, or with a ridge penalty all of them.
        starts = training.design.block_starts
        require_room(
            training.design, int(starts[-1] if objective.is_ridge else np.diff(starts).max())
        )
    padded = training.design.genotypes.padded
    targets = padded(2 * y - 1 if training.is_status else y)
    return Solver(training.design, objective, targets, padded(shares / shares.sum()), fitting.gap)


def fit_model(training: Training, fitting: Fitting) -> Fit:
    if fitting.lambda_:
        return Fit(fitting, _fit_at(training, fitting, fitting.lambda_))
    path, ending = _cross_validate(training, fitting)
    chosen = path[choose(path, fitting.select)]
    best = path[_best(path)]
    if chosen is path[0] and len(path) > 1:
        weights = " --class-weight balanced" if is_balanced(training, fitting) else ""
        remedy = f" To fit that, use --lambda {best.solution.strength:.6g}{weights}."
        log.info(
            f"No λ beat the sparsest model by more than chance allows, so that one is kept: its "
            f"cross-validated {'AUC' if training.is_status else 'R2'} is {chosen.merit:.3f}, and "
            f"the best was {best.merit:.3f}.{'' if best is chosen else remedy}"
        )
    if best is path[-1] and ending:
        log.warn(f"the best λ is the last one tried: {ending}.")
    return Fit(fitting, chosen.solution, path, chosen)


def _fit_at(training: Training, fitting: Fitting, strength: float) -> Solution:
    solver = new_solver(training, fitting)
    top = max(strength, start_path([solver]))
    steps = int(np.log(strength / top) / np.log(APPROACH))
    with log.progress("Fitting", steps + 1) as advance:
        for _ in follow_path([solver], strength / APPROACH ** np.arange(steps, -1, -1)):
            advance(1)
    if not solver.solution.gap <= fitting.gap:
        raise _not_converged(solver.solution, fitting, "Raise --lambda or --gap")
    return solver.solution


def _not_converged(solution: Solution, fitting: Fitting, remedy: str) -> DataError:
    return DataError(
        f"the fit at λ = {solution.strength:.6g} stopped at a duality gap of {solution.gap:.2g}, "
        f"above {fitting.gap:g}. {remedy}."
    )


def fold_paths(training: Training, fitting: Fitting) -> Iterator[list[Solution]]:
    """For each λ of the path, the solution on all training samples and then that of each fold."""
    solvers = [new_solver(training, fitting, fold) for fold in range(-1, fitting.folds)]
    strengths = max(start_path(solvers), 1e-12) * PATH
    # A fold's weights may leave zero earlier, but the first point stands for the empty model.
    yield next(follow_path(solvers[:1], strengths[:1])) + [solver.null for solver in solvers[1:]]
    yield from follow_path(solvers, strengths[1:])


def judge(training: Training, fitting: Fitting, solutions: list[Solution]) -> Point:
    """Score each fold's solution on the samples that it left out."""
    merit, errors = 0.0, np.empty(len(training.y))
    for fold, solution in enumerate(solutions[1:]):
        held = np.flatnonzero(training.folds == fold)
        y, scores = training.y[held], solution.scores[held]
        if training.is_status:
            part, errors[held] = measures.auc(y, scores)
        else:
            part, errors[held] = measures.explained(y, scores, float(training.y.var()))
        merit += part
    rows = solutions[0].rows
    blocks = np.unique(training.design.blocks_of(rows)) if _alpha(fitting) < 1 else rows
    folds, cost = len(solutions[1:]), max(solution.cost for solution in solutions)
    return Point(solutions[0], len(blocks), merit / folds, errors / folds, cost)


def _cross_validate(training: Training, fitting: Fitting) -> tuple[list[Point], str]:
    """The path, and why it ended if that is worth a warning."""
    path: list[Point] = []
    with log.progress("Cross-validating", len(PATH)) as advance:
        for solutions in fold_paths(training, fitting):
            worst = max(solutions, key=lambda solution: solution.gap)
            if not worst.gap <= fitting.gap:
                remedy = "Leave out covariates that separate the samples, or raise --gap"
                if not path:
                    raise _not_converged(worst, fitting, remedy)
                log.warn(str(_not_converged(worst, fitting, "The path ends before it")))
                return path, ""
            size = len(solutions[0].rows)
            has_grown = bool(path) and size > len(path[0].solution.rows)
            if has_grown and size > (fitting.max_nonzero or np.inf):
                if not any(len(point.solution.rows) for point in path):
                    remedy = "Raise it" + (", or use --penalty l1" if _alpha(fitting) < 1 else "")
                    log.warn(
                        f"the smallest model has {size:,} weights, over --max-nonzero. {remedy}."
                    )
                return path, ""
            path.append(judge(training, fitting, solutions))
            if is_past_best(path, len(training.design.block_starts) - 1):
                return path, ""
            is_slow = size > DENSE_WEIGHTS and solutions[0].most_cost > MOST_COST
            if has_grown and is_slow and not fitting.max_nonzero:
                return path, f"past {size:,} weights it is slow. A higher --max-nonzero goes on"
            advance(1)
    return path, "give a smaller one with --lambda"


def _best(path: list[Point]) -> int:
    return int(np.argmax([point.merit for point in path]))


def is_past_best(path: list[Point], all_blocks: int) -> bool:
    gained, last = 0, path[-1]
    for step, point in enumerate(path):
        if point.merit > path[gained].merit + LEAST_GAIN * point.standard_error:
            gained = step
    is_grown = len(last.solution.rows) >= len(path[gained].solution.rows) + MORE_WEIGHTS
    is_grown &= last.blocks >= min(MANY_BLOCKS, all_blocks / 2, path[gained].blocks + MORE_BLOCKS)
    is_grown |= last.cost > GROWN_COST
    best = path[_best(path)]
    is_worse = last.merit < best.merit - LEAST_FALL * last.standard_error
    # A hinge fit can collapse onto one strong SNP for a while, which is no overfitting.
    is_worse &= is_grown or last.blocks > best.blocks + FEW_BLOCKS
    return len(path) - 1 - gained >= PATIENCE[is_grown, is_worse]


def choose(path: list[Point], select: str, chance: float = CHANCE) -> int:
    best, empty = path[_best(path)], path[0]
    # Beside covariates, a true gain stands out most while the weights are still small.
    gains = ((p.merit - empty.merit, np.linalg.norm(p.errors - empty.errors)) for p in path)
    if not any(gain > chance * error + 1e-12 for gain, error in gains):
        return 0
    enough = best.merit - (best.standard_error if select == "1se" else 0)
    return next(k for k, point in enumerate(path) if point.merit >= enough)
