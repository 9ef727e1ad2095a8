"""`epiblock epitag`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from epiblock.cli.command import Out, refuse_flags
from epiblock.cli.parallel import Parallel, shard_of
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.options import (
    Input,
    InputFile,
    OutputFile,
    WhichPairs,
    file_option,
    share_option,
)

if TYPE_CHECKING:
    from epiblock.output.merging import ShardedJob

EXAMPLE = """epiblock epitag --bfile study --ranges genes.txt --region1 ABCB1 --region2 CYP19A1 \\
  | epiblock epistasis --bfile study --pairs - --adjust"""


def epitag(
    input: Input,
    which: WhichPairs,
    tau: Annotated[float, share_option("Least NMI between a pair and its tag.")] = 0.75,
    min_r2: Annotated[
        float, share_option("Least r2 between each variant and its counterpart in the tag.")
    ] = 0.5,
    paper: Annotated[
        bool, Option("--paper", help="The published Algorithm 1, which has no floor on r2.")
    ] = False,
    forbid: Annotated[InputFile, file_option("Variants that must not be in tags.")] = None,
    map: Annotated[OutputFile, file_option("Also write every pair with its tag.")] = None,
    ids: Annotated[bool, Option("--ids", help="Print only the IDs of the tags' variants.")] = False,
    parallel: Parallel = None,
    out: Out = None,
) -> None:
    """Choose pairs of variants that stand for all the other pairs."""
    if paper:
        refuse_flags("with --paper", "min_r2")
    if tau == 0:
        raise UsageError("--tau must be above 0, or any pair would tag any other.")
    if ids and parallel:
        raise UsageError("--ids cannot be merged. Merge the tables, and take SNP1 and SNP2.")

    import numpy as np

    from epiblock.methods.epitag import Rules
    from epiblock.methods.epitag.report import COLUMNS, MAP_COLUMNS, write_tag_pairs
    from epiblock.methods.id_list import count_renamed, warn_of_renamed
    from epiblock.output.results import open_results
    from epiblock.output.table import write_table
    from epiblock.study.filters import read_variant_list
    from epiblock.study.regions import choose_regions
    from epiblock.study.study import open_study

    study = open_study(input)
    regions = choose_regions(study, which)
    forbidden = read_variant_list(forbid, study.variants) if forbid else np.empty(0, np.int64)
    shard = shard_of(parallel, study, regions, forbidden)
    with ExitStack() as tables:
        tag_table = None if ids else tables.enter_context(open_results(out, COLUMNS, shard))
        map_shard = shard.side_output("--map") if shard else None
        map_table = tables.enter_context(open_results(map, MAP_COLUMNS, map_shard)) if map else None
        rules = Rules(tau, min_r2, paper)
        used = write_tag_pairs(study, regions, rules, forbidden, parallel, tag_table, map_table)
    if ids:
        write_table(out, ["SNP"], [{"SNP": study.variants.ids.take(used)}], header=False)
        warn_of_renamed(count_renamed(study.variants, used))


def merge_shards(job: "ShardedJob", out: Path | None) -> None:
    """A part may lose all its pairs to the filters, but the whole job may not."""
    from epiblock.output.results import open_results

    if not job.tests:
        raise DataError("no shard holds a pair: the filters left too few variants. See their logs.")
    with open_results(out, job.names) as results:
        for lines in job.blocks():
            results.write_lines(lines.rows)
    log.info(f"Wrote {log.count(results.rows, 'row')}, for {log.count(job.tests, 'pair')}.")
