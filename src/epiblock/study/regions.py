"""Turn --region1, --region2, --ranges and --range-pairs into sets of variants."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.filters import read_variant_list
from epiblock.study.options import WhichPairs
from epiblock.study.ranges import Ranges, read_ranges
from epiblock.study.study import Study
from epiblock.study.tables import describe, parse_position, read_rows
from epiblock.study.variants import Variants


@dataclass(frozen=True)
class Regions:
    """Sets of variants, which may overlap, and which of them to pair up."""

    names: list[str]
    members: list[Indices]  # Ascending.
    # Places in `names`: (k, k) means the pairs within k. None means every two different ones.
    listed: list[tuple[int, int]] | None
    from_ranges: bool  # Whether these are --ranges, which may be empty, rather than regions.

    def pairs(self) -> Iterator[tuple[int, int]]:
        """The pairs of regions, in order, leaving out those with an empty side."""
        if self.listed is None:
            return combinations((k for k, inside in enumerate(self.members) if inside.size), 2)
        return ((a, b) for a, b in self.listed if self.members[a].size and self.members[b].size)

    def variants(self) -> Indices:
        """Every variant that is in some pair of regions; ascending."""
        used = range(len(self.names)) if self.listed is None else set().union(*self.listed)
        parts = [self.members[k] for k in used]
        return parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))

    def within(self, study: Study) -> "Regions":
        """Keep the study's selected variants, and refuse a job that is left without a pair."""
        kept = replace(self, members=[study.among_selected(inside) for inside in self.members])
        for name, inside in zip(kept.names, kept.members):
            if not inside.size and not self.from_ranges:
                raise DataError(f"the region {name} has no variants left after the filters.")
        if not any(len(np.union1d(kept.members[a], kept.members[b])) > 1 for a, b in kept.pairs()):
            raise DataError(
                "fewer than two ranges hold variants. For the pairs within one, add --region1 NAME."
                if self.from_ranges
                else f"{self.names[0]} holds one usable variant, and a pair needs two."
            )
        return kept


def choose_regions(study: Study, which: WhichPairs) -> Regions:
    """Resolve the flags against the selected variants. With none, one region holds them all."""
    if which.region2 and not which.region1:
        raise UsageError("--region2 needs --region1.")
    if which.range_pairs and (which.region1 or not which.ranges):
        raise UsageError("--range-pairs needs --ranges, and no --region1.")
    ranges = read_ranges(which.ranges, study.variants) if which.ranges else {}
    if names := [name for name in (which.region1, which.region2) if name is not None]:
        if ranges and all(_find_range(name, list(ranges)) is None for name in names):
            for name in names:
                resolve_region(name, ranges, study.variants)
            raise UsageError("--ranges has no effect: neither region is one of its names.")
        members = [resolve_region(name, ranges, study.variants) for name in names]
        regions = Regions(names, members, [(0, len(names) - 1)], from_ranges=False)
    elif ranges:
        listed = _read_range_pairs(which.range_pairs, list(ranges)) if which.range_pairs else None
        regions = Regions(list(ranges), list(ranges.values()), listed, from_ranges=True)
        empty = sum(not inside.size for inside in regions.members)
        log.info(f"Read {log.count(len(ranges), 'range')}; {empty:,} hold no variant.")
    else:
        regions = Regions(["the study"], [study.selected], [(0, 0)], from_ranges=False)
    return regions.within(study)


def resolve_region(text: str, ranges: Ranges, variants: Variants) -> Indices:
    """The variants of `CHR`, `CHR:FROM-TO`, `@FILE` or a range's name; never none."""
    place = _find_range(text, list(ranges))
    span = re.fullmatch(r"(.+):([^:-]+)-([^:-]+)", text)
    if place is not None:
        members = list(ranges.values())[place]
    elif text.startswith("@"):
        members = read_variant_list(Path(text[1:]).expanduser(), variants)
    elif (contig := variants.find_contig(text)) is not None:
        members = np.arange(*variants.contig_starts[contig : contig + 2])
    elif span:
        start, end = parse_position(span[2]), parse_position(span[3])
        if start is None or end is None or start > end:
            raise UsageError(f"the region {text} is not CHR:FROM-TO, with FROM at most TO.")
        if (contig := variants.find_contig(span[1])) is None:
            raise DataError(f"the region {text} is empty: the .bim has no chromosome {span[1]}.")
        members = variants.between(contig, start, end)
    else:
        remedy = "nor a name in --ranges" if ranges else "and a gene's name needs --ranges FILE"
        raise DataError(f"the region '{text}' is not a chromosome of the .bim, {remedy}.")
    if not members.size:
        raise DataError(f"the region {text} is empty: it holds no variant of the .bim.")
    return members


def _find_range(name: str, names: list[str]) -> int | None:
    for spell in (str, str.casefold):
        places = [k for k, own in enumerate(names) if spell(own) == spell(name)]
        if len(places) == 1:
            return places[0]
    return None


def _read_range_pairs(path: Path, names: list[str]) -> list[tuple[int, int]]:
    place_of = {name.casefold(): k for k, name in enumerate(names)}
    place_of |= {name: k for k, name in enumerate(names)}
    _, rows = read_rows(path, lambda cells: False)
    pairs: dict[tuple[int, int], tuple[int, int]] = {}
    unknown = []
    for line, cells in rows:
        cells = list(filter(None, cells))[:2]
        places = [place_of.get(cell, place_of.get(cell.casefold(), -1)) for cell in cells]
        if len(places) == 2 and -1 not in places:
            pairs.setdefault((min(places), max(places)), (places[0], places[1]))
        elif len(places) == 1 and pairs:
            raise DataError(f"{describe(path)}, line {line}: one name, where a pair needs two.")
        elif pairs or max(places) >= 0:  # Otherwise it is a title or a header.
            unknown.append(f"'{cells[places.index(min(places))]}' on line {line}")
    if not pairs:
        raise DataError(f"no line of {describe(path)} holds two names of --ranges.")
    if unknown:
        log.warn(
            f"ignored {log.count(len(unknown), 'line')} of {describe(path)} with a name that "
            f"--ranges lacks, such as {unknown[0]}."
        )
    return list(pairs.values())
