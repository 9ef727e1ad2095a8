"""`epiblock merge`."""

import importlib
from pathlib import Path
from typing import Annotated

from typer import Argument

from epiblock.cli.command import Out, field_names, refuse_flags
from epiblock.cli.hits import Hits, open_hits
from epiblock.runtime import log
from epiblock.runtime.errors import DataError

EXAMPLE = "epiblock merge part.*.tsv --adjust --out hits.tsv"
SHARDED_COMMANDS = ("epistasis", "epitag", "power")


def merge(
    shards: Annotated[
        list[Path],
        "input",
        Argument(metavar="SHARD...", help="Every shard of one job, in any order.", readable=False),
    ],
    hits: Hits,
    out: Out = None,
) -> None:
    """Join the shards of a --parallel job into the table of an unsharded run."""
    from epiblock.methods.epistasis.distance import count_close_rows, log_close_rows
    from epiblock.output.merging import open_shards
    from epiblock.output.results import check_n_tests

    hits.check()
    job = open_shards(shards)
    command = job.shard.command
    if command not in SHARDED_COMMANDS:
        raise DataError(f"this release cannot merge shards of '{command}'. Upgrade epiblock.")
    if "P" not in job.names:
        refuse_flags(f"on shards of {command}, which have no P", *field_names(Hits))
    if "RANGE1" in job.names:
        refuse_flags("on shards of --by-range", "summary")
    check_n_tests(hits.n_tests, job.tests)
    log.info(f"Checked {log.count(len(shards), 'shard')} of {command}.")
    if combine := getattr(importlib.import_module(f"epiblock.cli.{command}"), "merge_shards", None):
        combine(job, out)
        return
    close_rows = 0
    with open_hits(out, job.names, hits, job.shard.notes.get("max_p", 1)) as results:
        results.tests = job.tests
        for lines in job.blocks():
            results.write_lines(lines.rows)
            if "BP1" in job.names:
                close_rows += count_close_rows(lines)
    tests = f", from {log.count(job.tests, 'test')}" if job.tests else ""
    log.info(f"Wrote {log.count(results.rows, 'row')}{tests}.")
    log_close_rows(close_rows)
