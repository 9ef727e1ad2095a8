"""The one TSV writer."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from epiblock.output.columns import Batch, Text, join
from epiblock.output.files import Sink, open_output


class TableWriter:
    """Writes a header, then rows. The header waits for them, so a failed run prints nothing."""

    def __init__(self, sink: Sink, names: Sequence[str], header: bool = True) -> None:
        self.names = names
        self.rows = 0
        self._sink = sink
        self._header = "\t".join(names) + "\n" if header else ""

    def render(self, batch: Batch) -> Text:
        """Format a batch. Worker threads may call this, and pass the result to `write_lines`."""
        return join(batch[name] for name in self.names)

    def write(self, batch: Batch) -> None:
        self.write_lines(self.render(batch))

    def write_lines(self, lines: Text) -> None:
        """Write the result of `render` or `join`."""
        self.write_header()
        if len(lines):
            self._sink.write(lines.buffer.data)
            self.rows += len(lines)

    def write_header(self) -> None:
        if self._header:
            self._sink.write(self._header.encode(errors="surrogateescape"))
            self._header = ""


@contextmanager
def open_table(
    path: Path | None, names: Sequence[str], header: bool = True
) -> Iterator[TableWriter]:
    with open_output(path) as sink:
        table = TableWriter(sink, names, header)
        yield table
        table.write_header()


def write_table(
    path: Path | None, names: Sequence[str], batches: Iterable[Batch], header: bool = True
) -> int:
    """Stream batches to a file or stdout, and return the number of rows."""
    with open_table(path, names, header) as table:
        for batch in batches:
            table.write(batch)
    return table.rows
