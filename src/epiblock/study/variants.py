"""The variant table, sorted by chromosome and position."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.bim import find_from_end
from epiblock.kernels.planes import Indices
from epiblock.output.columns import Column, Text, join

SEX_AND_MITOCHONDRIAL = ("X", "Y", "XY", "MT")  # Numbered on from the last autosome.
UNKNOWN, AMBIGUOUS = -1, -2
COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}
ID_HEADINGS = frozenset(
    {"snp", "snps", "snpid", "snpname", "snpnames", "rsid", "rsids", "id", "variant", "variantid"}
    | {"marker", "markername"}
)
_USUAL_CHROMOSOME = re.compile(r"(?:chr)?(?:0*(\d+)(?:\.0+)?|(x|y|xy|mt?))", re.IGNORECASE)


def chromosome_name(name: str) -> str:
    """`chr7`, `07` and `7.0` are `7`, and `chrM` is `MT`. Other contigs keep their names."""
    usual = _USUAL_CHROMOSOME.fullmatch(name)
    if not usual:
        return name
    return usual[1] or ("MT" if usual[2].upper() == "M" else usual[2].upper())


@dataclass(frozen=True)
class LateColumn:
    """A column of the .bim that is found only on the lines asked for, which most jobs make few."""

    ids: Text  # Spans of the whole file's text.
    from_end: int

    def take(self, indices: Indices | slice) -> Text:
        inside = np.ascontiguousarray(self.ids.ends[indices])
        starts, ends = np.empty_like(inside), np.empty_like(inside)
        find_from_end(self.ids.buffer, inside, self.from_end, starts, ends)
        return Text(self.ids.buffer, starts, ends)

    def __getitem__(self, index: int | np.integer[Any]) -> str:
        return self.take(np.array([index]))[0]


@dataclass(frozen=True)
class Variants:
    """Every variant of the .bim. Everywhere else, a variant is an index into this table."""

    contigs: list[str]
    autosomes: int
    contig: NDArray[np.int32]  # Index into `contigs`; ascending.
    bp: NDArray[np.int64]  # Ascending within a contig; 0 is unknown.
    ids: Text  # Unique.
    bim_ids: Text  # As in the file: may be `.` or repeated.
    a1: Text | LateColumn
    a2: Text | LateColumn
    file_index: Indices

    def __len__(self) -> int:
        return len(self.bp)

    @cached_property
    def _contig_text(self) -> Text:
        return Text.of(self.contigs)

    @cached_property
    def _contig_of_key(self) -> dict[str, int]:
        return {contig_key(name, self.autosomes): k for k, name in enumerate(self.contigs)}

    @cached_property
    def contig_starts(self) -> Indices:
        """Contig k holds the variants from `contig_starts[k]` up to `contig_starts[k + 1]`."""
        return np.searchsorted(self.contig, np.arange(len(self.contigs) + 1, dtype=np.int32))

    def chromosomes(self, indices: Indices) -> Text:
        return self._contig_text.take(self.contig[indices])

    def columns(self, indices: Indices, suffix: str = "") -> dict[str, Column]:
        """The CHR, BP and SNP columns of a result."""
        return {
            f"CHR{suffix}": self.chromosomes(indices),
            f"BP{suffix}": self.bp[indices],
            f"SNP{suffix}": self.ids.take(indices),
        }

    def find_contig(self, name: str) -> int | None:
        return self._contig_of_key.get(contig_key(name, self.autosomes))

    def on_chromosomes(self, names: tuple[str, ...], indices: Indices) -> NDArray[np.bool_]:
        contigs = [k for k in map(self.find_contig, names) if k is not None]
        return np.isin(self.contig[indices], contigs)

    def between(self, contig: int, first_bp: int, last_bp: int) -> Indices:
        start, stop = self.contig_starts[contig : contig + 2]
        bounds = np.searchsorted(self.bp[start:stop], [first_bp, last_bp + 1])
        return np.arange(start + bounds[0], start + bounds[1])

    def positional_ids(self, indices: Indices) -> Text:
        parts = self.chromosomes(indices), self.bp[indices]
        return join([*parts, self.a2.take(indices), self.a1.take(indices)], ":")

    def matches(self, names: list[str]) -> tuple[Indices, Indices]:
        """Every (name, variant) that go together: a repeated ID names several variants."""
        distinct = {name: k for k, name in enumerate(dict.fromkeys(names))}
        keys = Text.of(distinct)
        key_of_variant = self.bim_ids.index_in(keys)
        variants = np.flatnonzero(key_of_variant >= 0)
        found = key_of_variant[variants]
        unmatched = np.bincount(found, minlength=len(keys)) == 0
        more_keys, more_variants = self._match_positions(list(distinct), unmatched)
        found, variants = np.append(found, more_keys), np.append(variants, more_variants)
        order = np.argsort(found, kind="stable")
        starts = np.searchsorted(found[order], np.arange(len(keys) + 1))
        key_of_name = np.fromiter(map(distinct.__getitem__, names), np.int64, len(names))
        counts = np.diff(starts)[key_of_name]
        offsets = np.repeat(starts[key_of_name] - (np.cumsum(counts) - counts), counts)
        name_indices = np.repeat(np.arange(len(names)), counts)
        return name_indices, variants[order[offsets + np.arange(len(offsets))]]

    def _match_positions(
        self, names: list[str], wanted: NDArray[np.bool_]
    ) -> tuple[Indices, Indices]:
        """Match names of the form CHR:BP:A2:A1, which any variant answers to.

        Failing that, the alleles may be swapped, as PLINK leaves them in another cohort.
        """
        keys, spelt, positions = [], [], []
        for key in np.flatnonzero(wanted):
            if parts := re.fullmatch(r"(.+?):(\d{1,17})(:.+:.+)", names[key]):
                contig = self.find_contig(parts[1])
                keys.append(key)
                positions.append(int(parts[2]))
                spelt.append(
                    f"{'' if contig is None else self.contigs[contig]}:{parts[2]}{parts[3]}"
                )
        if not keys:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        candidates = np.flatnonzero(np.isin(self.bp, positions))
        # Twins at one position are told apart only by their suffixed IDs, so those go first.
        found = Text.of(spelt).index_in(self.ids.take(candidates))
        for own in (self, replace(self, a1=self.a2, a2=self.a1)):
            more = Text.of(spelt).index_in(own.positional_ids(candidates))
            found = np.where(found < 0, more, found)
        return np.array(keys)[found >= 0], candidates[found[found >= 0]]

    def find(self, names: list[str]) -> Indices:
        """The one variant that each name means, or UNKNOWN or AMBIGUOUS."""
        name_indices, variants = self.matches(names)
        found = np.full(len(names), UNKNOWN)
        found[name_indices] = variants
        found[np.bincount(name_indices, minlength=len(names)) > 1] = AMBIGUOUS
        return found


def contig_key(name: str, autosomes: int) -> str:
    name = chromosome_name(name)
    if name in SEX_AND_MITOCHONDRIAL:
        return str(autosomes + 1 + SEX_AND_MITOCHONDRIAL.index(name))
    return name
