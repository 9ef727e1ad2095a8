"""The choice of interaction test, which `epistasis` and `power` share."""

import enum
from dataclasses import dataclass
from typing import Annotated

from typer import Option


class Coding(enum.StrEnum):
    genotypic = "genotypic"
    additive = "additive"
    dominant = "dominant"
    recessive = "recessive"


TestOption = Annotated[
    Coding, Option("--test", help="Genotypic has up to 4 DF; the others test one product term.")
]


@dataclass(frozen=True)
class TestChoice:
    test: TestOption = Coding.genotypic
    plain_p: Annotated[
        bool, Option("--plain-p", help="Plain chi-square P, with no small-sample correction.")
    ] = False
    raw_trait: Annotated[
        bool, Option("--raw-trait", help="Do not rank-normalise a quantitative trait.")
    ] = False
    covar_by_snp: Annotated[
        bool, Option("--covar-by-snp", help="Let each variant's effect vary with each covariate.")
    ] = False
    screen: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Refit with --covar only if unadjusted p <= P."),
    ] = None
