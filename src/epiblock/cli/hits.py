"""What `epistasis` and `merge` can do with a whole job's rows: adjust, summarise and plot them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from epiblock.cli.command import refuse_flags
from epiblock.runtime.errors import UsageError
from epiblock.study.options import OutputFile, file_option

if TYPE_CHECKING:
    from epiblock.output.results import Observer, Results
    from epiblock.output.shards import Shard


def _count(text: str) -> int:
    """Scans are large, so 4.5e10 is as good as the digits."""
    with suppress(ValueError):
        if 1 <= (number := float(text)) <= 1e18 and number.is_integer():
            return int(number)
    raise UsageError(f"--n-tests takes a whole number from 1 to 1e18, and not '{text}'.")


@dataclass(frozen=True)
class Hits:
    adjust: Annotated[
        bool, Option("--adjust", help="Sort by P; add P_BONF and Q_BH over the whole job's tests.")
    ] = False
    n_tests: Annotated[
        int | None,
        Option(
            parser=_count,
            metavar="N",
            help="Tests that --adjust corrects for. [default: those made]",
        ),
    ] = None
    summary: Annotated[OutputFile, file_option("Write each variant's hits and best partner.")] = (
        None
    )
    plot: Annotated[OutputFile, file_option("Draw a QQ plot and a map of the hits.")] = None

    def check(self) -> None:
        if not self.adjust:
            refuse_flags("without --adjust", "n_tests")
        if self.plot:
            from epiblock.plots.figure import check_figure_name

            check_figure_name(self.plot)


@contextmanager
def open_hits(
    out: Path | None, names: Sequence[str], hits: Hits, max_p: float, shard: "Shard | None" = None
) -> Iterator["Results"]:
    from epiblock.methods.epistasis.overview import Overview, Summary
    from epiblock.output.results import open_results
    from epiblock.output.table import write_table

    summary, overview = Summary(), Overview()
    observers: list[Observer] = [summary.add] if hits.summary else []
    observers += [overview.add] if hits.plot else []
    with open_results(
        out, names, shard, adjust=hits.adjust, n_tests=hits.n_tests, observers=observers
    ) as results:
        yield results
    if hits.summary:
        write_table(hits.summary, Summary.NAMES, summary.batches())
    if hits.plot:
        from epiblock.plots.epistasis import plot_hits

        plot_hits(overview, results.tests, max_p, hits.plot)
