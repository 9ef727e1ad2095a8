"""The flags that say what `brsvm` fits. No numpy: --help imports this."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

from epiblock.study.options import share_option


@dataclass(frozen=True)
class Fitting:
    loss: Annotated[
        Literal["hinge", "logistic", "squared"],
        Option(help="A quantitative trait takes squared without being asked."),
    ] = "hinge"
    penalty: Annotated[
        Literal["br", "ubr", "l1"],
        Option(help="br selects blocks and SNPs within them; ubr whole blocks; l1 single SNPs."),
    ] = "br"
    block_norm: Annotated[
        Literal["l2", "squared"], Option(help="squared shrinks blocks, but selects none.")
    ] = "l2"
    alpha: Annotated[float, share_option("The share of the br penalty on single SNPs.")] = 0.5
    lambda_: Annotated[
        float | None,
        Option("--lambda", metavar="X", help="The penalty's strength. [default: cross-validated]"),
    ] = None
    class_weight: Annotated[
        Literal["balanced", "none"] | None,
        Option(help="Let cases and controls weigh the same. [default: balanced; --lambda: none]"),
    ] = None
    select: Annotated[
        Literal["best", "1se"],
        Option(help="1se takes the strongest penalty within a standard error of the best."),
    ] = "best"
    max_nonzero: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The most weights. [default: 2000, or more while fast]"),
    ] = None
    folds: Annotated[int, Option(min=2, max=100, metavar="N", help="Cross-validation folds.")] = 5
    test_fraction: Annotated[
        float, Option(min=0, max=0.9, metavar="X", help="The share of samples held out to test.")
    ] = 0.2
    gap: Annotated[
        float, Option(min=1e-8, max=0.1, metavar="X", help="The largest relative duality gap.")
    ] = 1e-4
