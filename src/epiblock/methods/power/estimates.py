"""Power with its interval, for fixed sample sizes or for those that reach a target."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

from epiblock.output.columns import Batch
from epiblock.output.lines import Lines
from epiblock.runtime import log

if TYPE_CHECKING:
    from epiblock.methods.power.replicates import Experiment
    from epiblock.methods.power.strategies import Strategy

_SETTING = ("STRATEGY", "BETA", "CASES", "CONTROLS", "SNPS", "TESTS")
COLUMNS = (*_SETTING, "POWER", "CI_LOW", "CI_HIGH")
SHARD_COLUMNS = (*_SETTING, "FOUND", "REPLICATES")
FEWEST_CASES = 10
# The search ends when a sample size this much smaller misses the target.
SIZE_PRECISION = 1.02


class Estimate(NamedTuple):
    strategy: str
    beta: float  # NaN for a table of penetrances.
    cases: int | None  # None, with no replicates, if no sample size reaches the target.
    controls: int | None
    snps: int
    tests: int
    found: int
    replicates: int

    @property
    def power(self) -> tuple[float, float, float]:
        """The estimate, and Wilson's 95% interval."""
        if not self.replicates:
            return math.nan, math.nan, math.nan
        n, z = self.replicates, NormalDist().inv_cdf(0.975)
        spread = z * math.sqrt(self.found * (n - self.found) / n + z * z / 4)
        low, high = ((self.found + z * z / 2 + side) / (n + z * z) for side in (-spread, spread))
        return self.found / n, low if self.found else 0.0, min(high, 1.0)


def rows_of(estimates: Sequence[Estimate], for_shard: bool = False) -> Batch:
    names = SHARD_COLUMNS if for_shard else COLUMNS
    rows = estimates if for_shard else [(*one[: len(_SETTING)], *one.power) for one in estimates]
    return {name: [row[k] for row in rows] for k, name in enumerate(names)}


def add_up(blocks: Iterable[Lines]) -> list[Estimate]:
    """Join the rows of shards."""
    totals: dict[tuple[str, ...], tuple[int, int]] = {}
    for lines in blocks:
        for row in zip(*(lines.text(name).tolist() for name in SHARD_COLUMNS)):
            found, replicates = totals.get(row[:-2], (0, 0))
            totals[row[:-2]] = found + int(row[-2]), replicates + int(row[-1])
    return [
        Estimate(
            strategy,
            float(beta.replace("NA", "nan")),
            None if cases == "NA" else int(cases),
            None if controls == "NA" else int(controls),
            int(snps),
            int(tests),
            *counts,
        )
        for (strategy, beta, cases, controls, snps, tests), counts in totals.items()
    ]


def at_fixed_size(
    experiment: "Experiment",
    strategies: Sequence["Strategy"],
    betas: Sequence[float],
    cases: int,
    controls: int,
    replicates: range,
) -> list[Estimate]:
    with log.progress("Replicates", len(replicates)) as advance:
        found = experiment.detections(strategies, betas, (controls, cases), replicates, advance)
    return [
        Estimate(one.name, beta, cases, controls, one.snps, one.tests, count, len(replicates))
        for one, counts in zip(strategies, found.tolist())
        for beta, count in zip(betas, counts)
    ]


class Target(NamedTuple):
    power: float
    first_cases: int
    most_cases: int
    controls_per_case: float


def at_target(
    experiment: "Experiment",
    settings: Sequence[tuple["Strategy", float]],
    target: Target,
    replicates: int,
) -> Iterator[Estimate]:
    with log.progress("Searches", len(settings)) as advance:
        for strategy, beta in settings:
            estimate = (
                None if beta == 0 else _search(experiment, strategy, beta, target, replicates)
            )
            if estimate is None and beta != 0:
                effect = "" if math.isnan(beta) else f"at beta {beta:g} "
                log.warn(
                    f"{strategy.name} does not reach a power of {target.power:g} {effect}"
                    f"with --max-cases {target.most_cases}."
                )
            yield estimate or Estimate(
                strategy.name, beta, None, None, strategy.snps, strategy.tests, 0, 0
            )
            advance(1)


def _search(
    experiment: "Experiment", strategy: "Strategy", beta: float, target: Target, replicates: int
) -> Estimate | None:
    """Double or halve the cases until the target is bracketed, and then bisect."""
    too_few, enough, cases = 0, None, min(target.first_cases, target.most_cases)
    while True:
        controls = max(1, round(cases * target.controls_per_case))
        found = experiment.detections(
            [strategy], [beta], (controls, cases), range(replicates), lambda _: None
        )
        if found.item() / replicates >= target.power:
            sizes = cases, controls, strategy.snps, strategy.tests
            enough = Estimate(strategy.name, beta, *sizes, found.item(), replicates)
        else:
            too_few = cases
        if enough is None:
            if cases == target.most_cases:
                return None
            cases = min(2 * cases, target.most_cases)
            continue
        assert enough.cases
        if enough.cases <= max(FEWEST_CASES, too_few + 1, too_few * SIZE_PRECISION):
            return enough
        cases = (too_few + enough.cases) // 2
