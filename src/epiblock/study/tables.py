"""Lists and tables as people save them: any separator, quotes, blank rows, a title on top."""

import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from epiblock.runtime.errors import DataError

Row = tuple[int, list[str]]  # A line number and its cells.
Splitter = Callable[[str], list[str]]

LINES_TO_SNIFF = 1000
TITLE_LINES = 10
MISSING_WORDS = frozenset({"", ".", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
# A no-break space separates nothing: spreadsheets put it between thousands.
_WORD = re.compile(r'"([^"]*)"|([^\s"]\S*|"\S*)', re.ASCII)
_REMNANT_IN_WORDS, _REMNANT_IN_CELLS = re.compile(";|,$", re.MULTILINE), re.compile("\t")


def describe(path: Path) -> str:
    return "stdin" if str(path) == "-" else str(path)


def heading(cell: str) -> str:
    """A column name as it is compared: `#FID`, `fid` and `F.ID` are the same."""
    return re.sub(r"[\W_]", "", cell).lower()


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines that are not blank, from a file, a .gz or stdin (`-`)."""
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            encoding = json.detect_encoding(stream.peek(4)[:4])
            with io.TextIOWrapper(stream, encoding, "surrogateescape") as text:
                for number, line in enumerate(text, 1):
                    if "\0" in line:
                        raise DataError(f"{describe(path)} is not text. Save it as TSV or CSV.")
                    if line.strip(' \t\n,;"\xa0'):
                        yield number, line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {describe(path)}: {reason}.") from error


def read_rows(
    path: Path,
    is_header: Callable[[list[str]], bool],
    is_data: Callable[[list[str], bool], bool] = lambda cells, is_first: False,
) -> tuple[Row | None, Iterator[Row]]:
    """Return the header, if one of the first lines passes `is_header`, and the rows after it.

    `is_header` sees a line's cells as `heading` spells them. `is_data` sees them as written, and
    can overrule it. Empty cells at the end of a row are dropped, so rows may be shorter than the
    header. Lines that start with # are comments.
    """
    lines = (line for line in read_lines(path) if not line[1].startswith("##"))
    head = list(islice(lines, LINES_TO_SNIFF))
    # From the bottom up, since a title may well use a column's name.
    for start in reversed(range(min(TITLE_LINES, len(head)))):
        number, line = head[start]
        if any(is_header(list(map(heading, split(line)))) for split in _SPLITTERS):
            split = _choose_splitter([line, *_without_comments(head[start + 1 :])])
            cells = split(line)
            if is_header(list(map(heading, cells))) and not is_data(cells, start == 0):
                return (number, cells), _split_all(chain(head[start + 1 :], lines), split)
    return None, _split_all(chain(head, lines), _choose_splitter(_without_comments(head)))


def _without_comments(lines: list[tuple[int, str]]) -> list[str]:
    return [line for _, line in lines if line[0] != "#"]


def _split_all(lines: Iterable[tuple[int, str]], split: Splitter) -> Iterator[Row]:
    for number, line in lines:
        if line[0] != "#":
            yield number, split(line)


class Words(list[str]):
    """The cells of a line that was split at blanks, so that none can be empty."""


def _split_words(line: str) -> list[str]:
    if line.isascii() and '"' not in line:
        return Words(line.split())
    words = ((quoted, bare.strip()) for quoted, bare in _WORD.findall(line) if not bare.isspace())
    return Words(quoted or bare for quoted, bare in words)


def _splitter(separator: str) -> Splitter:
    def split(line: str) -> list[str]:
        if '"' in line:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = line.split(separator)
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    return split


_SPLITTERS = (_splitter("\t"), _splitter(";"), _splitter(","), _split_words)


def _choose_splitter(lines: list[str]) -> Splitter:
    """The separator that cuts the lines into the most columns."""

    def merit(split: Splitter) -> tuple[bool, int]:
        rows = [split(line) for line in lines]
        widths = Counter(len(row) for row in rows)
        # A wrong separator leaves the right one behind in the cells.
        remnant = _REMNANT_IN_WORDS if split is _split_words else _REMNANT_IN_CELLS
        uncut = sum(len(row) == 1 or bool(remnant.search("\n".join(row))) for row in rows)
        if uncut > len(rows) / 2 or not rows:
            return False, 1
        if split is _split_words:
            # Blanks cannot mark an empty cell, so they win only on lines of one width. The first
            # may differ, as a title does, unless tabs fit it too.
            even_tabs = len({line.count("\t") for line in lines}) == 1 and "\t" in lines[0]
            body = rows[len(rows) > 2 and not even_tabs :]
            return len({len(row) for row in body}) == 1, max(widths, key=widths.__getitem__)
        # Tabs that only align the columns leave the same number of filled cells on every line.
        filled = {sum(map(bool, row)) for row in rows}
        return len(filled) > 1 or len(widths) == 1, max(filled)

    # On a tie the first wins, but a single column has no separator to speak of.
    best = max(_SPLITTERS, key=merit)
    return best if merit(best)[1] > 1 else _split_anywhere


def _split_anywhere(line: str) -> list[str]:
    return _split_words(line.replace(",", " ").replace(";", " "))


def read_words(path: Path, column_names: frozenset[str]) -> list[str]:
    """Read a list: the column with one of these headings, or else every word of the file."""
    header, rows = read_rows(path, lambda cells: not column_names.isdisjoint(cells))
    if header:
        column = find_column(header[1], column_names)
        return [cells[column] for _, cells in rows if column is not None and column < len(cells)]
    return [word for _, cells in rows for cell in cells for word in cell.split()]


def find_column(header: list[str], names: frozenset[str]) -> int | None:
    return next((k for k, cell in enumerate(header) if heading(cell) in names), None)


def parse_position(text: str) -> int | None:
    """Read a whole number, also as `1e+05`, `100000.0` or `1,000,000`; None if it is not one."""
    if re.fullmatch(r"[1-9]\d{0,2}(?:([, '\xa0\u202f])\d{3}(?:\1\d{3})*|(?:\.\d{3}){2,})", text):
        text = re.sub(r"\D", "", text)
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return int(value) if value.is_integer() and abs(value) < 2**53 else None
