"""The rules that define tags and blocks, with their defaults. No numpy: --help imports this."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from typer import Option

from epiblock.study.options import share_option

LARGEST_BLOCK = 1000
COMMON_COHESION = 0.05  # The default where every variant is common.
# For exactly K blocks, sizes stay within this factor of their mean unless limits are given.
SIZE_SPREAD = 4

WindowKb = Annotated[
    float, Option(min=0, metavar="KB", help="Variants further apart count as unlinked.")
]


class Measure(StrEnum):
    haplotype = "haplotype"
    genotype = "genotype"


@dataclass(frozen=True)
class TagRules:
    """When one variant may stand for another."""

    r2: Annotated[float, share_option("Least r2 between a variant and its tag.")] = 0.8
    window_kb: WindowKb = 250
    ld: Annotated[Measure, Option(help="r2 of haplotype frequencies, or of allele counts.")] = (
        Measure.haplotype
    )


class BlockMethod(StrEnum):
    optimal = "optimal"
    reverse_delete = "reverse-delete"


@dataclass(frozen=True)
class BlockRules:
    """How chromosomes are split. `validation/block_defaults.py` measures the defaults."""

    method: Annotated[
        BlockMethod, Option(help="Minimise the r2 between blocks, or cut the weakest links.")
    ] = BlockMethod.optimal
    blocks: Annotated[
        int | None, Option(min=1, metavar="K", help="Make exactly K blocks on each chromosome.")
    ] = None
    cohesion: Annotated[
        float | None,
        share_option(
            "The mean r2 at which two stretches are worth joining. "
            f"[default: {COMMON_COHESION} x the share of common variants]"
        ),
    ] = None
    tau: Annotated[
        float, share_option("For reverse-delete: cut links up to (1 - tau) x their median.")
    ] = 0.95
    min_size: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Fewest variants in a block. "
            f"[default: 1; with --blocks, the mean size / {SIZE_SPREAD}]",
        ),
    ] = None
    max_size: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Most variants in a block. "
            f"[default: {LARGEST_BLOCK}; with --blocks, the mean size x {SIZE_SPREAD}]",
        ),
    ] = None
    window_kb: WindowKb = 1000
    noise_r2: Annotated[float, share_option("A lower r2 counts as zero.")] = 0.02
