"""PLINK's sample and variant filters."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.hardy_weinberg import hardy_weinberg_log_p
from epiblock.kernels.planes import MISSING, Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.runtime.pool import ordered_map
from epiblock.study.fileset import Fileset
from epiblock.study.genotypes import count_genotypes, is_polymorphic, read_slices
from epiblock.study.options import Input
from epiblock.study.sample_tables import read_sample_list
from epiblock.study.tables import describe, read_words
from epiblock.study.variants import ID_HEADINGS, Variants, contig_key

# PLINK's allowance, so that a frequency exactly on the threshold passes despite rounding.
ROUNDING = 1e-13
VARIANTS_PER_PASS = 1 << 18


class NothingLeft(DataError):
    """A filter dropped everything, which is no fault in one part of a job."""


def keep_where(kept: Indices, passes: NDArray[np.bool_], noun: str, reason: str) -> Indices:
    """Apply one filter, say what it dropped, and refuse to go on with nothing."""
    report_dropped(len(kept), int(passes.sum()), noun, reason)
    return kept if passes.all() else kept[passes]


def report_dropped(before: int, after: int, noun: str, reason: str) -> None:
    if before and not after:
        raise NothingLeft(f"no {noun}s are left: all {before:,} were dropped ({reason}).")
    if after < before:
        log.info(f"Dropped {log.count(before - after, noun)}: {reason}.")


def read_variant_list(path: Path, variants: Variants) -> Indices:
    """The variants that a list names, in order of position. Unknown IDs are counted."""
    names = read_words(path, ID_HEADINGS)
    name_indices, found = variants.matches(names)
    unknown = np.flatnonzero(np.bincount(name_indices, minlength=len(names)) == 0)
    if unknown.size:
        log.info(
            f"Ignored {log.count(unknown.size, 'ID')} of {describe(path)} that the .bim lacks, "
            f"such as '{names[unknown[0]]}'."
        )
    return np.unique(found)


def select_variants(variants: Variants, flags: Input) -> Indices:
    kept = keep_where(np.arange(len(variants)), variants.bp >= 0, "variant", "negative position")
    contigs = None if flags.chr is None else _parse_chromosomes(flags.chr, variants)
    if contigs is not None:
        kept = keep_where(kept, np.isin(variants.contig[kept], contigs), "variant", "--chr")
    if flags.from_bp is not None or flags.to_bp is not None:
        if len(variants.contigs if contigs is None else contigs) != 1:
            raise UsageError("--from-bp and --to-bp need one chromosome in --chr.")
        bp = variants.bp[kept]
        inside = (bp >= (flags.from_bp or 0)) & (flags.to_bp is None or bp <= flags.to_bp)
        kept = keep_where(kept, inside, "variant", "--from-bp and --to-bp")
    for path, flag in ((flags.extract, "--extract"), (flags.exclude, "--exclude")):
        if path:
            listed = np.isin(kept, read_variant_list(path, variants))
            reason = f"{flag} {describe(path)}"
            kept = keep_where(kept, listed == (flag == "--extract"), "variant", reason)
    return kept


def _parse_chromosomes(text: str, variants: Variants) -> list[int]:
    names: list[str] = []
    for item in re.split(r"[,\s]+", text.strip()):
        ends = [contig_key(end, variants.autosomes) for end in item.split("-")]
        if variants.find_contig(item) is None and len(ends) == 2 and all(map(str.isdecimal, ends)):
            keys = (contig_key(name, variants.autosomes) for name in variants.contigs)
            names += [k for k in keys if k.isdecimal() and int(ends[0]) <= int(k) <= int(ends[1])]
        else:
            names.append(item)
    contigs = {variants.find_contig(name) for name in names}
    if not contigs - {None}:
        raise DataError(
            f"--chr {text} names no chromosome of the .bim, which has "
            f"{', '.join(variants.contigs[:26])}{', ...' if len(variants.contigs) > 26 else '.'}"
        )
    if absent := [name for name in names if variants.find_contig(name) is None]:
        log.warn(f"the .bim has no chromosome {', '.join(absent)}.")
    return sorted(contig for contig in contigs if contig is not None)


def select_samples(fileset: Fileset, variants: Indices, flags: Input) -> Indices:
    kept = np.arange(len(fileset.samples))
    for path, flag in ((flags.keep, "--keep"), (flags.remove, "--remove")):
        if path:
            listed = np.isin(kept, read_sample_list(path, fileset.samples, flag == "--keep"))
            kept = keep_where(
                kept, listed == (flag == "--keep"), "sample", f"{flag} {describe(path)}"
            )
    if flags.mind is not None:
        # Only males can be called on Y.
        on_y = fileset.variants.on_chromosomes(("Y",), variants)
        male = fileset.samples.is_male[kept]
        missing = _count_missing(fileset, kept, variants[~on_y])
        missing += male * _count_missing(fileset, kept, variants[on_y])
        callable_variants = (~on_y).sum() + male * on_y.sum()
        passes = missing <= (flags.mind + ROUNDING) * callable_variants
        kept = keep_where(kept, passes, "sample", f"--mind {flags.mind:g}")
    return kept


def _count_missing(fileset: Fileset, samples: Indices, variants: Indices) -> Indices:
    def count(part: slice) -> Indices:
        return np.asarray((fileset.read(samples, variants[part]) < 0).sum(axis=0, dtype=np.int32))

    parts = ordered_map(count, read_slices(len(variants), len(samples)))
    return sum(parts, np.zeros(len(samples), np.int64))


def filter_by_genotypes(
    fileset: Fileset,
    samples: Indices,
    variants: Indices,
    flags: Input,
    is_control: NDArray[np.bool_],
    is_analysed: NDArray[np.bool_],
) -> Indices:
    """Apply --geno, --hwe and --maf over `samples`, and drop what the analysed ones have fixed."""
    # A sample's kind has a bit for each subset that some filter looks at.
    kind = fileset.samples.is_male[samples] + 2 * is_control + 4 * is_analysed
    kinds = np.unique(kind)
    groups = [samples[kind == value] for value in kinds]
    male, control, analysed = (kinds & bit > 0 for bit in (1, 2, 4))
    parts = []
    for start in range(0, len(variants), VARIANTS_PER_PASS):
        part = variants[start : start + VARIANTS_PER_PASS]
        counts = count_genotypes(fileset, groups, part).astype(np.int64)
        x, y, mt = (fileset.variants.on_chromosomes((name,), part) for name in ("X", "Y", "MT"))
        passes = {}
        if flags.geno is not None:
            calls = np.where(y[:, None], counts[:, male].sum(axis=1), counts.sum(axis=1))
            limit = (flags.geno + ROUNDING) * calls.sum(axis=1)
            passes[f"--geno {flags.geno:g}"] = calls[:, MISSING] <= limit
        if flags.hwe is not None:
            females = counts[:, control & ~male].sum(axis=1)
            calls = np.where(x[:, None], females, counts[:, control].sum(axis=1))
            log_p = np.empty(len(part))
            hardy_weinberg_log_p(calls, log_p)
            passes[f"--hwe {flags.hwe:g}"] = (np.exp(log_p) >= flags.hwe) | y | mt
        if flags.maf is not None:
            frequency = _minor_frequency(
                counts[:, male].sum(axis=1), counts[:, ~male].sum(axis=1), x, y
            )
            passes[f"--maf {flags.maf:g}"] = frequency >= flags.maf - ROUNDING
        passes["monomorphic"] = is_polymorphic(counts[:, analysed].sum(axis=1))
        parts.append(passes)
    kept = np.ones(len(variants), np.bool_)
    for reason in parts[0]:
        before = int(kept.sum())
        kept &= np.concatenate([passes[reason] for passes in parts])
        report_dropped(before, int(kept.sum()), "variant", reason)
    return variants[kept]


def _minor_frequency(
    males: Indices, others: Indices, x: NDArray[np.bool_], y: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """As in PLINK, a male has one X and one Y, and his heterozygous calls there are ignored."""

    def alleles(code: int) -> Indices:
        from_males = np.where(x | y, males[:, code], 2 * males[:, code] + males[:, 1])
        return from_males + np.where(y, 0, 2 * others[:, code] + others[:, 1])

    return np.minimum(alleles(0), alleles(2)) / np.maximum(1, alleles(0) + alleles(2))
