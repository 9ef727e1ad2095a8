"""Named sets of variants: genes or blocks, given by position or by their members."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.tables import Row, describe, find_column, heading, parse_position, read_rows
from epiblock.study.variants import ID_HEADINGS, Variants

CHROMOSOME = frozenset(
    {"chr", "chrom", "chromosome", "chromosomename", "contig", "seqname", "seqnames"}
)
START = frozenset(
    {"start", "bp1", "from", "frombp", "firstbp", "startbp", "chromstart", "startposition", "begin"}
    | {"startpos", "genestart", "genestartbp", "txstart"}
)
END = frozenset(
    {"end", "bp2", "to", "tobp", "lastbp", "endbp", "chromend", "endposition", "stop"}
    | {"endpos", "geneend", "geneendbp", "txend"}
)
NAME = frozenset(
    {"name", "gene", "genes", "genename", "genenames", "geneid", "symbol", "genesymbol"}
    | {"hgncsymbol", "block", "range", "region", "set", "setid", "locus"}
)
_FORMATS = (
    "Give CHR START END NAME, or gene and SNP columns under a header, or PLINK's --set format."
)

Ranges = dict[str, Indices]  # In file order. Members are ascending; there may be none.


def read_ranges(path: Path, variants: Variants) -> Ranges:
    found, stream = read_rows(path, _is_header)
    rows = list(stream)
    if not rows:
        raise DataError(f"{describe(path)} lists no ranges.")
    if found:
        ranges = _read_with_header(path, found[1], rows, variants)
    elif rows[-1][1][-1].upper() == "END":
        ranges = _from_members(path, _read_sets(rows), variants)
    elif len(rows[-1][1]) == 2:
        ranges = _read_two_columns(path, rows, variants)
    else:
        # Whatever comes before the first line with positions in it is a title or a header.
        first = next((k for k, (_, cells) in enumerate(rows) if _has_digits(cells[1:3])), 0)
        ranges = _from_positions(path, rows[first:], (0, 1, 2), 3, variants)
    if not any(members.size for members in ranges.values()):
        raise DataError(
            f"no range of {describe(path)} holds a variant of the .bim. "
            "Check the chromosome names, IDs and genome build."
        )
    return ranges


def _has_digits(cells: list[str]) -> bool:
    return len(cells) == 2 and all(cell[:1].isdigit() for cell in cells)


def _is_header(cells: list[str]) -> bool:
    def has(*kinds: frozenset[str]) -> bool:
        return all(not names.isdisjoint(cells) for names in kinds)

    return has(CHROMOSOME, START, END) or has(NAME, ID_HEADINGS)


def _read_with_header(path: Path, header: list[str], rows: list[Row], variants: Variants) -> Ranges:
    chromosome, start, end, name, member = (
        find_column(header, names) for names in (CHROMOSOME, START, END, NAME, ID_HEADINGS)
    )
    if chromosome is None or start is None or end is None:
        assert name is not None and member is not None
        return _from_members(path, (_cells(path, row, (name, member)) for row in rows), variants)
    if name is None and len(header) == 4:
        (name,) = {0, 1, 2, 3} - {chromosome, start, end}
    ranges = _from_positions(path, rows, (chromosome, start, end), name, variants)
    headings = [heading(cell) for cell in header]
    if name is not None and {"first", "last"} <= set(headings):
        # `blocks` names its end variants, which settles positions that two blocks share.
        places = name, headings.index("first"), headings.index("last")
        names, firsts, lasts = map(list, zip(*(_cells(path, row, places) for row in rows)))
        for block, first, last in zip(names, variants.find(firsts), variants.find(lasts)):
            members = ranges[block]
            if (
                len(ranges) == len(rows)
                and members.size
                and members[0] <= first <= last <= members[-1]
            ):
                ranges[block] = members[first - members[0] : last - members[0] + 1]
    return ranges


def _cells(path: Path, row: Row, places: tuple[int, ...]) -> list[str]:
    line, cells = row
    if max(places) >= len(cells) or not all(cells[place] for place in places):
        raise DataError(f"{describe(path)}, line {line}: a field is missing. {_FORMATS}")
    return [cells[place] for place in places]


def _from_positions(
    path: Path, rows: list[Row], places: tuple[int, int, int], name: int | None, variants: Variants
) -> Ranges:
    pieces: dict[str, list[Indices]] = defaultdict(list)
    between = cache(variants.between)  # Without positions, every block spans its whole chromosome.
    for row in rows:
        chromosome, *ends = _cells(path, row, places)
        start, end = map(parse_position, ends)
        if start is None or end is None or start > end:
            raise DataError(
                f"{describe(path)}, line {row[0]}: '{ends[0]}' to '{ends[1]}' is not a start and "
                f"an end. {_FORMATS}"
            )
        label = "".join(row[1][name : name + 1]) if name is not None else ""
        contig = variants.find_contig(chromosome)
        members = np.empty(0, np.int64) if contig is None else between(contig, start, end)
        pieces[label or f"{chromosome}:{start}-{end}"].append(members)
    return {
        label: parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
        for label, parts in pieces.items()
    }


def _read_sets(rows: list[Row]) -> Iterable[list[str]]:
    name = None
    for word in chain.from_iterable(cell.split() for _, cells in rows for cell in cells):
        if name is None:
            name = word
        elif word.upper() == "END":
            name = None
        else:
            yield [name, word]


def _read_two_columns(path: Path, rows: list[Row], variants: Variants) -> Ranges:
    """With no header to say which column has the variants, the .bim does."""
    start = next(k for k, (_, cells) in enumerate(rows) if len(cells) == 2)
    pairs = [_cells(path, row, (0, 1)) for row in rows[start:]]
    known = [variants.matches(list(column))[0].size for column in zip(*pairs)]
    return _from_members(
        path, (pair[:: -1 if known[0] > known[1] else 1] for pair in pairs), variants
    )


def _from_members(path: Path, members: Iterable[list[str]], variants: Variants) -> Ranges:
    listed = list(members)
    rows, found = variants.matches([variant for _, variant in listed])
    if unknown := len(listed) - len(np.unique(rows)):
        log.info(f"Ignored {log.count(unknown, 'ID')} of {describe(path)} that the .bim lacks.")
    ranges: dict[str, list[int]] = {name: [] for name, _ in listed}
    for row, variant in zip(rows.tolist(), found.tolist()):
        ranges[listed[row][0]].append(variant)
    return {name: np.array(sorted(set(inside)), np.int64) for name, inside in ranges.items()}
