"""The input flags that commands share, each declared once. No numpy: --help imports this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from epiblock.runtime.errors import UsageError

# Marked so that an output that is also an input can be refused.
InputFile = Annotated[Path | None, "input"]
OutputFile = Annotated[Path | None, "output"]
InputPrefix = Annotated[Path | None, "input", "fileset"]
OutputPrefix = Annotated[Path | None, "output", "fileset"]


def file_option(help: str, *names: str) -> Any:
    return Option(*names, metavar="FILE", help=help, readable=False)


def share_option(help: str, *names: str) -> Any:
    return Option(*names, min=0, max=1, metavar="X", help=help)


def fileset_paths(prefix: Path) -> tuple[Path, Path, Path]:
    """The .bed, .bim and .fam of a prefix, which may itself end in any of them."""
    stem = prefix.with_suffix("") if prefix.suffix in (".bed", ".bim", ".fam") else prefix
    return Path(f"{stem}.bed"), Path(f"{stem}.bim"), Path(f"{stem}.fam")


@dataclass(frozen=True)
class Input:
    """The fileset, and PLINK's filters."""

    bfile: Annotated[
        InputPrefix, Option(metavar="PREFIX", help="The .bed, .bim and .fam.", readable=False)
    ] = None
    keep: Annotated[InputFile, file_option("Use only these samples.")] = None
    remove: Annotated[InputFile, file_option("Drop these samples.")] = None
    extract: Annotated[InputFile, file_option("Use only these variants.")] = None
    exclude: Annotated[InputFile, file_option("Drop these variants.")] = None
    chr: Annotated[
        str | None, Option(metavar="LIST", help="Use only these chromosomes, as in 1-4,22,X.")
    ] = None
    from_bp: Annotated[int | None, Option(min=0, metavar="BP", help="First position used.")] = None
    to_bp: Annotated[int | None, Option(min=0, metavar="BP", help="Last position used.")] = None
    chr_set: Annotated[
        int | None, Option(min=1, metavar="N", help="Autosomes in the species, if not 22.")
    ] = None
    mind: Annotated[float | None, share_option("Drop samples missing more than this.")] = None
    geno: Annotated[float | None, share_option("Drop variants missing more than this.")] = None
    hwe: Annotated[float | None, share_option("Drop variants below this Hardy-Weinberg p.")] = None
    maf: Annotated[
        float | None,
        Option(min=0, max=0.5, metavar="X", help="Drop variants with a rarer minor allele."),
    ] = None


@dataclass(frozen=True)
class Traits:
    """The phenotype and covariates."""

    pheno: Annotated[InputFile, file_option("Phenotype table. [default: the .fam]")] = None
    pheno_name: Annotated[
        str | None, Option(metavar="NAME", help="Column of --pheno. [default: the first]")
    ] = None
    mpheno: Annotated[
        int | None, Option(min=1, metavar="N", help="Or its number, after the IDs.")
    ] = None
    quantitative: Annotated[
        bool, Option("--quantitative", help="Never read the phenotype as case/control.")
    ] = False
    covar: Annotated[InputFile, file_option("Covariate table.")] = None
    covar_name: Annotated[
        str | None,
        Option(metavar="LIST", help="Columns of --covar, as in age,PC1-PC10. [default: all]"),
    ] = None
    covar_number: Annotated[
        str | None, Option(metavar="LIST", help="Or their numbers after the IDs, as in 1,3-5.")
    ] = None

    def check(self) -> None:
        columns: dict[str, dict[str, object]] = {
            "--pheno": {"--pheno-name": self.pheno_name, "--mpheno": self.mpheno},
            "--covar": {"--covar-name": self.covar_name, "--covar-number": self.covar_number},
        }
        for table, path in zip(columns, (self.pheno, self.covar)):
            flags = [flag for flag, value in columns[table].items() if value]
            if flags and not path:
                raise UsageError(f"{flags[0]} needs {table}.")
            if len(flags) > 1:
                raise UsageError(f"Give {flags[0]} or {flags[1]}, not both.")


@dataclass(frozen=True)
class WhichPairs:
    """The pairs of variants to work on; by default, all."""

    region1: Annotated[
        str | None,
        Option(
            metavar="REGION",
            help="CHR, CHR:FROM-TO, @FILE of IDs, or a name in --ranges. Alone: pairs within it.",
        ),
    ] = None
    region2: Annotated[
        str | None, Option(metavar="REGION", help="Use the pairs between --region1 and this.")
    ] = None
    ranges: Annotated[
        InputFile, file_option("Named genes or blocks. Alone: the pairs between every two.")
    ] = None
    range_pairs: Annotated[InputFile, file_option("Use only these pairs of --ranges.")] = None
