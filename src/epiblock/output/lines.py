"""Rendered rows, and their columns read back as printed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.fields import narrow_to_field, read_floats
from epiblock.kernels.text import Bytes
from epiblock.output.columns import Text


def split_lines(buffer: Bytes) -> Text:
    """The rows of a buffer that ends in a newline, as `join` gives them."""
    ends = np.flatnonzero(buffer == ord("\n"))
    return Text(buffer, np.append(0, ends + 1)[:-1], ends)


@dataclass(frozen=True)
class Lines:
    """A block of rows of a table with these column names."""

    names: Sequence[str]
    rows: Text

    def __len__(self) -> int:
        return len(self.rows)

    def text(self, name: str) -> Text:
        before = self.names.index(name)
        starts, ends = self.rows.starts.copy(), self.rows.ends.copy()
        narrow_to_field(self.rows.buffer, before, len(self.names) - 1 - before, starts, ends)
        return Text(self.rows.buffer, starts, ends)

    def floats(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, whole or not. NA is NaN."""
        return self._numbers(name, logarithms=False)

    def log_p(self, name: str = "P") -> NDArray[np.float64]:
        """Natural logs of a column of p-values, however small. NA is NaN."""
        return self._numbers(name, logarithms=True)

    def _numbers(self, name: str, logarithms: bool) -> NDArray[np.float64]:
        column, values = self.text(name), np.empty(len(self))
        read_floats(column.buffer, column.starts, column.ends, logarithms, values)
        return values
