"""Follow a path of λ with several solvers at once, which share each sweep over the genotypes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from epiblock.methods.brsvm.objective import levels_of
from epiblock.methods.brsvm.solver import Solution, Solver
from epiblock.runtime.pool import ordered_map

RIDGE_ALPHA = 0.05
# Smaller fits spend their time in Python, where threads only wait for each other.
LEAST_THREADED_BYTES = 1 << 16


def start_path(solvers: Sequence[Solver]) -> float:
    """Prepare new solvers of one design, and return the λ at which the first leaves zero."""
    design, objective = solvers[0].design, solvers[0].objective
    swept = design.genotypes.sweep(np.array([solver.dual for solver in solvers]))
    for solver, correlations in zip(solvers, swept):
        solver.correlations = correlations
    if objective.is_ridge:
        return float(np.abs(swept[0]).max() / RIDGE_ALPHA)
    penalty = objective.whole_penalty(design.block_starts, 1.0)
    return float(levels_of(penalty, swept[0], 0.0).max())


def follow_path(solvers: Sequence[Solver], strengths: Iterable[float]) -> Iterator[list[Solution]]:
    """Yield every solver's solution at each λ in turn."""
    genotypes = solvers[0].design.genotypes
    each = map if genotypes.planes.nbytes < LEAST_THREADED_BYTES else ordered_map
    for strength in strengths:
        pending = [solver for solver in solvers if not solver.begin(float(strength))]
        while pending:
            for _ in each(Solver.improve, pending):
                pass
            swept = genotypes.sweep(np.array([solver.dual for solver in pending]))
            pending = [solver for solver, row in zip(pending, swept) if not solver.certify(row)]
        yield [solver.solution for solver in solvers]
