"""The fewest tags that cover a graph: an exact set cover for each connected component."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from epiblock.kernels.components import mark_independent
from epiblock.kernels.cover import UNTAGGED, Cover, Flags, Graph, greedy_cover, refine
from epiblock.kernels.planes import Indices


def minimal_cover(
    graph: Graph, roots: Indices, forced: Indices, forbidden: Flags, seconds: float
) -> tuple[Cover, int]:
    """Also count the components whose cover was not proven smallest within `seconds`."""
    items = len(roots)
    greedy = greedy_cover(graph, any_item=True, forced=forced, forbidden=forbidden)
    greedy = refine(graph, greedy.tags, keep=len(forced))
    is_chosen = np.zeros(items, np.bool_)
    is_chosen[greedy.tags[len(forced) :]] = True
    needy = (greedy.tag_of != UNTAGGED) & (refine(graph, forced).tag_of == UNTAGGED)

    # Items that cannot share a tag need one each, which proves most greedy covers smallest.
    order = np.argsort(np.diff(graph.starts), kind="stable")
    independent = np.zeros(items, np.bool_)
    mark_independent(graph, order[needy[order]], forbidden, independent)
    excess = np.bincount(roots, is_chosen) - np.bincount(roots, independent)

    edges = int(graph.starts[-1])
    reaches = sparse.csr_array(
        (np.ones(edges), graph.neighbours[:edges], graph.starts), [items] * 2
    )
    by_component = np.argsort(roots, kind="stable")
    bounds = np.searchsorted(roots[by_component], np.arange(items + 1))
    unproven = 0
    for root in np.flatnonzero(excess):
        members = by_component[bounds[root] : bounds[root + 1]]
        own = reaches[members][:, members] + sparse.eye_array(len(members), format="csr")
        allowed = ~forbidden[members]
        result = _solve(own[needy[members]][:, allowed], seconds)
        unproven += not result.success
        if result.x is not None and (result.x > 0.5).sum() < is_chosen[members].sum():
            is_chosen[members[allowed]] = result.x > 0.5
    return refine(graph, np.append(forced, np.flatnonzero(is_chosen)), keep=len(forced)), unproven


def _solve(covers: Any, seconds: float) -> Any:
    ones = np.ones(covers.shape[1])
    with warnings.catch_warnings(), _without_stdout():
        warnings.simplefilter("ignore")  # scipy warns that it passes `threads` on to HiGHS.
        return milp(
            ones,
            integrality=ones,
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(covers, lb=1),
            options={"time_limit": seconds, "mip_rel_gap": 0, "threads": 1},
        )


@contextmanager
def _without_stdout() -> Iterator[None]:
    """Some releases of HiGHS print stray lines, which would land in the table."""
    saved = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
