"""Test the pairs of --pairs, in order. A pair that cannot be tested keeps its row, as NA."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.distance import CLOSE_BP, are_near
from epiblock.methods.epistasis.job import UNTESTABLE, Job, Loaded, Piece, Render
from epiblock.methods.epistasis.report import Report
from epiblock.methods.epistasis.tester import LOG_P, Tested
from epiblock.output.columns import MISSING_INTEGER, Column, Text, join
from epiblock.runtime.pool import ordered_map
from epiblock.study.pair_list import A2, PairList, counted_alleles
from epiblock.study.study import Study
from epiblock.study.variants import AMBIGUOUS, UNKNOWN

FEWEST_PAIRS_PER_TASK = 64


class Listed(Job[slice]):
    def __init__(
        self, study: Study, listed: PairList, report: Report, max_p: float | None, gap_bp: int
    ) -> None:
        super().__init__(study, report.tester)
        self._listed, self._report, self._gap_bp = listed, report, gap_bp
        self.size = self.pairs = self.most_tests = len(listed.pairs)
        self.names, self.max_p = report.names, max_p or 1.0
        self.largest_item = min(2 * FEWEST_PAIRS_PER_TASK, len(study.selected))
        # These go by name, not by variant.
        self._selected = np.isin(listed.variants, study.selected)
        known = np.maximum(listed.variants, 0)
        self._counted = counted_alleles(listed, study.variants) if "A1_1" in self.names else None
        self._chromosomes = Text.of([*study.variants.contigs, "NA"]).take(
            np.where(listed.variants < 0, -1, study.variants.contig[known])
        )

    def items(self, start: int, stop: int) -> Iterator[slice]:
        step = min(self.pairs_per_task, max(FEWEST_PAIRS_PER_TASK, self.room() // 2))
        return (slice(first, min(first + step, stop)) for first in range(start, stop, step))

    def variants_of(self, item: slice) -> Iterable[Indices]:
        names = self._listed.pairs[item].ravel()
        variants = np.sort(self._listed.variants[names[self._selected[names]]])
        return [variants[np.diff(variants, prepend=-1) > 0]]  # Ten times as fast as `unique`.

    def work(self, loaded: Loaded, items: list[slice], render: Render) -> Iterator[Piece]:
        row_of = np.zeros(len(self.study.variants), np.int64)
        row_of[loaded.variants] = np.arange(len(loaded.variants))
        return ordered_map(lambda item: self._test(loaded, row_of, item, render), items)

    def _test(self, loaded: Loaded, row_of: Indices, item: slice, render: Render) -> Piece:
        names, piece = self._listed.pairs[item], Piece(None, item.stop - item.start)
        pairs, present = self._listed.variants[names], self._selected[names]
        rows = row_of[pairs[present]]
        usable, counts_a2 = np.zeros((2, *names.shape), np.bool_)
        usable[present], counts_a2[present] = loaded.usable[rows], loaded.bound.packed.flipped[rows]
        minor_is_a2, known = counts_a2, np.maximum(pairs, 0)
        reasons = {
            "an ID that the .bim lacks": _either(pairs == UNKNOWN),
            "an ID that several variants share (write CHR:BP:A2:A1)": _either(pairs == AMBIGUOUS),
            "a variant that the filters dropped": _either(~present),
            "a variant paired with itself": pairs[:, 0] == pairs[:, 1],
            "a monomorphic variant": _either(~usable),
            "closer than --gap": are_near(self.study.variants, known, self._gap_bp),
        }
        if self._counted is not None:
            counts_a2 = self._counted[item] == A2
            reasons["a counted allele that the variant lacks"] = _either(self._counted[item] < 0)
        valid = np.ones(len(names), np.bool_)
        for reason, applies in reasons.items():
            piece.skipped[reason] = int((valid & applies).sum())
            valid &= ~applies

        reverse = (counts_a2 != minor_is_a2)[valid]
        first, second = row_of[pairs[valid]].T
        tested = _spread(
            loaded.bound.test(first, second, reverse if reverse.any() else None), valid
        )
        log_p = tested.results[:, LOG_P]
        piece.skipped[UNTESTABLE] = int(np.isnan(log_p[valid]).sum()) - tested.screened_out
        piece.tests = int(valid.sum()) - piece.skipped[UNTESTABLE]
        hits = log_p <= math.log(self.max_p)
        piece.close_hits = int((hits & are_near(self.study.variants, known, CLOSE_BP)).sum())
        kept = np.flatnonzero(hits | (self.max_p == 1))
        columns = self._report.columns(known, counts_a2, tested, kept)
        if not valid[kept].all():
            self._mark_absent(columns, item, kept, valid[kept])
        piece.lines = render(columns)
        return piece

    def _mark_absent(
        self, columns: dict[str, Column], item: slice, kept: Indices, valid: NDArray[np.bool_]
    ) -> None:
        """Give an unknown variant its name as listed, and an untested pair its listed alleles."""
        listed = self._listed
        for side, suffix in enumerate("12"):
            names = listed.pairs[item][kept, side]
            variants = listed.variants[names]
            columns[f"CHR{suffix}"] = self._chromosomes.take(names)
            bp = self.study.variants.bp[np.maximum(variants, 0)]
            columns[f"BP{suffix}"] = np.where(variants < 0, MISSING_INTEGER, bp)
            alleles = Text.of(["NA"]).take(np.zeros(len(kept), np.int64))
            if listed.alleles is not None:
                alleles = listed.allele_names.take(listed.alleles[item][kept, side])
            for name, where, text in (
                (f"SNP{suffix}", variants < 0, listed.names.take(names)),
                (f"A1_{suffix}", ~valid, alleles),
            ):
                if isinstance(own := columns.get(name), Text):
                    columns[name] = join([own]).replaced(where, join([text.take(where)]))


def _either(sides: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(sides[:, 0] | sides[:, 1])


def _spread(tested: Tested, valid: NDArray[np.bool_]) -> Tested:
    """Make room for the pairs that were not tested: no samples, and no result."""
    if valid.all():
        return tested
    tables = np.zeros((len(valid), *tested.tables.shape[1:]), np.int32)
    results, sums = np.full((len(valid), 5), np.nan), None
    tables[valid], results[valid] = tested.tables, tested.results
    if tested.sums is not None:
        sums = np.zeros((len(valid), tested.sums.shape[1]))
        sums[valid] = tested.sums
    return Tested(tables, sums, results, tested.screened_out)
