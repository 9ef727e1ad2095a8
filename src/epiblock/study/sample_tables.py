"""Tables with a row per sample, matched to the .fam by ID and never by order."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.fileset import Samples
from epiblock.study.tables import (
    MISSING_WORDS,
    Row,
    Words,
    describe,
    find_column,
    heading,
    read_rows,
)

FAMILY_HEADINGS = frozenset({"fid", "famid", "familyid"})
SAMPLE_HEADINGS = frozenset(
    {"id", "sample", "sampleid", "subject", "subjectid", "individual", "individualid", "eid"}
)
_ID_HEADINGS = FAMILY_HEADINGS | SAMPLE_HEADINGS | {"iid"}
_SEVERAL = -2
_AMBIGUOUS = "could have a decimal {} or a thousands separator. Write plain numbers."


@dataclass(frozen=True)
class SampleColumn:
    """A cell for each sample of the .fam; empty where the table has no row for it."""

    path: Path
    name: str
    cells: list[str]
    lines: list[int]

    def complain(self, sample: int, problem: str) -> DataError:
        return DataError(
            f"{describe(self.path)}, line {self.lines[sample]}: '{self.cells[sample]}' "
            f"in {self.name} {problem}"
        )

    def numbers(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The values, NaN where missing (NA or -9), and which cells are other text."""
        distinct = {cell: _parse_number(cell) for cell in set(self.cells)}
        with_comma = [cell for cell, value in distinct.items() if value and "," in cell]
        if _could_be_thousands(with_comma, ","):
            raise self.complain(self.cells.index(min(with_comma)), _AMBIGUOUS.format("comma"))
        parsed = [distinct[cell] for cell in self.cells]
        values = np.array(parsed, np.float64)
        values[values == -9] = np.nan
        return values, np.array([value is None for value in parsed])


def _could_be_thousands(cells: list[str], mark: str) -> bool:
    return bool(cells) and all(re.fullmatch(rf"-?[1-9]\d{{0,2}}{mark}\d{{3}}", c) for c in cells)


def _parse_number(cell: str) -> float | None:
    if cell.lower() in MISSING_WORDS:
        return np.nan
    try:
        value = float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None
    return value if abs(value) < 1e100 and "_" not in cell else None


@dataclass(frozen=True)
class SampleTable:
    path: Path
    names: dict[int, str]  # Of the columns that are not IDs, by their place in a row.
    rows: dict[int, Row]  # By sample.
    sample_count: int

    def find(self, name: str, flag: str) -> int:
        """The place of a named column. An exact spelling wins over another letter case."""
        for spell in (str, heading):
            places = [place for place, own in self.names.items() if spell(own) == spell(name)]
            if len(places) > 1:
                raise DataError(f"{describe(self.path)} has two columns '{name}'. Rename one.")
            if places:
                return places[0]
        shown = list(self.names.values())
        raise DataError(
            f"{describe(self.path)} has no column '{name}' for {flag}. It has "
            f"{', '.join(shown[:12])}{', ...' if len(shown) > 12 else '.'}"
        )

    def nth(self, number: int, flag: str) -> int:
        """The place of a column by PLINK's numbering, in which 1 is the first after the IDs."""
        if not 1 <= number <= len(self.names):
            columns = log.count(len(self.names), "column")
            raise DataError(f"{flag} {number}: {describe(self.path)} has {columns} after the IDs.")
        return list(self.names)[number - 1]

    def column(self, place: int) -> SampleColumn:
        cells, lines = [""] * self.sample_count, [0] * self.sample_count
        for sample, (line, row) in self.rows.items():
            cells[sample], lines[sample] = row[place] if place < len(row) else "", line
        column = SampleColumn(self.path, self.names[place], cells, lines)
        dotted = [cell for cell in set(cells) if "." in cell and cell != "."]
        if _could_be_thousands(dotted, r"\.") and self._has_decimal_commas():
            raise column.complain(cells.index(min(dotted)), _AMBIGUOUS.format("point"))
        return column

    def _has_decimal_commas(self) -> bool:
        cells = (cell for _, row in self.rows.values() for cell in row if "," in cell)
        return any(_parse_number(cell) is not None for cell in cells)


def read_sample_list(path: Path, samples: Samples, required: bool = True) -> Indices:
    _, _, matched = _match(path, samples, required)
    return np.unique(np.array([sample for sample, _ in matched], np.int64))


def read_sample_table(path: Path, samples: Samples) -> SampleTable:
    header, id_places, matched = _match(path, samples)
    rows: dict[int, Row] = {}
    for sample, row in matched:
        if rows.setdefault(sample, row)[1] != row[1]:
            raise DataError(
                f"{describe(path)}, line {row[0]}: sample {samples.iid[sample]} is also on line "
                f"{rows[sample][0]}, with other values. Keep one row."
            )
    usual_width = Counter(len(cells) for _, cells in rows.values()).most_common(1)[0][0]
    width = len(header) if header else usual_width
    for line, cells in rows.values():
        # Only a separator can mark an empty cell; between blanks, the next value would slip left.
        if (header and len(cells) > width) or (len(cells) < width and isinstance(cells, Words)):
            raise DataError(
                f"{describe(path)}, line {line}: {log.count(len(cells), 'field')}, where the table "
                f"has {width}. Write NA for a missing value, and quote one that holds a separator."
            )
    width = max(width, *(len(cells) for _, cells in rows.values()))
    places = [place for place in range(width) if place not in id_places]
    if header:
        # A column with no name is a spreadsheet's margin or row numbers.
        names = {place: header[place] for place in places if header[place]}
    else:
        filled = [k for k in places if any(k < len(row) and row[k] for _, row in rows.values())]
        names = {place: f"column {place + 1}" for place in filled}
    if not names:
        raise DataError(f"{describe(path)} has sample IDs, but no column of values.")
    return SampleTable(path, names, rows, len(samples))


