"""What each strategy tests, and which of its tests stands for each pair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epiblock.kernels.pair_tables import count_pairs, describe_tables
from epiblock.kernels.planes import Indices
from epiblock.methods.epitag import Rules, tag_pairs
from epiblock.methods.power.population import Population
from epiblock.methods.tag import tagger_tags
from epiblock.runtime.errors import DataError
from epiblock.study.ld_options import TagRules

BY_RANGE = "by-range"


@dataclass(frozen=True, eq=False)
class Strategy:
    name: str
    tag_of: Indices  # For each pair, the pair that is tested in its place; -1 if none is.
    snps: int  # To genotype.

    @cached_property
    def tested(self) -> Indices:
        return np.unique(self.tag_of[self.tag_of >= 0])

    @property
    def tests(self) -> int:
        """How many p-values are corrected for."""
        return 1 if self.name == BY_RANGE else len(self.tested)


@dataclass(frozen=True)
class Tagging:
    single: TagRules
    tau: float
    min_r2: float
    panel: Indices | None  # Places in `Population.variants`.


def build_strategy(name: str, population: Population, tagging: Tagging) -> Strategy:
    if name in ("notag", BY_RANGE):
        tags = population.pairs
    elif name in ("epitag", "epitag-paper"):
        tags = _pair_tags(population, Rules(tagging.tau, tagging.min_r2, name == "epitag-paper"))
    else:
        choose = _tagger if name == "tagger" else _best_in_panel
        tag_rows = np.empty((len(population.regions), len(population.members)), np.int64)
        for row, region in zip(tag_rows, population.regions):
            row[region] = choose(population, region, tagging)
        first, second = population.pairs.T
        tags = np.column_stack([tag_rows[0, first], tag_rows[-1, second]])
    tag_of = population.find(tags)
    return Strategy(name, tag_of, len(np.unique(tags[tag_of >= 0])))


def _pair_tags(population: Population, rules: Rules) -> Indices:
    regions = population.regions
    found = tag_pairs(population.packed, regions[0], regions[-1], rules, population.contig)
    tags = np.empty_like(population.pairs)
    tags[population.find(found.pairs)] = found.tags[found.tag_of]
    return tags


def _tagger(population: Population, region: Indices, tagging: Tagging) -> Indices:
    packed, bp = population.packed.take(region), population.variants.bp[population.members]
    return region[tagger_tags(packed, population.contig[region], bp[region], tagging.single)]


def _best_in_panel(population: Population, region: Indices, tagging: Tagging) -> Indices:
    """Each variant's proxy: itself, or the panel's variant of its region with the highest r2."""
    assert tagging.panel is not None
    typed = region[np.isin(population.members[region], tagging.panel)]
    if not typed.size:
        raise DataError("--panel has no usable variant in one of the regions, so no pair to test.")
    packed, proxies = population.packed, region.copy()
    tables, r2 = np.empty((len(typed), 1, 3, 3), np.int32), np.empty(len(typed))
    sizes, smallest = np.empty((2, len(typed)), np.int64)
    for place in np.flatnonzero(~np.isin(region, typed)):
        own = np.full(len(typed), region[place])
        count_pairs(packed.planes, packed.margins, packed.group_words, own, typed, tables)
        describe_tables(tables, np.arange(9), sizes, smallest, r2)
        proxies[place] = typed[np.nan_to_num(r2).argmax()]
    return proxies
