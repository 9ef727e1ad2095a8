"""Read covariates, and turn them into a numeric matrix."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.options import Traits
from epiblock.study.phenotype import Phenotype
from epiblock.study.sample_tables import SampleColumn, SampleTable
from epiblock.study.tables import describe, heading

MOST_LEVELS = 200


@dataclass(frozen=True)
class Covariate:
    name: str
    values: NDArray[np.float64]  # For each sample of the .fam; NaN if missing.
    levels: list[str]  # For a text covariate, what its values 0, 1, ... stand for.


@dataclass(frozen=True)
class Covariates:
    """A text covariate gives a column `name=level` for each level but its first."""

    names: list[str]
    matrix: NDArray[np.float64]  # (samples of the study, columns); no intercept.
    sources: list[Covariate]


def read_covariates(
    table: SampleTable, traits: Traits, phenotype: Phenotype | None
) -> list[Covariate]:
    covariates, chosen = [], traits.covar_name or traits.covar_number
    for place in _by_number(table, traits.covar_number or "") or _by_name(table, traits.covar_name):
        covariate = _read(table.column(place))
        if phenotype and _is_the_phenotype(covariate, phenotype):
            if chosen:
                raise DataError(f"the covariate {covariate.name} is the phenotype. Leave it out.")
            log.info(
                f"{covariate.name} of {describe(table.path)} is the phenotype, not a covariate."
            )
        else:
            covariates.append(covariate)
    if not covariates:
        raise DataError(f"{describe(table.path)} holds only the phenotype, and no covariate.")
    return covariates


def _is_the_phenotype(covariate: Covariate, phenotype: Phenotype) -> bool:
    if covariate.name.startswith("column "):  # Neither table has names to go by.
        return covariate.name == phenotype.name and _determines(covariate.values, phenotype.values)
    return heading(covariate.name) == heading(phenotype.name)


def _spanned(table: SampleTable, ends: list[int]) -> list[int]:
    return [place for place in table.names if min(ends) <= place <= max(ends)]


def _by_number(table: SampleTable, chosen: str) -> list[int]:
    places: set[int] = set()
    for item in chosen.replace(",", " ").split():
        if not re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9})?", item):
            raise UsageError(f"--covar-number takes numbers, as in 1,3-5, and not '{item}'.")
        ends = [table.nth(int(end), "--covar-number") for end in item.split("-")]
        places.update(_spanned(table, ends))
    return sorted(places)


def _by_name(table: SampleTable, chosen: str | None) -> list[int]:
    if not chosen:
        return list(table.names)
    headings = {heading(name) for name in table.names.values()}
    places: list[int] = []
    for item in filter(None, map(str.strip, chosen.split(","))):
        for name in [item] if heading(item) in headings else item.split():
            span = re.fullmatch(r"([^-]+)-([^-]+)", name) if heading(name) not in headings else None
            ends = [table.find(end, "--covar-name") for end in (span.groups() if span else [name])]
            places += _spanned(table, ends)
    return list(dict.fromkeys(places))


def _read(column: SampleColumn) -> Covariate:
    values, is_text = column.numbers()
    if not is_text.any():
        return Covariate(column.name, values, [])
    numbers = values[~np.isnan(values)]
    if len(numbers) > is_text.sum() or len(np.unique(numbers)) > 10:
        raise column.complain(
            int(np.argmax(is_text)), "is text among numbers. Write NA if it is missing."
        )
    present = np.flatnonzero(is_text | ~np.isnan(values))
    cells = [level_name(column.cells[sample]) for sample in present]
    levels, values[present] = np.unique(cells, return_inverse=True)
    if len(levels) > min(MOST_LEVELS, len(present) // 2):
        raise column.complain(
            int(present[0]),
            f"is one of {len(levels):,} different texts, too many for categories. "
            "Choose other columns with --covar-name.",
        )
    return Covariate(column.name, values, levels.tolist())


def level_name(cell: str) -> str:
    """`North  Sea.` and `north sea` are one category."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")


def build_matrix(
    covariates: list[Covariate], samples: Indices, phenotype: Phenotype | None
) -> Covariates:
    names, columns = [], [np.empty((len(samples), 0))]
    for covariate in covariates:
        values = covariate.values[samples]
        if phenotype and _predicts(covariate, values, phenotype, phenotype.values[samples]):
            raise DataError(
                f"the covariate {covariate.name} determines the phenotype, which leaves nothing "
                "to test. Choose other columns with --covar-name."
            )
        if values.min() == values.max():
            log.info(f"The covariate {covariate.name} is constant, and is left out.")
        elif covariate.levels:
            seen = np.unique(values)[1:]
            names += [f"{covariate.name}={covariate.levels[int(level)]}" for level in seen]
            columns.append(values[:, None] == seen)
        else:
            names.append(covariate.name)
            columns.append(values[:, None])
    if covariates:
        log.info(f"Covariates: {', '.join(names) or 'none'}.")
    return Covariates(names, np.hstack(columns, dtype=np.float64), covariates)


def _predicts(
    covariate: Covariate, values: NDArray[np.float64], phenotype: Phenotype, y: NDArray[np.float64]
) -> bool:
    if covariate.levels:
        return _determines(values, y)
    if phenotype.is_status:
        cases, controls = values[y == 1], values[y == 0]
        return bool(cases.min() > controls.max() or cases.max() < controls.min())
    return bool(values.min() < values.max() and np.corrcoef(values, y)[0, 1] ** 2 > 1 - 1e-10)


def _determines(values: NDArray[np.float64], y: NDArray[np.float64]) -> bool:
    """Whether samples with one value always have one phenotype."""
    known = ~np.isnan(values + y)
    return len(set(zip(values[known], y[known]))) == len(set(values[known]))
