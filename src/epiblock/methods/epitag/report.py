"""The tables and the log of `epiblock epitag`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from epiblock.kernels.pair_lists import counterpart_r2
from epiblock.kernels.planes import Indices
from epiblock.methods.epitag.jobs import Cut, Jobs
from epiblock.methods.epitag.search import (
    MapRows,
    Rows,
    Rules,
    Search,
    TagRows,
)
from epiblock.methods.tag import tagger_tags
from epiblock.output.columns import Batch, Text
from epiblock.output.results import Results
from epiblock.output.table import TableWriter
from epiblock.runtime import log, resources
from epiblock.runtime.errors import DataError
from epiblock.runtime.pool import ordered_map
from epiblock.study.filters import NothingLeft
from epiblock.study.ld_options import TagRules
from epiblock.study.pairs import whole_tiles
from epiblock.study.regions import Regions
from epiblock.study.study import Study

COLUMNS = ("CHR1", "BP1", "SNP1", "CHR2", "BP2", "SNP2", "SIZE", "MEAN_NMI")
MAP_COLUMNS = ("SNP1", "SNP2", "TAG1", "TAG2", "NMI", "R2_1", "R2_2")
_ROWS_PER_BATCH = 1 << 15


def write_tag_pairs(
    study: Study,
    regions: Regions,
    rules: Rules,
    forbidden: Indices,
    part: tuple[int, int] | None,
    tag_table: Results | None,
    map_table: Results | None,
) -> Indices:
    """Write the tables of the whole job or of a part, and return the variants in tags.

    The tables count every pair as a test, tagged or not.
    """
    jobs = Jobs.of(regions.members, regions.listed, regions.names)
    start, stop = jobs.part(*part, rules.paper) if part else (Cut(0), Cut(len(jobs)))
    if start >= stop or not (needed := jobs.variants(start, stop)).size:
        return _empty_part("the other parts hold them all.")
    try:
        study = study.narrowed(needed).filtered()
    except NothingLeft as error:
        if part:
            return _empty_part(str(error))
        raise
    regions = regions if part else regions.within(study)
    variants, selected = study.variants, study.selected
    start, stop = (Cut(job, int(np.searchsorted(selected, low))) for job, low in (start, stop))
    if start >= stop:
        return _empty_part("the filters dropped its variants.")
    jobs = jobs.renumbered(selected)
    job = f"holding {log.count(len(selected), 'variant')}"
    resources.require_memory(len(selected) * len(study.samples) / 2, job, "take fewer")

    size = f"part {part[0]} of {part[1]}" if part else log.count(_count_pairs(regions), "pair")
    floor = f" and r2 >= {rules.floor:g}" if rules.floor else ""
    log.info(f"Tagging {size}, of {len(selected):,} variants, at NMI >= {rules.tau:g}{floor}.")
    packed, contig = study.packed(selected), variants.contig[selected].astype(np.int64)
    search = Search(packed, contig, jobs, rules, np.isin(selected, forbidden))
    ids = Text.of([*variants.ids.take(selected).tolist(), "NA"])
    in_tags, tags, tagged, untagged, nmi = np.zeros(len(selected), np.bool_), 0, 0, 0, 0.0
    with log.progress("Tag pairs", jobs.count_pairs(start, stop)) as advance:
        for found in search.run(start, stop, map_table is not None, advance):
            rows = found.tags
            in_tags[rows.first], in_tags[rows.second] = True, True
            tags, tagged = tags + len(rows.job), tagged + int(rows.size.sum())
            untagged, nmi = untagged + found.untagged, nmi + float(rows.size @ rows.mean_nmi)
            if tag_table:
                _write(tag_table, rows, lambda some: _tag_batch(study, some))
            if map_table and found.map:
                _write(map_table, found.map, lambda some: _map_batch(search, ids, some))

    if not tagged + untagged:
        return _empty_part("too few of its variants are left.")
    for table in (tag_table, map_table):
        if table:
            table.tests = tagged + untagged
    mean = f", with mean NMI {nmi / tagged:.4f}" if tagged else ""
    log.info(
        f"Chose {log.count(tags, 'tag pair')} of {log.count(int(in_tags.sum()), 'variant')}, "
        f"covering {log.count(tagged, 'pair')}{mean}."
    )
    if untagged:
        log.warn(f"--forbid leaves {log.count(untagged, 'pair')} without a tag.")
    if not part and not log.quiet:
        _log_alternatives(study, regions, search)
    return selected[in_tags]


def _empty_part(reason: str) -> Indices:
    log.info(f"This part has no pairs: {reason}")
    return np.empty(0, np.int64)


def _count_pairs(regions: Regions) -> int:
    return sum(tile.pairs for tile in whole_tiles(regions))


def _write(table: TableWriter, rows: Rows, batch: Callable[[Rows], Batch]) -> None:
    def render(start: int) -> Text:
        some = type(rows)._make(column[start : start + _ROWS_PER_BATCH] for column in rows)
        return table.render(batch(some))

    for lines in ordered_map(render, range(0, len(rows.job), _ROWS_PER_BATCH)):
        table.write_lines(lines)


def _tag_batch(study: Study, rows: TagRows) -> Batch:
    first = study.variants.columns(study.selected[rows.first], "1")
    second = study.variants.columns(study.selected[rows.second], "2")
    return {**first, **second, "SIZE": rows.size, "MEAN_NMI": rows.mean_nmi}


def _map_batch(search: Search, ids: Text, rows: MapRows) -> Batch:
    """`ids` end in NA, which is where `UNTAGGED` points."""
    pairs, tags = np.stack([rows.first, rows.second]), np.stack([rows.tag_first, rows.tag_second])
    packed, r2 = search.packed, np.empty(pairs.shape)
    counterpart_r2(
        packed.planes, packed.margins, packed.group_words, pairs, tags, rows.either_way, r2
    )
    return dict(zip(MAP_COLUMNS, [*map(ids.take, (*pairs, *tags)), rows.nmi, *r2]))


def _log_alternatives(study: Study, regions: Regions, search: Search) -> None:
    """Compare with testing all pairs, and all pairs of the single tags that each region gets."""
    _log_cost("All pairs", regions)
    name = f"Tagger (r2 >= {TagRules().r2:g})"
    try:
        _log_cost(name, _single_tags(study, regions, search))
    except (DataError, MemoryError):  # A line of the log must not cost the result.
        log.info(f"Left out the comparison with {name}, which needs more --memory.")


def _log_cost(name: str, regions: Regions) -> None:
    pairs, variants = _count_pairs(regions), len(regions.variants())
    log.info(f"{name} would take {log.count(pairs, 'pair')} of {log.count(variants, 'variant')}.")


def _single_tags(study: Study, regions: Regions, search: Search) -> Regions:
    rows = np.searchsorted(study.selected, np.concatenate(regions.members))
    sizes = [len(inside) for inside in regions.members]
    # Each region counts as chromosomes of its own.
    contig = np.repeat(np.arange(len(sizes)), sizes) << 32 | search.contig[rows]
    bp = study.variants.bp[study.selected[rows]]
    tag = tagger_tags(search.packed.take(rows), contig, bp, forbidden=search.forbidden[rows])
    chosen = np.split(tag == np.arange(len(rows)), np.cumsum(sizes)[:-1])
    return replace(regions, members=[inside[own] for inside, own in zip(regions.members, chosen)])
