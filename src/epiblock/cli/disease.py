"""The disease model's flags, which `simulate phenotype` and `power` share."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from epiblock.cli.command import given, refuse_flags
from epiblock.runtime.errors import UsageError

if TYPE_CHECKING:
    from epiblock.methods.simulate.disease import Disease

PairModel = Literal[
    "dominant-dominant",
    "recessive-recessive",
    "dominant-recessive",
    "multiplicative",
    "xor",
    "main-effects",
    "table",
]
Causal = Annotated[
    str | None, Option(metavar="ID,ID", help="The causal variants. [default: drawn at random]")
]
Prevalence = Annotated[
    float, Option(min=0, max=1, metavar="X", help="Share of cases in the population.")
]
Penetrance = Annotated[
    str | None,
    "input",
    Option(metavar="TABLE", help="For --model table: a 3 x 3 file, or its nine values."),
]
LARGEST_BETA = 30


def choose_disease(model: str, prevalence: float, penetrance: str | None) -> "Disease":
    """--penetrance alone means --model table."""
    from epiblock.methods.simulate.disease import Disease, read_penetrance

    if not 1e-9 <= prevalence <= 1 - 1e-9:
        raise UsageError("--prevalence must be above 0 and below 1.")
    if model != "table" and given("model"):
        refuse_flags(f"with --model {model}", "penetrance")
    if penetrance is not None:
        refuse_flags("with --penetrance, which gives every risk", "beta", "prevalence")
        return Disease("table", prevalence, read_penetrance(penetrance))
    if model == "table":
        raise UsageError("--model table needs --penetrance.")
    return Disease(model, prevalence)
