"""Read --pairs."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.output.columns import Text
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.tables import describe, find_column, read_rows
from epiblock.study.variants import COMPLEMENTS, UNKNOWN, Variants

SNP_HEADINGS = (
    frozenset({"snp1", "snpa", "id1", "ida", "rsid1", "variant1"}),
    frozenset({"snp2", "snpb", "id2", "idb", "rsid2", "variant2"}),
)
ALLELE_HEADINGS = frozenset({"a11"}), frozenset({"a12"})
A1, A2, NEITHER = 0, 1, -1


@dataclass(frozen=True)
class PairList:
    """Each distinct name is kept once, so that a pair costs eight bytes."""

    names: Text
    variants: Indices  # For each name: its variant, or UNKNOWN or AMBIGUOUS.
    pairs: NDArray[np.int32]  # (pairs, 2) places in `names`.
    allele_names: Text  # In upper case.
    alleles: NDArray[np.int32] | None  # (pairs, 2) places in `allele_names`, if the file has them.


def read_pair_list(path: Path, variants: Variants) -> PairList:
    def is_header(cells: list[str]) -> bool:
        return all(names.intersection(cells) for names in SNP_HEADINGS)

    def is_data(cells: list[str], is_first: bool) -> bool:
        """Simulated variants are often named snp1 and snp2."""
        named = [cells[find_column(cells, names) or 0] for names in SNP_HEADINGS]
        return not (is_first and named == ["SNP1", "SNP2"]) and UNKNOWN not in variants.find(named)

    header, rows = read_rows(path, is_header, is_data)
    first, second, allele1, allele2 = (
        [find_column(header[1], names) for names in SNP_HEADINGS + ALLELE_HEADINGS]
        if header
        else (0, 1, None, None)
    )
    assert first is not None and second is not None
    if (allele1 is None) != (allele2 is None):
        raise DataError(f"{describe(path)} has only one of the columns A1_1 and A1_2.")
    name_codes: dict[str, int] = defaultdict(count().__next__)
    allele_codes: dict[str, int] = defaultdict(count().__next__)
    pairs, alleles = array("i"), array("i")
    for line, cells in rows:
        try:
            pairs.extend((name_codes[cells[first]], name_codes[cells[second]]))
            if allele1 is not None and allele2 is not None:
                alleles.extend((allele_codes[cells[allele1]], allele_codes[cells[allele2]]))
        except IndexError:
            raise DataError(
                f"{describe(path)}, line {line}: a field is missing. A pair needs two variant IDs"
                f"{', A1_1 and A1_2' if allele1 is not None else ''}."
            ) from None
    if not header and not pairs:
        raise DataError(f"{describe(path)} is empty. Did the command that should write it fail?")
    found = variants.find(list(name_codes))
    if pairs and found.max() < 0:
        raise DataError(
            f"no ID of {describe(path)}, such as '{next(iter(name_codes))}', names a variant of "
            "the .bim. Give columns SNP1 and SNP2, or two columns of IDs."
        )
    return PairList(
        Text.of(name_codes),
        found,
        np.frombuffer(pairs, np.int32).reshape(-1, 2),
        Text.of(allele.upper() for allele in allele_codes),
        None if allele1 is None else np.frombuffer(alleles, np.int32).reshape(-1, 2),
    )


def counted_alleles(listed: PairList, variants: Variants) -> NDArray[np.int8] | None:
    """Which allele the list counts at each side of each pair, on this strand or else the other."""
    if listed.alleles is None:
        return None
    known = np.maximum(listed.variants, 0)
    a1, a2 = (list(map(str.upper, own.take(known).tolist())) for own in (variants.a1, variants.a2))
    flipped = ([COMPLEMENTS.get(allele, allele) for allele in own] for own in (a1, a2))
    counted = np.full(listed.pairs.shape, NEITHER, np.int8)
    is_flipped = np.zeros(len(known), np.bool_)
    for k, alleles in enumerate([a1, a2, *flipped]):
        named = Text.of(alleles).index_in(listed.allele_names).astype(np.int32)
        matches = (named[listed.pairs] == listed.alleles) & (counted == NEITHER)
        counted[matches] = (A1, A2)[k % 2]
        is_flipped[listed.pairs[matches]] |= k >= 2
    if flips := int((is_flipped & (listed.variants >= 0)).sum()):
        log.info(f"Matched the listed allele of {log.count(flips, 'variant')} on the other strand.")
        if unsure := sum(COMPLEMENTS.get(one) == two for one, two in zip(a1, a2)):
            log.warn(
                f"the strand of {log.count(unsure, 'A/T or C/G variant')} cannot be told, and is "
                "taken as listed. Put both cohorts on one strand, as with plink --flip."
            )
    return counted
