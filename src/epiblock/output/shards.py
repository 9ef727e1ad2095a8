"""A shard: one task's part of a table, between `##` lines that let `merge` check it.

##epiblock-shard=1
##command="epistasis"
##part=3
...                      The other fields of `Shard`, each as JSON.
CHR1 BP1 ...             The header and the rows, as the unsharded command writes them.
##tests=1234
##crc32=89abcdef         Of every byte before this line.
"""

import json
import zlib
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from epiblock.output.files import Sink

FORMAT_VERSION = 1
MAGIC = b"##epiblock-shard="


@dataclass(frozen=True)
class Shard:
    """Which part of which job. Shards of one job differ only in `part`."""

    command: str
    part: int  # From 1.
    parts: int
    release: str
    flags: dict[str, Any]  # Those that shape the result: no paths, threads or memory.
    inputs: dict[str, str]  # A hash of each: samples, phenotype, variants, ...
    notes: dict[str, Any] = field(default_factory=dict)  # What `merge` needs to know; JSON values.
    output: str = "--out"

    def side_output(self, flag: str) -> "Shard":
        """The shard of another table of the same run, such as `--map`. It is merged on its own."""
        return replace(self, output=flag)

    def share(self, total: int) -> range:
        """This shard's contiguous run of `total` equal tasks."""
        return range(total * (self.part - 1) // self.parts, total * self.part // self.parts)


class ShardSink(Sink):
    """Puts the opening lines before whatever is written first, and keeps the checksum."""

    def __init__(self, sink: Sink, shard: Shard) -> None:
        self._sink, self._checksum = sink, 0
        fields = "".join(f"##{key}={json.dumps(value)}\n" for key, value in asdict(shard).items())
        self._opening = MAGIC + f"{FORMAT_VERSION}\n{fields}".encode()

    def write(self, data: bytes | memoryview) -> None:
        if self._opening:
            data, self._opening = self._opening + data, b""
        self._checksum = zlib.crc32(data, self._checksum)
        self._sink.write(data)

    def close(self, tests: int) -> None:
        self.write(f"##tests={tests}\n".encode())
        self.write(f"##crc32={self._checksum:08x}\n".encode())
