"""`epiblock tag`."""

from typing import Annotated

from typer import Option

from epiblock.cli.command import Out, refuse_flags
from epiblock.runtime.errors import UsageError
from epiblock.study.ld_options import TagRules
from epiblock.study.options import Input, InputFile, file_option

EXAMPLE = "epiblock tag --bfile study --maf 0.05 --r2 0.8 --ids > tags.txt"


def tag(
    input: Input,
    rules: TagRules,
    include: Annotated[InputFile, file_option("Variants that must be tags.")] = None,
    forbid: Annotated[InputFile, file_option("Variants that must not be tags.")] = None,
    minimal: Annotated[
        bool, Option("--minimal", help="Find the fewest tags possible, not the greedy bins.")
    ] = False,
    time_limit: Annotated[
        float, Option(min=0, metavar="SECONDS", help="For --minimal, on each connected component.")
    ] = 10,
    ids: Annotated[bool, Option("--ids", help="Print only the IDs of the tags.")] = False,
    out: Out = None,
) -> None:
    """Choose single variants that stand for all the others."""
    if not minimal:
        refuse_flags("without --minimal", "time_limit")
    if rules.r2 == 0:
        raise UsageError("--r2 must be above 0, or any variant would tag any other.")

    from epiblock.methods.tag_table import COLUMNS, read_lists, tag_rows
    from epiblock.output.table import write_table
    from epiblock.study.study import open_study

    study = open_study(input)
    choice = read_lists(study, include, forbid)
    choice.minimal_seconds = time_limit if minimal else None
    if study.has_genotype_filters:
        study = study.filtered()
    rows = tag_rows(study, rules, choice, tags_only=ids)
    write_table(out, ["SNP"] if ids else COLUMNS, rows, header=not ids)
