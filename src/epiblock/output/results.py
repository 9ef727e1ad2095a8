"""The table of a command that can be sharded or adjusted. `merge` writes through it too.

    shard = shard_of(parallel, study, regions, notes={"max_p": max_p})  # None without --parallel.
    with open_results(out, names, shard, adjust=adjust, observers=[summary.add]) as results:
        for lines, tests in ordered_map(work, tasks):  # `work` calls `results.render(batch)`.
            results.write_lines(lines)
            results.tests += tests

Merging puts the shards' rows end to end, so a shard must be a contiguous run of the whole job's
rows. A command whose shards hold something else, such as counts to add up, defines
`merge_shards(job: ShardedJob, out: Path | None) -> None` in its cli module, and `merge` calls that.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from epiblock.output.adjust import COLUMNS, Adjuster
from epiblock.output.columns import Text
from epiblock.output.files import open_output
from epiblock.output.lines import Lines
from epiblock.output.shards import Shard, ShardSink
from epiblock.output.table import TableWriter
from epiblock.runtime.errors import UsageError

# Called with each block of rows, in order, before --adjust, on the thread that writes. Where the
# blocks end differs between a run and a merge, so a result must not depend on that.
Observer = Callable[[Lines], None]


class Results(TableWriter):
    """A `TableWriter` whose caller also adds every test made, printed or not, to `tests`."""

    def __init__(self, names: Sequence[str], takers: Sequence[Observer]) -> None:
        self.names, self.rows, self.tests = names, 0, 0
        self._takers = takers

    def write_lines(self, lines: Text) -> None:
        if len(lines):
            self.rows += len(lines)
            for take in self._takers:
                take(Lines(self.names, lines))


@contextmanager
def open_results(
    path: Path | None,
    names: Sequence[str],
    shard: Shard | None = None,
    *,
    adjust: bool = False,
    n_tests: int | None = None,
    observers: Sequence[Observer] = (),
) -> Iterator[Results]:
    """Write a table, or a shard of one.

    `adjust` needs a column P. It holds the rows back until the end, in at most `adjust_bytes()`
    of memory, and corrects for `n_tests`, or else for `Results.tests`.
    """
    if shard and adjust:
        raise UsageError("--adjust needs every test of the job. Give it to merge, not to a shard.")
    with open_output(path) as sink:
        shard_sink = ShardSink(sink, shard) if shard else None
        table = TableWriter(shard_sink or sink, [*names, *(COLUMNS if adjust else ())])
        adjuster = Adjuster(path) if adjust else None
        keep = adjuster.add if adjuster else lambda lines: table.write_lines(lines.rows)
        results = Results(names, [*observers, keep])
        yield results
        if adjuster:
            check_n_tests(n_tests, results.tests)
            for lines in adjuster.adjusted(n_tests or results.tests):
                table.write_lines(lines)
        table.write_header()
        if shard_sink:
            shard_sink.close(results.tests)


def check_n_tests(n_tests: int | None, tests: int) -> None:
    if n_tests is not None and n_tests < tests:
        raise UsageError(f"--n-tests {n_tests} is less than the {tests:,} tests made here.")
