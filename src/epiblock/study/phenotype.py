"""Read a case/control status or a quantitative trait."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.fileset import Samples
from epiblock.study.options import Traits
from epiblock.study.sample_tables import SampleColumn, SampleTable
from epiblock.study.tables import describe

STATUS_WORDS = {"control": 0, "unaffected": 0, "false": 0, "no": 0}
STATUS_WORDS |= {"case": 1, "affected": 1, "true": 1, "yes": 1}
LOUD_MISSING_SHARE = 0.1
# With fewer values than this outside 0, 1 and 2, they are typing errors in a status.
STRAY_SHARE = 0.02
# Beside a status these look like codes for missing, however many there are.
MISSING_CODES = (-1, 9, 99, -99, 999, -999)


@dataclass(frozen=True)
class Phenotype:
    name: str
    source: str
    coding: str
    is_status: bool
    values: NDArray[np.float64]  # For each sample of the .fam: NaN if missing; a case is 1.


def read_phenotype(samples: Samples, table: SampleTable | None, traits: Traits) -> Phenotype:
    if table is None:
        column = SampleColumn(samples.path, "column 6", samples.phenotype, samples.lines)
    elif traits.pheno_name:
        column = table.column(table.find(traits.pheno_name, "--pheno-name"))
    else:
        column = table.column(table.nth(traits.mpheno or 1, "--mpheno"))
    source = f"{column.name} of {describe(column.path)}"
    values, is_text = column.numbers()

    def status(coding: str, values: NDArray[np.float64]) -> Phenotype:
        return Phenotype(column.name, source, coding, True, values)

    if is_text.any():
        mixed = traits.quantitative or not np.isnan(values).all()
        for sample in np.flatnonzero(is_text).tolist():
            word = column.cells[sample].lower()
            word = word if word in STATUS_WORDS else word.removesuffix("s")
            if mixed or word not in STATUS_WORDS:
                expected = "a number, like the rest" if mixed else "a number, 'case' or 'control'"
                raise column.complain(sample, f"is not {expected}. Write NA if it is missing.")
            values[sample] = STATUS_WORDS[word]
        return status("the words control and case", values)

    known = ~np.isnan(values)
    strays = known & ~np.isin(values, (0, 1, 2))
    few, odd = max(1, STRAY_SHARE * known.sum()), np.unique(values[strays])
    is_missing_code = len(odd) == 1 and odd[0] in MISSING_CODES and len(set(values[known])) > 2
    if traits.quantitative or (strays.sum() > few and not is_missing_code):
        return Phenotype(column.name, source, "a quantitative trait", False, values)
    if strays.any():
        raise column.complain(
            int(np.argmax(strays)),
            "is not a status (1 control, 2 case), like the rest. Write NA if it is missing, or "
            "give --quantitative.",
        )
    zeros, twos = (int((values == code).sum()) for code in (0, 2))
    if zeros > LOUD_MISSING_SHARE * known.sum() and 0 < twos <= max(1, STRAY_SHARE * zeros) < zeros:
        raise column.complain(
            int(np.argmax(values == 2)),
            "is not 0 or 1, like the rest. Mend it; or if 0 means missing, write NA for that.",
        )
    if set(values[known]) == {0, 1}:
        return status("0 control, 1 case", values)
    return status("1 control, 2 case", np.where(values == 0, np.nan, values - 1))


def check_phenotype(phenotype: Phenotype, samples: Indices, report: bool) -> None:
    """Refuse a phenotype that does not vary among these samples."""
    values = phenotype.values[samples]
    known = values[~np.isnan(values)]
    missing = len(values) - len(known)
    if not known.size:
        raise DataError(f"no sample has a phenotype in {phenotype.source}. Give one with --pheno.")
    counts = log.count(len(known), "value")
    if phenotype.is_status:
        cases = int(known.sum())
        counts = f"{log.count(cases, 'case')}, {log.count(len(known) - cases, 'control')}"
        if cases in (0, len(known)):
            raise DataError(
                f"the study has no {'controls' if cases else 'cases'}: {phenotype.source}, read as "
                f"{phenotype.coding}, gives {counts}. Give a status with both in --pheno."
            )
    elif known.min() == known.max():
        raise DataError(f"every sample has the same value in {phenotype.source}.")
    if report:
        log.info(
            f"Phenotype: {phenotype.source}, read as {phenotype.coding}: {counts}, "
            f"{missing:,} missing."
        )
        if missing > LOUD_MISSING_SHARE * len(values):
            log.warn(
                f"{missing / len(values):.0%} of the samples have no phenotype and are dropped. "
                f"Check that {phenotype.source} is coded as you think."
            )
