"""What a result column can be, and its text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.numerals import MISSING_INTEGER, SLOT, write_floats, write_integers
from epiblock.kernels.text import Bytes, Offsets, find_strings, hash_strings, place

__all__ = ["MISSING_INTEGER", "Batch", "Column", "LogP", "Text", "join", "to_text"]


@dataclass(frozen=True)
class Text:
    """Strings as spans of one buffer, so that millions of them cost no Python objects."""

    buffer: Bytes
    starts: Offsets
    ends: Offsets

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        encoded = [string.encode(errors="surrogateescape") for string in strings]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ends = np.cumsum(lengths)
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int | np.integer[Any]) -> str:
        span = self.buffer[self.starts[index] : self.ends[index]]
        return span.tobytes().decode(errors="surrogateescape")

    def take(self, indices: NDArray[Any] | slice) -> "Text":
        return Text(self.buffer, self.starts[indices], self.ends[indices])

    def replaced(self, where: NDArray[Any], new: "Text") -> "Text":
        """A copy with other strings at some places. It copies both buffers whole."""
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[where], ends[where] = new.starts + self.buffer.size, new.ends + self.buffer.size
        return Text(np.concatenate([self.buffer, new.buffer]), starts, ends)

    def tolist(self) -> list[str]:
        return join([self]).buffer.tobytes().decode(errors="surrogateescape").split("\n")[:-1]

    def hashes(self) -> NDArray[np.uint64]:
        hashes = np.empty(len(self), np.uint64)
        hash_strings(self.buffer, self.starts, self.ends, hashes)
        return hashes

    def index_in(self, keys: "Text") -> Offsets:
        """For each string, the index of the first equal key, or -1."""
        slots = np.full(1 << max(12, (2 * len(keys)).bit_length()), -1, np.int32)
        found = np.empty(len(self), np.int64)
        find_strings(
            keys.buffer, keys.starts, keys.ends, self.buffer, self.starts, self.ends, slots, found
        )
        return found


@dataclass(frozen=True)
class LogP:
    """Natural logs of p-values. They print as p-values, and never as 0."""

    values: NDArray[np.float64]


# NaN and MISSING_INTEGER print as NA. A plain sequence may mix strings, numbers and None.
Column = NDArray[Any] | Text | LogP | Sequence[str | float | None]
Batch = Mapping[str, Column]


def to_text(column: Column) -> Text:
    if isinstance(column, Text):
        return column
    if isinstance(column, Sequence):
        return Text.of(map(_spell, column))
    values = column.values if isinstance(column, LogP) else column
    if values.dtype.kind in "UO":
        return to_text(values.tolist())
    buffer = np.empty(len(values) * SLOT, np.uint8)
    ends = np.empty(len(values), np.int64)
    if values.dtype.kind == "f":
        write_floats(
            np.require(values, np.float64, ["C", "W"]), isinstance(column, LogP), buffer, ends
        )
    else:
        write_integers(np.require(values, np.int64, ["C", "W"]), buffer, ends)
    return Text(buffer, np.arange(0, buffer.size, SLOT), ends)


def _spell(value: str | float | None) -> str:
    if value is None or value != value:
        return "NA"
    return f"{value + 0.0:.6g}" if isinstance(value, float | np.floating) else str(value)


def join(columns: Iterable[Column], separator: str = "\t") -> Text:
    """Join columns row by row. The result's buffer is exactly its rows, each and a newline."""
    texts = [to_text(column) for column in columns]
    lengths = np.full(len(texts[0]), len(texts))
    for text in texts:
        lengths += text.ends - text.starts
    stops = np.cumsum(lengths)
    cursors = stops - lengths
    out = np.empty(lengths.sum(), np.uint8)
    for number, text in enumerate(texts, 1):
        terminator = separator if number < len(texts) else "\n"
        place(text.buffer, text.starts, text.ends, ord(terminator), cursors, out)
    return Text(out, stops - lengths, stops - 1)
