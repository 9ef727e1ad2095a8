"""A design: the frequency, r2 and NMI that each SNP of two regions should have."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from epiblock.runtime.errors import DataError
from epiblock.study.tables import describe, read_lines

FORMAT_VERSION = 1
REGIONS = "AB"
MOST_SNPS = 5000  # In each region.
START = ("A1", "B1", "A2", "B2", "A3", "B3")
PAPER_MAF, PAPER_START_R2, PAPER_ADDED_R2 = 0.4, 0.8, 0.7

Nmi = float | str  # A number, "min" or "max".


@dataclass(frozen=True)
class Request:
    """New SNPs, and the earlier ones that they are drawn from. In a pair, region A comes first."""

    source: str  # Where it was asked for, to begin an error with.
    parents: tuple[str, ...]
    maf: dict[str, float]  # Of each new SNP, in order.
    r2: dict[tuple[str, str], float]  # Keys are in the order of `snps`.
    nmi: tuple[Nmi, ...]  # Between the first pair and each later one.

    @property
    def snps(self) -> tuple[str, ...]:
        return (*self.parents, *self.maf)


def paper_design(snps: int) -> list[Request]:
    added = [{"from": f"{r}1", "count": snps - 3} for r in REGIONS] if snps > 3 else []
    return list(_requests("the design", {"add": added}))


def read_design(path: Path) -> list[Request]:
    text, lines = "", 0
    for number, line in read_lines(path):
        text, lines = text + "\n" * (number - lines - 1) + line, number
    try:
        return list(_requests(describe(path), tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{describe(path)} is not TOML: {error}.") from error


def _requests(name: str, document: dict[str, Any]) -> Iterator[Request]:
    if document.get("version", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
        raise DataError(f"{name}: this release reads designs of version {FORMAT_VERSION} only.")
    _check_keys(name, document, "version", "maf", "start", "add")
    maf = _each(name, "maf", document.get("maf", PAPER_MAF), 1)[0]
    source, start = f"{name}, [start]", document.get("start", {})
    _check_keys(source, start, "maf", "r2", "nmi")
    nmi = _each(source, "nmi", start.get("nmi", ["min", "max"]), 2)
    mafs = _frequencies(source, start.get("maf", maf), START, maf)
    r2 = _linkage(source, start.get("r2", PAPER_START_R2), (), START)
    yield Request(source, (), mafs, r2, tuple(nmi))

    sizes, steps = dict.fromkeys(REGIONS, 3), document.get("add", [])
    if not isinstance(steps, list):
        raise DataError(f"{name}: write each step under [[add]], with two brackets.")
    for number, step in enumerate(steps, 1):
        source = f"{name}, [[add]] {number}"
        _check_keys(source, step, "from", "count", "maf", "r2", "nmi")
        parents = _parents(source, step.get("from"), sizes)
        if "nmi" in step and len(parents) == 1:
            raise DataError(f'{source}: nmi needs a pair, as in from = ["A1", "B1"].')
        count = step.get("count", 1)
        if type(count) is not int or not 1 <= count <= MOST_SNPS - max(
            sizes[p[0]] for p in parents
        ):
            raise DataError(
                f"{source}: count must be from 1, for {MOST_SNPS:,} SNPs a region at most."
            )
        for _ in range(count):
            sizes |= {parent[0]: sizes[parent[0]] + 1 for parent in parents}
            new = tuple(f"{parent[0]}{sizes[parent[0]]}" for parent in parents)
            mafs = _frequencies(source, step.get("maf", maf), new, maf)
            r2 = _linkage(source, step.get("r2", PAPER_ADDED_R2), parents, new)
            nmi = _each(source, "nmi", step.get("nmi", "min"), len(parents) - 1 or 1)
            yield Request(source, parents, mafs, r2, tuple(nmi[: len(parents) - 1]))


def _check_keys(source: str, table: Any, *known: str) -> None:
    if not isinstance(table, dict):
        raise DataError(f"{source} must be a table with the keys {', '.join(known)}.")
    if unknown := [key for key in table if key not in known]:
        raise DataError(f"{source}: unknown key '{unknown[0]}'. Choose from {', '.join(known)}.")


def _parents(source: str, value: Any, sizes: dict[str, int]) -> tuple[str, ...]:
    names = sorted(map(str, value if isinstance(value, list) else [value]))
    exist = all(re.fullmatch(r"[AB][1-9]\d*", n) and int(n[1:]) <= sizes[n[0]] for n in names)
    if not exist or "".join(name[0] for name in names) not in ("A", "B", "AB"):
        raise DataError(
            f'{source}: from must be one SNP, or one of each region as in ["A1", "B1"], '
            f"among A1-A{sizes['A']} and B1-B{sizes['B']}."
        )
    return tuple(names)


def _each(source: str, key: str, value: Any, count: int) -> list[Any]:
    """Check one value for all, or a list with one for each."""
    values = value if isinstance(value, list) else [value] * count
    low, high = (1e-6, 0.5) if key == "maf" else (0, 1)
    words = ("min", "max") if key == "nmi" else ()
    if len(values) != count:
        raise DataError(f"{source}: {key} needs one value{f', or {count}' if count > 1 else ''}.")
    for item in values:
        if item not in words and not (type(item) in (int, float) and low <= item <= high):
            choices = f"from {low:g} to {high:g}{', min or max' if words else ''}"
            raise DataError(f"{source}: {key} = {item!r}, where it must be {choices}.")
    return values


def _frequencies(source: str, value: Any, new: tuple[str, ...], usual: float) -> dict[str, float]:
    if isinstance(value, dict):
        _check_keys(f"{source}, maf", value, *new)
        value = [value.get(snp, usual) for snp in new]
    elif isinstance(value, list) and len(new) > 2:
        raise DataError(f"{source}: give one maf, or name the SNPs, as in {{ A1 = 0.3 }}.")
    return dict(zip(new, _each(source, "maf", value, len(new))))


def _linkage(
    source: str, value: Any, parents: tuple[str, ...], new: tuple[str, ...]
) -> dict[tuple[str, str], float]:
    """A number or a list sets the links within the regions. A table may name any link."""
    links = [link for link in combinations((*parents, *new), 2) if link[1] in new]
    within = [(a, b) for a, b in links if a[0] == b[0]]
    if not isinstance(value, dict):
        if isinstance(value, list) and len(value) == len(REGIONS) and not parents:
            value = [value[REGIONS.index(a[0])] for a, _ in within]
        return dict(zip(within, _each(source, "r2", value, len(within))))
    r2 = dict.fromkeys(within, PAPER_ADDED_R2 if parents else PAPER_START_R2)
    for key, number in value.items():
        link = next((link for link in links if sorted(link) == sorted(key.split("-"))), None)
        if link is None:
            choices = ", ".join(map("-".join, links))
            raise DataError(f"{source}: r2 has no link '{key}'. Choose from {choices}.")
        r2[link] = _each(source, "r2", number, 1)[0]
    return r2
