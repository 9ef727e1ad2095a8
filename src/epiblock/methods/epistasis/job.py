"""Run any kind of job in passes, each with as many variants in memory as --memory allows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.tester import Bound, Tester
from epiblock.output.adjust import adjust_bytes
from epiblock.output.columns import Batch, Text
from epiblock.runtime import resources
from epiblock.runtime.allocation import MEGABYTE
from epiblock.study.pairs import Tile
from epiblock.study.study import Study

Item = TypeVar("Item")
Render = Callable[[Batch], Text]

ITEMS_PER_PASS = 30_000
# Tasks are short, so that rows stream and few wait in memory. Covariates cost 300 times more.
PAIRS_PER_TASK, ADJUSTED_PAIRS_PER_TASK = 8192, 256
# Tables, draws and waiting rows. A panel takes 192 bytes a sample on top.
THREAD_BYTES, THREAD_BYTES_PER_SAMPLE = 20 * MEGABYTE, 200
UNTESTABLE = "too few genotype combinations"


@dataclass
class Piece:
    """Some rows of the result, and what went into them."""

    lines: Text | None
    done: int  # Progress, out of `Job.size`.
    tests: int = 0
    close_hits: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # Pairs that made no test, by reason.


class Loaded(NamedTuple):
    """The genotypes of one pass."""

    variants: Indices  # Ascending; one for each row of the planes.
    bound: Bound
    usable: NDArray[np.bool_]  # Which rows are polymorphic.

    def rows(self, variants: Indices) -> Indices:
        return np.searchsorted(self.variants, variants)

    def tile(self, tile: Tile) -> Tile:
        """A tile as rows of the planes, without its monomorphic variants."""
        rows, columns = self.rows(tile.rows), self.rows(tile.columns)
        usable_rows, usable_columns = self.usable[rows], self.usable[columns]
        if usable_rows.all() and usable_columns.all():
            return Tile(rows, columns, tile.first_column)
        first_column = np.append(0, np.cumsum(usable_columns))[tile.first_column[usable_rows]]
        return Tile(rows[usable_rows], columns[usable_columns], first_column)


class Job(ABC, Generic[Item]):
    """Work that can start and stop anywhere from 0 to `size`, in items that each need variants."""

    size: int
    pairs: int
    most_tests: int
    names: list[str]
    max_p: float
    largest_item: int  # In variants.

    def __init__(self, study: Study, tester: Tester) -> None:
        self.study, self.tester = study, tester
        self.monomorphic = np.zeros(len(study.variants), np.bool_)
        self.pairs_per_task = ADJUSTED_PAIRS_PER_TASK if tester.adjusted else PAIRS_PER_TASK
        self.thread_bytes = THREAD_BYTES + THREAD_BYTES_PER_SAMPLE * len(study.samples)
        self.thread_bytes += tester.adjusted.bytes_per_thread if tester.adjusted else 0
        words = sum(-(-len(group) // 64) for group in tester.groups)
        self.variant_bytes = 16 * words + (64 if tester.is_status else 320)
        self.adjusts = False

    @abstractmethod
    def items(self, start: int, stop: int) -> Iterator[Item]: ...

    @abstractmethod
    def variants_of(self, item: Item) -> Iterable[Indices]: ...

    @abstractmethod
    def work(self, loaded: Loaded, items: list[Item], render: Render) -> Iterator[Piece]: ...

    def other_bytes(self) -> int:
        """The memory that the job takes besides genotypes and the interpreter."""
        table = self.study.variants.ids.buffer.size + 100 * len(self.study.variants)
        samples = 400 * len(self.study.fileset.samples)
        threads = resources.threads * self.thread_bytes
        return int(table + samples + threads + (adjust_bytes() if self.adjusts else 0))

    def room(self) -> int:
        """How many variants a pass may hold."""
        return (resources.spare_bytes() - self.other_bytes()) // self.variant_bytes

    def run(self, start: int, stop: int, render: Render) -> Iterator[Piece]:
        for variants, items in self.passes(self.items(start, stop)):
            yield from self.work(self.load(variants), items, render)

    def passes(self, items: Iterable[Item]) -> Iterator[tuple[Indices, list[Item]]]:
        needed = np.zeros(len(self.study.variants), np.bool_)
        held: list[Item] = []
        room, count = self.room(), 0
        for item in items:
            parts = list(self.variants_of(item))
            more = sum(len(part) - np.count_nonzero(needed[part]) for part in parts)
            if held and (count + more > room or len(held) == ITEMS_PER_PASS):
                yield np.flatnonzero(needed), held
                needed[:], held, count = False, [], 0
            for part in parts:
                count += len(part) - int(np.count_nonzero(needed[part]))
                needed[part] = True
            held.append(item)
        if held:
            yield np.flatnonzero(needed), held

    def require_room(self) -> None:
        resources.require_memory(
            self.other_bytes() + self.largest_item * self.variant_bytes,
            f"holding {self.largest_item:,} variants at a time",
            "use fewer --threads" if resources.threads > 1 else "use fewer samples",
        )

    def load(self, variants: Indices) -> Loaded:
        packed = self.study.packed(variants, [self.study.samples[g] for g in self.tester.groups])
        usable = packed.polymorphic()
        self.monomorphic[variants[~usable]] = True
        return Loaded(variants, self.tester.bind(packed), usable)
