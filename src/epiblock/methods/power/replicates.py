"""Draw case/control studies from a population, and count how often each strategy succeeds.

A replicate has one causal pair and one list of uniform numbers, whatever the beta, the sample size
and the strategy, so differences between them carry little noise.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.fields import step_up
from epiblock.kernels.planes import Indices
from epiblock.kernels.sampling import VARIANTS_PER_WORD, gather_genotypes, pick_samples
from epiblock.methods.epistasis.tester import LOG_P, Bound, Tester
from epiblock.methods.power.by_range import Decider
from epiblock.methods.power.population import Population
from epiblock.methods.power.strategies import BY_RANGE, Strategy
from epiblock.methods.simulate.disease import Disease, Floats, minor_codes
from epiblock.methods.simulate.streams import stream
from epiblock.runtime import resources
from epiblock.runtime.errors import DataError
from epiblock.runtime.pool import ordered_map
from epiblock.study.coding import Coding
from epiblock.study.genotypes import Packed
from epiblock.study.pairs import Tile

BYTES_PER_TASK, PAIRS_PER_TASK = 1 << 25, 1 << 16
GENOTYPES_PER_GATHER = 1 << 19


@dataclass(frozen=True)
class Analysis:
    coding: Coding
    corrected: bool
    alpha: float


@dataclass(frozen=True, eq=False)
class Experiment:
    population: Population
    disease: Disease
    causal: tuple[int, int] | None  # Otherwise each replicate draws its own pair.
    analysis: Analysis
    seed: int

    def detections(
        self,
        strategies: Sequence[Strategy],
        betas: Sequence[float],
        sizes: tuple[int, int],
        replicates: range,
        advance: Callable[[float], None],
    ) -> Indices:
        """(strategies, betas): the replicates that find the causal pair. Controls come first."""
        tester = Tester(
            self.analysis.coding, np.repeat([0.0, 1.0], sizes), True, self.analysis.corrected
        )
        genotypes = len(self.population.members) * sum(sizes) * len(betas)
        resources.require_memory(
            (genotypes / 4 + 300 * sum(sizes)) * resources.threads
            + 2.5 * self.population.genotypes.size,
            f"studies of {sum(sizes):,} samples",
            "lower --threads",
        )
        pairs = len(self.population.pairs) * len(betas)
        sorted_bytes = 4 * self.population.genotypes.shape[1]
        step = max(
            1, min(BYTES_PER_TASK // (genotypes // 4 + sorted_bytes), PAIRS_PER_TASK // pairs)
        )

        causal_of = self.causal_pairs(replicates.stop)

        def work(part: list[int]) -> NDArray[np.bool_]:
            causal = causal_of[part]
            bound = tester.bind(self.draw(part, causal, np.array(betas), sizes))
            pair_of_study = np.repeat(self.population.find(causal), len(betas))
            studies = Studies(self.population, bound, self.analysis, pair_of_study)
            seeds = [(self.seed, replicate) for replicate in part for _ in betas]
            found = [
                studies.found_by_range(seeds) if one.name == BY_RANGE else studies.found(one)
                for one in strategies
            ]
            return np.reshape(found, (len(strategies), len(part), len(betas)))

        totals = np.zeros((len(strategies), len(betas)), np.int64)
        # Replicates with one causal pair go together, to share its sorted samples.
        order = replicates.start + np.lexsort(causal_of[replicates.start :].T)
        parts = (order[k : k + step].tolist() for k in range(0, len(order), step))
        for found in ordered_map(work, parts):
            totals += found.sum(axis=1)
            advance(found.shape[1])
        return totals

    def causal_pairs(self, replicates: int) -> Indices:
        pairs = self.population.pairs
        if self.causal:
            return np.tile(self.causal, (replicates, 1))
        return pairs[(stream(self.seed, "causal").random(replicates) * len(pairs)).astype(np.int64)]

    def _sorted_by_cell(self, first: int, second: int) -> tuple[NDArray[np.int32], Indices]:
        """The samples in order of their 4 x 4 cell at a pair, and where each cell starts."""
        codes = minor_codes(self.population.genotypes[[first, second]])
        cells = 4 * codes[0] + codes[1]
        order = np.argsort(cells, kind="stable")
        return order.astype(np.int32), np.searchsorted(cells[order], np.arange(17, dtype=np.uint8))

    def draw(
        self, part: list[int], causal: Indices, betas: Floats, sizes: tuple[int, int]
    ) -> Packed:
        """The genotypes of a study for each replicate and beta, one study after another."""
        sorted_by_cell = functools.cache(self._sorted_by_cell)
        counts = np.array([np.diff(sorted_by_cell(*pair)[1]) for pair in causal.tolist()])
        _, risks = self.disease.risks(counts.reshape(-1, 1, 4, 4), betas)
        risks = risks.reshape(len(part), len(betas), 1, 16)
        weights = counts[:, None, None] * np.concatenate([1 - risks, risks], axis=2)
        if not (weights.sum(axis=-1) > 0).all():
            raise DataError(
                "under this model a causal pair leaves the population with no cases or no "
                "controls. Change --penetrance, or give --causal or --maf."
            )
        shares = np.zeros((*weights.shape[:-1], 17))
        shares[..., 1:] = weights.cumsum(axis=-1)
        shares /= shares[..., -1:].copy()
        words, variants = self.population.words, len(self.population.members)
        packed, row = Packed.empty(len(part) * len(betas) * variants, sizes), 0
        samples, scratch = np.empty(sum(sizes), np.int32), np.empty(sum(sizes), np.uint32)
        by_group = np.split(samples, sizes[:1])
        height = VARIANTS_PER_WORD * max(
            1, GENOTYPES_PER_GATHER // (VARIANTS_PER_WORD * sum(sizes))
        )
        gathered = np.empty((min(height, variants), sum(sizes)), np.int8)
        for replicate, pair, by_beta in zip(part, causal.tolist(), shares):
            order, starts = sorted_by_cell(*pair)
            groups = zip(("controls", "cases"), sizes)
            uniform = [
                np.sort(stream(self.seed, group, replicate).random(n)) for group, n in groups
            ]
            for by_status in by_beta:
                for cell_shares, numbers, out in zip(by_status, uniform, by_group):
                    pick_samples(order, starts, cell_shares, numbers, out)
                for top in range(0, variants, len(gathered)):
                    rows = gathered[: variants - top]
                    gather_genotypes(words[top // VARIANTS_PER_WORD :], samples, scratch, rows)
                    packed.fill(row, rows, sizes)
                    row += len(rows)
        return packed


@dataclass(frozen=True, eq=False)
class Studies:
    """Drawn studies, stacked: each holds a row of `bound` for every variant of the population."""

    population: Population
    bound: Bound
    analysis: Analysis
    causal: Indices  # Each study's pair.

    @functools.cached_property
    def _known(self) -> Floats:
        """The log P of each study and pair; infinite until it is needed."""
        return np.full((len(self.causal), len(self.population.pairs)), np.inf)

    def _log_p(self, studies: Indices, pairs: Indices) -> Floats:
        studies, pairs = np.broadcast_arrays(studies, pairs)
        new = self._known[studies, pairs] == np.inf
        first, second = self.population.pairs[pairs[new]].T + studies[new] * len(
            self.population.members
        )
        self._known[studies[new], pairs[new]] = self.bound.test(first, second).results[:, LOG_P]
        return self._known[studies, pairs]

    def found(self, strategy: Strategy) -> NDArray[np.bool_]:
        """Where the tag of the causal pair has a Benjamini-Hochberg q of at most alpha."""
        tags, log_alpha = strategy.tag_of[self.causal], math.log(self.analysis.alpha)
        own = np.where(tags < 0, np.nan, self._log_p(np.arange(len(tags)), tags))
        # A q-value lies between its P and Bonferroni's, so most studies need no other test.
        found = own + math.log(max(1, strategy.tests)) <= log_alpha
        open_studies = np.flatnonzero(~found & (own <= log_alpha))
        for study, log_p in zip(open_studies, self._log_p(open_studies[:, None], strategy.tested)):
            small = np.sort(log_p[log_p <= log_alpha])
            log_q = np.empty(len(small))
            step_up(small, 0, int(np.count_nonzero(log_p <= 0)), 0.0, log_q)
            found[study] = log_q[np.searchsorted(small, own[study])] <= log_alpha
        return found

    def found_by_range(self, seeds: Sequence[Sequence[int]]) -> NDArray[np.bool_]:
        """Where the one P of the two regions is at most alpha."""
        decider, found = Decider(self.bound, self.analysis.alpha), np.empty(len(seeds), np.bool_)
        for study, seed in enumerate(seeds):
            top = study * len(self.population.members)
            tiles = [
                Tile(t.rows + top, t.columns + top, t.first_column) for t in self.population.tiles
            ]
            found[study] = decider.rejects(tiles, seed)
        return found
