"""Check that shard files are one whole job, and read their rows back in order."""

import dataclasses
import gzip
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from epiblock.output.lines import Lines, split_lines
from epiblock.output.shards import FORMAT_VERSION, MAGIC, Shard
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.runtime.pool import ordered_map

BLOCK_BYTES = 1 << 20
_TRAILER = re.compile(rb"(##tests=(\d+)\n)##crc32=([0-9a-f]{8})\n\Z")
_LONGEST_TRAILER = 64
_BAD_COMPRESSION = (EOFError, zlib.error, gzip.BadGzipFile)


class _Source:
    """A file that can be read twice, even if it came through a pipe."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, "stdin" if str(path) == "-" else str(path)
        self._copy: IO[bytes] | None = None
        if str(path) == "-" or not path.is_file():
            with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as pipe:
                self._copy = tempfile.TemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(pipe, self._copy)
                self._copy.flush()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with open(
            self._copy.fileno() if self._copy else self.path, "rb", closefd=not self._copy
        ) as file:
            file.seek(0)
            compressed = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if compressed else file


@dataclass(frozen=True)
class _Stored:
    source: _Source
    shard: Shard
    names: list[str]
    rows_at: int
    row_bytes: int
    tests: int


@dataclass(frozen=True)
class ShardedJob:
    """Every shard of one job, each checked to be whole."""

    _stored: list[_Stored]

    @property
    def shard(self) -> Shard:
        """The first, whose command, flags and notes are those of all."""
        return self._stored[0].shard

    @property
    def names(self) -> list[str]:
        return self._stored[0].names

    @property
    def tests(self) -> int:
        return sum(stored.tests for stored in self._stored)

    def blocks(self) -> Iterator[Lines]:
        """The rows of all shards, in order."""
        with log.progress("Merging", sum(stored.row_bytes for stored in self._stored)) as advance:
            for stored in self._stored:
                for block in _row_blocks(stored):
                    yield Lines(self.names, split_lines(np.frombuffer(block, np.uint8)))
                    advance(len(block))


def open_shards(paths: Sequence[Path]) -> ShardedJob:
    """Read every shard through, so that nothing is printed from a job that is not whole."""
    whole, broken, shards = [], [], []
    sources = [_Source(path) for path in paths]
    for source, (shard, stored) in zip(sources, ordered_map(_inspect, sources)):
        if shard:
            shards.append((source.name, shard))
        if stored:
            whole.append(stored)
        else:
            broken.append(source.name)
    if not shards:
        raise DataError(f"{_listed(broken)} cut off or damaged. Run the job again.")
    _refuse_foreign([(stored.source.name, stored.shard) for stored in whole])
    parts = whole[0].shard.parts if whole else shards[0][1].parts
    by_part: dict[int, _Stored] = {}
    for stored in whole:
        if (twin := by_part.setdefault(stored.shard.part, stored)) is not stored:
            raise DataError(
                f"shard {stored.shard.part} of {parts} is repeated: {twin.source.name} and "
                f"{stored.source.name}. Give each once."
            )
    if wanted := [part for part in range(1, parts + 1) if part not in by_part]:
        causes = [f"{_listed(broken)} cut off or damaged"] if broken else []
        if (absent := len(wanted) - len(broken)) > 0:
            causes.append(
                f"{absent:,} of {parts:,} shards {'is' if absent == 1 else 'are'} missing"
            )
        raise DataError(
            f"{', and '.join(causes)}.\nRerun with the same N of {parts}: "
            f"sbatch --array={_array_list(wanted)} ..."
        )
    if broken:
        raise DataError(f"{_listed(broken)} cut off or damaged. The rest are the whole job.")
    return ShardedJob([by_part[part] for part in sorted(by_part)])


def _inspect(source: _Source) -> tuple[Shard | None, _Stored | None]:
    """What a file says it is, if that much survives, and its contents, if it is whole."""
    shard = None
    try:
        with source.open() as file:
            opening = [file.readline(_LONGEST_TRAILER)]
            _check_format(source, opening[0])
            while opening[-1].startswith(b"##"):
                opening.append(file.readline())
            shard = _parse_opening(opening[1:-1])
            checksum, size, tail = zlib.crc32(b"".join(opening)), 0, b""
            while block := file.read(BLOCK_BYTES):
                size, block = size + len(block), tail + block
                if b"#" in block and b"\n" + MAGIC in block:
                    raise DataError(f"{source.name} holds several shards. Give each as a file.")
                checksum = zlib.crc32(memoryview(block)[:-_LONGEST_TRAILER], checksum)
                tail = block[-_LONGEST_TRAILER:]
    except _BAD_COMPRESSION:
        return shard, None
    trailer = _TRAILER.search(tail)
    if not (shard and trailer) or zlib.crc32(tail[: trailer.end(1)], checksum) != int(
        trailer[3], 16
    ):
        return shard, None
    names = opening[-1].decode(errors="surrogateescape").rstrip("\n").split("\t")
    rows_at, row_bytes = sum(map(len, opening)), size - len(trailer[0])
    return shard, _Stored(source, shard, names, rows_at, row_bytes, int(trailer[2]))


def _check_format(source: _Source, line: bytes) -> None:
    if line[: len(MAGIC)] != MAGIC[: len(line)]:
        raise DataError(f"{source.name} is not a shard. Give only files that --parallel wrote.")
    version = line[len(MAGIC) :].strip()
    if version.isdigit() and int(version) > FORMAT_VERSION:
        raise DataError(
            f"{source.name} has shard format {int(version)}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade epiblock."
        )


def _parse_opening(lines: list[bytes]) -> Shard | None:
    try:
        fields = (line[2:].decode().split("=", 1) for line in lines)
        return Shard(**{key: json.loads(value) for key, value in fields})
    except (ValueError, TypeError):
        return None


def _refuse_foreign(shards: list[tuple[str, Shard]]) -> None:
    """Blame a shard that differs from the most."""
    jobs = [repr(dataclasses.replace(shard, part=0)) for _, shard in shards]
    if len(counts := Counter(jobs)) <= 1:
        return
    usual = counts.most_common(1)[0][0]
    usual_name, usual_shard = shards[jobs.index(usual)]
    name, shard = next(named for named, job in zip(shards, jobs) if job != usual)
    raise DataError(
        f"{name} is from another job than {usual_name}: {_difference(shard, usual_shard)}. "
        "Leave it out, or run it again like the others."
    )


def _difference(shard: Shard, usual: Shard) -> str:
    def settings(one: Shard) -> dict[str, Any]:
        general = {"the command": one.command, "the output": one.output, "N": one.parts}
        return general | {"the release": one.release} | one.flags

    own, others = settings(shard), settings(usual)
    for key in own | others:
        if own.get(key) != others.get(key):
            here, there = own.get(key, "not given"), others.get(key, "not given")
            return f"{key} is {here} here, and {there} there"
    differing = [key for key, value in shard.inputs.items() if usual.inputs.get(key) != value]
    spelt = ["regions or lists" if key == "lists" else key for key in differing]
    return f"they differ in their {' and '.join(spelt) or 'settings'}"


def _listed(names: list[str]) -> str:
    return f"{names[0]} is" if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more are"


def _array_list(parts: Iterable[int]) -> str:
    """Slurm's spelling: 3,7-9."""
    spans = []
    for _, group in groupby(enumerate(parts), lambda item: item[1] - item[0]):
        first, *rest = (part for _, part in group)
        spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(spans)


def _row_blocks(stored: _Stored) -> Iterator[bytearray]:
    with stored.source.open() as file:
        file.seek(stored.rows_at)
        left = stored.row_bytes
        while left > 0:
            block = bytearray(file.read(min(left, BLOCK_BYTES)))
            if not block.endswith(b"\n"):
                block += file.readline()
            if not block.endswith(b"\n"):
                raise DataError(f"{stored.source.name} changed while it was read. Merge again.")
            left -= len(block)
            yield block
