"""`epiblock blocks`."""

from typing import Annotated

from epiblock.cli.command import Out, refuse_flags
from epiblock.runtime import log
from epiblock.runtime.errors import UsageError
from epiblock.study.ld_options import BlockMethod, BlockRules
from epiblock.study.options import Input, OutputFile, file_option

EXAMPLE = "epiblock blocks --bfile study --maf 0.05 --chr 7 --plot blocks.png > blocks.tsv"


def blocks(
    input: Input,
    rules: BlockRules,
    plot: Annotated[OutputFile, file_option("Draw the LD triangle with the blocks on it.")] = None,
    out: Out = None,
) -> None:
    """Split each chromosome into blocks of linked variants."""
    _check_flags(rules)
    if plot:
        from epiblock.plots.blocks import plot_blocks, require_plot_memory
        from epiblock.plots.figure import check_figure_name

        check_figure_name(plot)

    from epiblock.methods.blocks import COLUMNS, block_rows, describe, find_blocks, joined
    from epiblock.output.table import open_table
    from epiblock.study.study import open_study

    study = open_study(input).filtered()
    if plot:
        require_plot_memory(study, rules.window_kb)
    parts = []
    with open_table(out, COLUMNS) as table:
        for part in find_blocks(study, rules):
            table.write(block_rows(study, part, table.rows))
            parts.append(part)
    found = joined(parts)
    log.info(describe(found))
    if (
        rules.method == BlockMethod.optimal
        and not rules.blocks
        and found.cut.sum() > found.inside.sum()
    ):
        log.info("For larger blocks, use --maf, or lower --cohesion and raise --max-size.")
    if plot:
        plot_blocks(study, found.bounds, rules.window_kb, plot)


def _check_flags(rules: BlockRules) -> None:
    if rules.method == BlockMethod.reverse_delete:
        refuse_flags("with --method reverse-delete", "cohesion", "min_size", "max_size")
    else:
        refuse_flags("without --method reverse-delete", "tau")
    if rules.blocks:
        refuse_flags("with --blocks", "cohesion", "tau")
    if rules.min_size and rules.max_size and rules.min_size > rules.max_size:
        raise UsageError(f"--min-size {rules.min_size} is above --max-size {rules.max_size}.")
