"""A stable sort of more rows than fit in memory.

Rows are gathered into runs, and each run is sorted and written to a nameless temporary file. The
order is then cut into stretches, each as large as a run, and each is read from all runs in turn.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.text import Offsets
from epiblock.output.columns import Text, join
from epiblock.output.files import explain_failure

Keys = NDArray[np.float64]

BYTES_PER_ROW = 48  # Its key, its span and its place in the order, beside its text.
SAMPLES_PER_RUN = 256


@dataclass(frozen=True)
class _Run:
    """Where a run's keys, the offsets of its rows (one more than rows) and its text start."""

    rows: int
    keys_at: int
    offsets_at: int
    text_at: int
    samples: Keys  # Evenly spaced keys, from which the cuts are chosen.


class RowSorter:
    """Sorts rows by a float key, NaN last. It holds about three times `run_bytes` at most."""

    def __init__(self, run_bytes: int, folder: Path) -> None:
        self._run_bytes, self._folder = run_bytes, folder
        self._waiting: list[tuple[Keys, Text]] = []
        self._waiting_bytes = 0
        self._runs: list[_Run] = []

    def add(self, keys: Keys, rows: Text) -> None:
        """Take rows as `join` gives them."""
        step = max(1, len(rows) * self._run_bytes // (4 * _size(rows) + 1))
        for start in range(0, len(rows), step):
            part = _stretch(rows, start, start + step)
            self._waiting.append((keys[start : start + step], part))
            self._waiting_bytes += _size(part)
            if self._waiting_bytes >= self._run_bytes:
                self._spill()
            elif len(self._waiting) >= 4096:  # Many tiny arrays would outweigh their contents.
                self._waiting = [_concatenate(self._waiting)]

    def sorted_keys(self, backwards: bool = False) -> Iterator[Keys]:
        """The keys of each stretch, ascending. With `backwards`, the last stretch comes first."""
        if not self._runs:
            yield np.sort(np.concatenate([np.empty(0), *(keys for keys, _ in self._waiting)]))
            return
        for stretch in range(len(self._cuts) - 1)[:: -1 if backwards else 1]:
            yield np.sort(np.concatenate([self._keys(*piece) for piece in self._pieces(stretch)]))

    def sorted_rows(self) -> Iterator[tuple[Keys, Text]]:
        """The same stretches with their rows."""
        if not self._runs:
            yield _sort(self._waiting or [(np.empty(0), Text.of([]))])
            return
        for stretch in range(len(self._cuts) - 1):
            yield _sort([(self._keys(*run), self._rows(*run)) for run in self._pieces(stretch)])
        self._file.close()

    @cached_property
    def _file(self) -> IO[bytes]:
        with self._explained():
            return tempfile.TemporaryFile(dir=self._folder)

    def _explained(self) -> AbstractContextManager[None]:
        return explain_failure(f"a temporary file in {self._folder} (TMPDIR chooses the folder)")

    def _spill(self) -> None:
        keys, rows = _sort(self._waiting)
        self._waiting_bytes = 0
        rows = join([rows])
        places = []
        with self._explained():
            for array in (keys, np.append(rows.starts, rows.buffer.size), rows.buffer):
                places.append(self._file.tell())
                self._file.write(array.data)
            self._file.flush()
        samples = keys[np.linspace(0, len(keys) - 1, SAMPLES_PER_RUN).astype(np.int64)]
        self._runs.append(_Run(len(keys), places[0], places[1], places[2], samples))

    @cached_property
    def _cuts(self) -> NDArray[np.int32]:
        """Stretch s takes rows `cuts[s, r]` up to `cuts[s + 1, r]` of run r."""
        if self._waiting:
            self._spill()
        samples = np.concatenate([run.samples for run in self._runs])
        chosen = np.argsort(samples, kind="stable")[SAMPLES_PER_RUN::SAMPLES_PER_RUN]
        bounds, owners = samples[chosen], chosen // SAMPLES_PER_RUN
        cuts = np.zeros((len(bounds) + 2, len(self._runs)), np.int32)
        for number, run in enumerate(self._runs):
            keys = self._keys(run, 0, run.rows)
            # Cutting a tie between runs keeps it in file order, and every stretch small.
            below, through = keys.searchsorted(bounds), keys.searchsorted(bounds, "right")
            cuts[1:-1, number] = np.where(number < owners, through, below)
            cuts[-1, number] = run.rows
        return cuts

    def _pieces(self, stretch: int) -> list[tuple[_Run, int, int]]:
        starts, stops = self._cuts[stretch : stretch + 2].tolist()
        pieces = list(zip(self._runs, starts, stops))
        return [piece for piece in pieces if piece[1] < piece[2]] or pieces[:1]

    def _keys(self, run: _Run, start: int, stop: int) -> Keys:
        return self._read(run.keys_at, start, stop, np.float64)

    def _rows(self, run: _Run, start: int, stop: int) -> Text:
        offsets: Offsets = self._read(run.offsets_at, start, stop + 1, np.int64)
        text = self._read(run.text_at, offsets[0], offsets[-1], np.uint8)
        return Text(text, offsets[:-1] - offsets[0], offsets[1:] - offsets[0] - 1)

    def _read(self, base: int, start: int, stop: int, dtype: Any) -> NDArray[Any]:
        size = np.dtype(dtype).itemsize
        stored = os.pread(self._file.fileno(), (stop - start) * size, base + start * size)
        return np.frombuffer(stored, dtype, stop - start)


def _size(rows: Text) -> int:
    return rows.buffer.size + BYTES_PER_ROW * len(rows)


def _stretch(rows: Text, start: int, stop: int) -> Text:
    starts, ends = rows.starts[start:stop], rows.ends[start:stop]
    return Text(rows.buffer[starts[0] : ends[-1] + 1], starts - starts[0], ends - starts[0])


def _concatenate(parts: list[tuple[Keys, Text]]) -> tuple[Keys, Text]:
    """Join the parts, and empty the list to free them."""
    keys, texts = zip(*parts)
    parts.clear()
    shifts = np.cumsum([0, *(text.buffer.size for text in texts)])
    return np.concatenate(keys), Text(
        np.concatenate([text.buffer for text in texts]),
        np.concatenate([text.starts + shift for text, shift in zip(texts, shifts)]),
        np.concatenate([text.ends + shift for text, shift in zip(texts, shifts)]),
    )


def _sort(parts: list[tuple[Keys, Text]]) -> tuple[Keys, Text]:
    keys, rows = _concatenate(parts)
    order = np.argsort(keys, kind="stable")
    return keys[order], rows.take(order)
