"""Solve a design: for each step, the distribution of its new alleles given their parents'."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from string import ascii_letters

import numpy as np

from epiblock.methods.simulate.design import Nmi, Request
from epiblock.methods.simulate.polytope import (
    Floats,
    NmiRange,
    Polytope,
    alleles,
    both_minor,
    correlation,
)
from epiblock.runtime.errors import DataError

# A target this close to an end of its range is that end: the paper rounds 0.7037 to 0.7.
NMI_ROUNDING = 0.005
SOLUTIONS_TRIED = 6
MOST_ANCESTORS = 20

Link = tuple[int, int]  # Two places in `Request.snps`.


@dataclass(frozen=True, eq=False)
class Step:
    request: Request
    joint: Floats  # Over `request.snps`.

    @functools.cached_property
    def conditional(self) -> Floats:
        """(parents' cells, new cells). A row for haplotypes that never occur is all zero."""
        rows = self.joint.reshape(2 ** len(self.request.parents), -1)
        return np.asarray(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-300))


class Impossible(Exception):
    """A target outside the range that the earlier ones leave."""

    def __init__(self, measure: str, places: Sequence[int], target: float, *span: float) -> None:
        self.measure, self.places, self.target, self.span = measure, places, target, span


def solve_design(requests: Iterable[Request]) -> list[Step]:
    steps: list[Step] = []
    step_of: dict[str, int] = {}
    mafs: dict[str, float] = {}
    for request in requests:
        mafs |= request.maf
        frequencies = tuple(mafs[snp] for snp in request.snps)
        places = {snp: k for k, snp in enumerate(request.snps)}
        r = {(places[a], places[b]): math.sqrt(r2) for (a, b), r2 in request.r2.items()}
        if len(request.parents) == 2:
            both = _marginal(steps, step_of, request)[1, 1]
            between = round(correlation(frequencies[0], frequencies[1], both), 8)
            # Unless the design says otherwise, regions are linked only through the parents.
            through = {(1, 2): r[0, 2], (0, 3): r[1, 3], (2, 3): r[0, 2] * r[1, 3]}
            r = {(0, 1): between} | {link: between * x for link, x in through.items()} | r
        links = tuple((link, r.get(link, 0.0)) for link in combinations(range(len(places)), 2))
        try:
            joint = _solve(frequencies, links, request.nmi)
        except Impossible as error:
            names = spell([request.snps[place] for place in error.places])
            raise DataError(
                f"{request.source}: {error.measure} {error.target:.4g} for {names} is impossible. "
                f"The other targets allow {error.span[0]:.4f} to {error.span[1]:.4f}."
            ) from None
        step_of |= dict.fromkeys(request.maf, len(steps))
        steps.append(Step(request, joint.reshape((2,) * len(places))))
    return steps


def spell(snps: Sequence[str]) -> str:
    """`A1`, `A1,A2`, or for two pairs `A1-B1,A2-B2`."""
    return ",".join(snps if len(snps) < 4 else ["-".join(snps[:2]), "-".join(snps[2:])])


def _marginal(steps: list[Step], step_of: dict[str, int], request: Request) -> Floats:
    """The exact distribution of a request's parents, by summing back through their ancestors."""
    # Axes Y and Z are the answer's; the others are those of `pending`.
    table: Floats = np.eye(4).reshape(2, 2, 2, 2)
    pending = list(request.parents)
    while pending:
        step = steps[max(step_of[snp] for snp in pending)]
        axis = dict(zip(dict.fromkeys([*pending, *step.request.snps]), ascii_letters))
        before, pending = pending, [snp for snp in axis if snp not in step.request.maf]
        if len(pending) > MOST_ANCESTORS:
            raise DataError(f"{request.source}: its parents have too tangled a descent to solve.")
        old, own, new = (
            "".join(map(axis.__getitem__, x)) for x in (before, step.request.snps, pending)
        )
        table = np.einsum(
            f"YZ{old},{own}->YZ{new}", table, step.conditional.reshape(step.joint.shape)
        )
    return table


@functools.lru_cache(256)
def _solve(
    mafs: tuple[float, ...], links: tuple[tuple[Link, float], ...], targets: tuple[Nmi, ...]
) -> Floats:
    r = dict(links)
    if not targets:
        return _centre(correlated(mafs, r, range(len(mafs))))
    quartets = [(0, 1, 2 * k + 2, 2 * k + 3) for k in range(len(targets))]
    choices = [_with_nmi(mafs, r, *both) for both in zip(quartets, targets)]
    if len(targets) == 1:
        return choices[0][0]
    # The two quartets share the first pair. What is left to set is how the later pairs are linked.
    rest = {(a, b): r[a, b] for a, b in product((2, 3), (4, 5))}
    failures = []
    for chosen in product(*choices):
        margins = [(places, q.reshape((2,) * 4)) for places, q in zip(quartets, chosen)]
        try:
            return _centre(_linked(Polytope.with_margins(6, margins), mafs, rest, range(6)))
        except Impossible as error:
            failures.append(error)
    raise failures[0]


def _centre(polytope: Polytope) -> Floats:
    assert polytope.centre is not None
    return polytope.centre


def correlated(mafs: Sequence[float], r: dict[Link, float], places: Sequence[int]) -> Polytope:
    """The distributions of some of the SNPs that have the given frequencies and correlations."""
    margins = [([k], np.array([1 - mafs[place], mafs[place]])) for k, place in enumerate(places)]
    own = {link: r[link] for link in combinations(places, 2)}
    return _linked(Polytope.with_margins(len(places), margins), mafs, own, places)


def _linked(
    base: Polytope, mafs: Sequence[float], r: dict[Link, float], places: Sequence[int]
) -> Polytope:
    """Add correlations, or raise `Impossible` for the first that does not fit."""
    minor = dict(zip(places, alleles(len(places)) * 1.0))
    # Zeros go first, so that the blame falls on a value that was asked for.
    links, chain = sorted(r, key=lambda link: r[link] != 0), [base]
    for a, b in links:
        chain.append(
            chain[-1].restricted(minor[a] * minor[b], both_minor(mafs[a], mafs[b], r[a, b]))
        )
    if chain[-1].centre is not None:
        return chain[-1]
    culprit = next(k for k in range(len(links)) if chain[k + 1].centre is None)
    a, b = links[culprit]
    ends = [correlation(mafs[a], mafs[b], x) for x in chain[culprit].span(minor[a] * minor[b])]
    raise Impossible("r2", (a, b), r[a, b] ** 2, *(max(0, end) ** 2 for end in ends))


def _with_nmi(
    mafs: Sequence[float], r: dict[Link, float], places: Sequence[int], target: Nmi
) -> list[Floats]:
    span = NmiRange(correlated(mafs, r, places))
    if isinstance(target, str):
        target = span.least if target == "min" else span.greatest
    elif not span.least - NMI_ROUNDING <= target <= span.greatest + NMI_ROUNDING:
        raise Impossible("NMI", places, target, span.least, span.greatest)
    elif target > span.greatest:
        target = span.greatest
    return span.solutions(target, SOLUTIONS_TRIED)
