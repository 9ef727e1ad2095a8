"""The rows of `epiblock tag` for a study."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from epiblock.kernels.cover import UNTAGGED
from epiblock.kernels.planes import Indices
from epiblock.methods import ld
from epiblock.methods.id_list import count_renamed, warn_of_renamed
from epiblock.methods.tag import Choice, Tags, stream_tags
from epiblock.output.columns import Batch, Text
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.filters import read_variant_list, report_dropped
from epiblock.study.haploid import read_haploid_males
from epiblock.study.ld_options import Measure, TagRules
from epiblock.study.study import Study
from epiblock.study.tables import describe

COLUMNS = ("CHR", "BP", "SNP", "TAG", "R2")


@dataclass
class _Totals:
    variants: int = 0
    tags: int = 0
    covered: int = 0
    forced: int = 0
    unproven: int = 0
    renamed: int = 0
    r2: float = 0.0


def read_lists(study: Study, include: Path | None, forbid: Path | None) -> Choice:
    """The forced and forbidden tags, as indices into `study.variants`."""
    forced, forbidden = (
        read_variant_list(path, study.variants) if path else np.empty(0, np.int64)
        for path in (include, forbid)
    )
    if include and forbid and (both := np.intersect1d(forced, forbidden)).size:
        raise DataError(
            f"{study.variants.ids[both[0]]} is in both --include {describe(include)} and "
            f"--forbid {describe(forbid)}. Take it out of one."
        )
    return Choice(forced, forbidden)


def tag_rows(study: Study, rules: TagRules, choice: Choice, tags_only: bool) -> Iterator[Batch]:
    """Yield a row for each polymorphic variant, or only for the tags, and log the result."""
    variants, selected = study.variants, study.selected
    bounds = ld.chromosome_bounds(variants.contig[selected])
    stops = ld.window_stops(bounds, variants.bp[selected], rules.window_kb)
    ld.require_window_memory(stops, len(study.samples))
    log.info(
        f"Comparing {log.count(ld.count_pairs(stops), 'pair')} within {rules.window_kb:g} kb, "
        f"for {rules.ld} r2 >= {rules.r2:g}."
    )
    totals = _Totals()
    with log.progress("Tags", len(selected)) as advance:
        for start, stop, read in _runs(study, bounds, rules):
            run = replace(study, selected=selected[start:stop])
            forced, forbidden = (
                np.searchsorted(run.selected, run.among_selected(listed))
                for listed in (choice.forced, choice.forbidden)
            )
            own = replace(choice, forced=forced, forbidden=forbidden)
            stops[start:stop] -= start
            for tags in stream_tags(read, stops[start:stop], rules, own, advance):
                if tags.usable.any():
                    yield _rows(run, tags, forced, tags_only, totals)
            totals.unproven += own.unproven
    report_dropped(len(selected), totals.variants, "variant", "monomorphic")
    _log_result(totals, choice)
    warn_of_renamed(totals.renamed)


def _runs(study: Study, bounds: Indices, rules: TagRules) -> Iterator[tuple[int, int, ld.Read]]:
    """Cut the selected variants around X and Y, where males are read differently."""
    firsts = study.selected[bounds[:-1]]
    x, y = (study.variants.on_chromosomes((name,), firsts) for name in "XY")
    kinds = (x + 2 * y) * study.fileset.samples.is_male[study.samples].any()
    for first, last in pairwise(ld.chromosome_bounds(kinds)):
        start, stop = bounds[first], bounds[last]
        run = study.selected[start:stop]
        if kinds[first]:
            yield start, stop, _haploid_reader(study, run, y[first], rules.ld == Measure.haplotype)
        else:
            yield start, stop, ld.reader(study, run)


def _haploid_reader(study: Study, variants: Indices, on_y: bool, haplotypes: bool) -> ld.Read:
    return lambda part: read_haploid_males(study, variants[part], on_y, haplotypes)


def _rows(run: Study, tags: Tags, forced: Indices, tags_only: bool, totals: _Totals) -> Batch:
    places = np.flatnonzero(tags.usable) + tags.first
    tag, r2 = tags.tag[tags.usable], tags.r2[tags.usable]
    is_tag, is_covered = tag == places, tag != UNTAGGED
    totals.variants += len(places)
    totals.tags += int(is_tag.sum())
    totals.covered += int(is_covered.sum())
    totals.forced += int(np.isin(places, forced).sum())
    totals.r2 += float(r2[is_covered].sum())
    if tags_only:
        listed = run.selected[places[is_tag]]
        totals.renamed += count_renamed(run.variants, listed)
        return {"SNP": run.variants.ids.take(listed)}
    names: Text | list[str | None] = (ids := run.variants.ids.take(run.selected[tag]))
    if not is_covered.all():
        names = [name if known else None for name, known in zip(ids.tolist(), is_covered)]
    return {**run.variants.columns(run.selected[places]), "TAG": names, "R2": r2}


def _log_result(totals: _Totals, choice: Choice) -> None:
    if lost := len(choice.forced) - totals.forced:
        log.warn(f"{log.count(lost, 'variant')} of --include cannot be used: dropped above.")
    forced = f" ({totals.forced:,} forced)" if totals.forced else ""
    mean = f", with mean r2 {totals.r2 / totals.covered:.4f}" if totals.covered else ""
    share = 1000 * totals.covered // totals.variants / 10  # Rounded down: 100% means all.
    log.info(
        f"Chose {log.count(totals.tags, 'tag')}{forced}, covering {totals.covered:,} of "
        f"{log.count(totals.variants, 'variant')} ({share:g}%){mean}."
    )
    if lost := totals.variants - totals.covered:
        log.warn(f"no allowed proxy for {log.count(lost, 'variant')} of --forbid; TAG is NA.")
    if totals.unproven:
        log.warn(
            f"the time limit left {log.count(totals.unproven, 'component')} unproven, so fewer "
            "tags may do. Raise --time-limit."
        )
    elif choice.minimal_seconds is not None:
        log.info("This is proven to be the fewest tags possible.")
