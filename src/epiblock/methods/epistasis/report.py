"""The columns of a row of `epistasis`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.normal_equations import CELLS
from epiblock.kernels.pair_tables import describe_tables
from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.models import model_of
from epiblock.methods.epistasis.tester import BETA, DF, LOG_P, SE, STAT, Tested, Tester
from epiblock.output.columns import MISSING_INTEGER, Column, LogP, Text
from epiblock.study.coding import Coding
from epiblock.study.variants import Variants

_CELL_NAMES = [f"{a}{b}" for a in range(3) for b in range(3)]


@dataclass(frozen=True)
class Report:
    variants: Variants
    tester: Tester
    with_tables: bool

    @property
    def names(self) -> list[str]:
        names = "CHR1 BP1 SNP1 CHR2 BP2 SNP2 N MIN_CELL R2 STAT DF P"
        if self.tester.coding != Coding.genotypic:
            names += " A1_1 A1_2 BETA SE"
        elif self.with_tables:
            names += " A1_1 A1_2"
        cells = [f"{kind}_{cell}" for kind in ("N", self._level) for cell in _CELL_NAMES]
        return names.split() + (cells if self.with_tables else [])

    @property
    def _level(self) -> str:
        return "RATE" if self.tester.is_status else "MEAN"

    def columns(
        self, pairs: Indices, counts_a2: NDArray[np.bool_], tested: Tested, kept: Indices
    ) -> dict[str, Column]:
        """Rows for the `kept` ones of (pairs, 2) variants. A pair with no samples is all NA."""
        pairs, counts_a2 = pairs[kept], counts_a2[kept]
        tables, results = tested.tables[kept], tested.results[kept]
        samples, smallest = np.empty((2, len(kept)), np.int64)
        r2 = np.empty(len(kept))
        merged_cell = model_of(self.tester.coding, self.tester.is_status).merged_cell
        describe_tables(tables, merged_cell, samples, smallest, r2)
        uncounted = samples == 0
        smallest[uncounted] = samples[uncounted] = MISSING_INTEGER
        columns: dict[str, Column] = {
            **self.variants.columns(pairs[:, 0], "1"),
            **self.variants.columns(pairs[:, 1], "2"),
            "N": samples,
            "MIN_CELL": smallest,
            "R2": r2,
            "STAT": results[:, STAT],
            "DF": results[:, DF],
            "P": LogP(results[:, LOG_P]),
            "BETA": results[:, BETA],
            "SE": results[:, SE],
        }
        if "A1_1" in self.names:
            for side in range(2):
                columns[f"A1_{side + 1}"] = self._allele(pairs[:, side], counts_a2[:, side])
        if self.with_tables:
            totals = tables.sum(axis=1).reshape(-1, CELLS)
            sums = tables[:, -1].reshape(-1, CELLS) if tested.sums is None else tested.sums[kept]
            levels = sums[:, :CELLS] / np.where(totals, totals, np.nan)
            levels += 0 if tested.sums is None else self.tester.y.mean()
            totals[uncounted] = MISSING_INTEGER
            for k, cell in enumerate(_CELL_NAMES):
                columns[f"N_{cell}"], columns[f"{self._level}_{cell}"] = totals[:, k], levels[:, k]
        return columns

    def _allele(self, variants: Indices, counts_a2: NDArray[np.bool_]) -> Text:
        a1, a2 = self.variants.a1.take(variants), self.variants.a2.take(variants)
        spans = np.where(counts_a2, a2.starts, a1.starts), np.where(counts_a2, a2.ends, a1.ends)
        return Text(a1.buffer, *spans)
