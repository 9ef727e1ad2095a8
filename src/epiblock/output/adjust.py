"""--adjust: sort by P as printed, and add Bonferroni and Benjamini-Hochberg columns."""

import math
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from epiblock.kernels.fields import step_up
from epiblock.output.columns import LogP, Text, join
from epiblock.output.files import is_stream
from epiblock.output.lines import Lines
from epiblock.output.sorting import Keys, RowSorter
from epiblock.runtime import resources
from epiblock.runtime.pool import ordered_map

COLUMNS = ("P_BONF", "Q_BH")
RUN_MEGABYTES = (2, 24)  # The least and the most. Larger runs are no faster.
ROWS_PER_TASK = 8192


def _run_bytes() -> int:
    least, most = (limit * resources.MEGABYTE for limit in RUN_MEGABYTES)
    return min(most, max(least, resources.spare_bytes() // 40))


def adjust_bytes() -> int:
    """The most memory that --adjust takes under the present --memory."""
    return 4 * _run_bytes()


class Adjuster:
    def __init__(self, out: Path | None) -> None:
        self._sorter = RowSorter(_run_bytes(), _spill_folder(out))
        self._rows = 0

    def add(self, lines: Lines) -> None:
        self._sorter.add(lines.log_p(), lines.rows)
        self._rows += len(lines)

    def adjusted(self, tests: int) -> Iterator[Text]:
        """Blocks of the final rows. Tests without a row count as having a P of 1."""
        # A q-value depends on every larger P, so the keys alone are first read from the end.
        ceilings, before = [0.0], self._rows
        for log_p in self._sorter.sorted_keys(backwards=True):
            before -= len(log_p)
            ceilings.append(step_up(log_p, before, tests, ceilings[-1], np.empty(len(log_p))))
        ceilings.pop()
        for log_p, rows in self._sorter.sorted_rows():
            log_q = np.empty(len(log_p))
            step_up(log_p, before, tests, ceilings.pop(), log_q)
            before += len(log_p)
            log_bonferroni = np.minimum(log_p + math.log(max(1, tests)), 0.0)
            starts = range(0, len(rows), ROWS_PER_TASK)
            yield from ordered_map(partial(_render, rows, log_bonferroni, log_q), starts)


def _render(rows: Text, log_bonferroni: Keys, log_q: Keys, start: int) -> Text:
    part = slice(start, start + ROWS_PER_TASK)
    return join([rows.take(part), LogP(log_bonferroni[part]), LogP(log_q[part])])


def _spill_folder(out: Path | None) -> Path:
    """Beside --out unless TMPDIR says otherwise, since a node's /tmp is often small or in RAM."""
    if out and not is_stream(out) and not os.environ.get("TMPDIR"):
        return out.resolve().parent
    return Path(tempfile.gettempdir())