def _match(
    path: Path, samples: Samples, required: bool = True
) -> tuple[list[str] | None, set[int], list[tuple[int, Row]]]:
    """Return the header, the places of the ID columns, and (sample, row) for each match."""
    found, stream = read_rows(path, lambda cells: not _ID_HEADINGS.isdisjoint(cells))
    rows = list(stream)
    header = found[1] if found else None
    if header and rows and all(len(cells) > len(header) for _, cells in rows[:20]):
        header = ["", *header]  # R's write.table gives row names no heading.
    matcher = _Matcher(samples, rows)
    places, owners = matcher.by_header(header) if header else matcher.by_position(path)
    matched = [(owner, row) for owner, row in zip(owners, rows) if owner != -1]
    if not matched:
        example = f"has '{' '.join(rows[-1][1][:2])}'" if rows else "has no rows"
        problem = (
            f"{describe(path)} matches nobody in {samples.path}: it {example}, and the .fam has "
            f"FID and IID '{samples.fid[0]} {samples.iid[0]}'."
        )
        if required:
            raise DataError(problem)
        log.warn(problem)
        return header, set(places), matched
    for owner, (line, cells) in matched:
        if owner == _SEVERAL:
            raise DataError(
                f"{describe(path)}, line {line}: '{' '.join(cells[k] for k in places)}' names "
                f"several samples of {samples.path}. Give a FID and IID that name one."
            )
    above = [cells for _, cells in rows[: rows.index(matched[0][1])]]
    strangers = len(rows) - len(matched)
    if not header and above and _names_columns(above[-1], matched[0][1][1], len(places)):
        header, strangers = above[-1], strangers - len(above)
    if strangers:
        log.info(f"Ignored {log.count(strangers, 'row')} of {describe(path)}: no such sample.")
    id_places = set(places)
    if header:
        id_places |= {k for k, name in enumerate(header) if heading(name) in _ID_HEADINGS}
    return header, id_places, matched


def _names_columns(row: list[str], first_match: list[str], ids: int) -> bool:
    return len(row) >= len(first_match) and all(_parse_number(cell) is None for cell in row[ids:])


class _Matcher:
    """Finds each row's sample: -1 for nobody, or _SEVERAL."""

    def __init__(self, samples: Samples, rows: list[Row]) -> None:
        self.rows = rows
        self.fid = [name.strip('"') for name in samples.fid]
        self.iid = [name.strip('"') for name in samples.iid]

    def owners(self, places: tuple[int, ...], *columns: list[str]) -> list[int]:
        owner_of: dict[tuple[str, ...], int] = {}
        for sample, key in enumerate(zip(*columns)):
            owner_of[key] = _SEVERAL if key in owner_of else sample
        last = max(places)
        return [
            owner_of.get(tuple([cells[k] for k in places]), -1) if last < len(cells) else -1
            for _, cells in self.rows
        ]

    def by_one_column(self, place: int, family: bool = False) -> list[int]:
        """One ID is the IID, or the FID where that is what tells the samples apart."""
        first, second = (self.fid, self.iid) if family else (self.iid, self.fid)
        owners = self.owners((place,), first)
        if _count_matches(owners) == 0:
            others = self.owners((place,), second)
            return others if _count_matches(others) else owners
        return owners

    def by_header(self, header: list[str]) -> tuple[tuple[int, ...], list[int]]:
        family = find_column(header, FAMILY_HEADINGS)
        sample = find_column(header, frozenset({"iid"}))
        if sample is None:
            sample = find_column(header, SAMPLE_HEADINGS)
        if sample is None:
            assert family is not None
            return (family,), self.by_one_column(family, family=True)
        if family is not None:
            owners = self.owners((family, sample), self.fid, self.iid)
            # Tools disagree on the FID of an unrelated sample: 0, or the IID again.
            if set(owners) != {-1} or _SEVERAL in self.owners((sample,), self.iid):
                return (family, sample), owners
            return (sample,), self.owners((sample,), self.iid)
        return (sample,), self.by_one_column(sample)

    def by_position(self, path: Path) -> tuple[tuple[int, ...], list[int]]:
        first = min(
            (next(k for k, c in enumerate(cells) if c) for _, cells in self.rows), default=0
        )
        both = self.owners((first, first + 1), self.fid, self.iid)
        single = self.by_one_column(first)
        if _count_matches(both) >= 0.9 * _count_matches(single) and set(both) != {-1}:
            return (first, first + 1), both
        if _count_matches(both) > 0.1 * _count_matches(single) and len(self.rows[-1][1]) > 2:
            raise DataError(
                f"{describe(path)}: the second column matches only some IIDs, so it could be IDs "
                "or values. Add a header line, such as FID IID PHENO."
            )
        return (first,), single


def _count_matches(owners: list[int]) -> int:
    return sum(owner >= 0 for owner in owners)
