"""A .bed with its .bim and .fam, checked against each other."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.runtime.process import without_module
from epiblock.study.bim import read_bim
from epiblock.study.options import fileset_paths
from epiblock.study.tables import read_lines
from epiblock.study.variants import Variants

with without_module("scipy"):
    import bed_reader

MOST_SAMPLES = 10_000_000
_VARIANT_MAJOR, _SAMPLE_MAJOR = b"\x6c\x1b\x01", b"\x6c\x1b\x00"


@dataclass(frozen=True)
class Samples:
    """The columns of a .fam, as written there. A sample is an index into these lists.

    They are read on first use: they take 250 bytes a sample, and many commands need none.
    """

    path: Path
    size: int

    def __len__(self) -> int:
        return self.size

    @cached_property
    def _columns(self) -> tuple[list[int], list[str], list[str], list[str], list[str]]:
        lines, fid, iid, sex, phenotype = [], [], [], [], []
        for number, fields in fam_rows(self.path):
            lines.append(number)
            fid.append(fields[0])
            iid.append(fields[1])
            sex.append(fields[4])
            phenotype.append(fields[5])
        if len(lines) != self.size:
            raise DataError(f"{self.path} changed while it was being read.")
        return lines, fid, iid, sex, phenotype

    @property
    def lines(self) -> list[int]:
        return self._columns[0]

    @property
    def fid(self) -> list[str]:
        return self._columns[1]

    @property
    def iid(self) -> list[str]:
        return self._columns[2]

    @cached_property
    def is_male(self) -> NDArray[np.bool_]:
        return np.array([sex == "1" for sex in self._columns[3]])

    @property
    def phenotype(self) -> list[str]:
        return self._columns[4]


@dataclass(frozen=True)
class Fileset:
    bed_path: Path
    samples: Samples
    variants: Variants
    _bed: Any

    def read(self, samples: Indices, variants: Indices) -> NDArray[np.int8]:
        """A1 counts of shape (variants, samples), with -127 for a missing call. Thread-safe."""
        index = np.s_[samples, self.variants.file_index[variants]]
        try:
            genotypes: NDArray[np.int8] = self._bed.read(index, dtype="int8", order="F").T
        except (OSError, ValueError) as error:
            raise DataError(f"cannot read {self.bed_path}: {error}.") from error
        return genotypes


def open_fileset(prefix: Path, autosomes: int | None = None) -> Fileset:
    paths = bed_path, bim_path, fam_path = fileset_paths(prefix)
    for path in paths:
        if not path.is_file():
            raise DataError(
                f"{path} does not exist. --bfile is the prefix of a .bed, .bim and .fam."
            )
    samples, variants = _read_fam(fam_path), read_bim(bim_path, autosomes)
    _check_bed(paths, len(samples), len(variants))
    bed = bed_reader.open_bed(
        bed_path, iid_count=len(samples), sid_count=len(variants), num_threads=1
    )
    log.info(
        f"Read {log.count(len(samples), 'sample')} and {log.count(len(variants), 'variant')} "
        f"from {bed_path}."
    )
    return Fileset(bed_path, samples, variants, bed)


def fam_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each sample's line number and fields."""
    width = 0
    for number, line in read_lines(path):
        # A no-break space is part of an ID, and a line with an extra field has shifted columns.
        fields = line.split() if line.isascii() else re.findall(r"\S+", line, re.ASCII)
        width = width or len(fields)
        if len(fields) < 6 or len(fields) != width:
            raise DataError(
                f"{path}, line {number}: {log.count(len(fields), 'field')}, where a .fam has "
                "FID, IID, father, mother, sex and phenotype."
            )
        yield number, fields


def _read_fam(path: Path) -> Samples:
    samples = Samples(path, sum(1 for _ in islice(fam_rows(path), MOST_SAMPLES + 1)))
    if len(samples) > MOST_SAMPLES:
        raise DataError(f"{path} is past the limit of {MOST_SAMPLES:,} samples. Use plink --keep.")
    if not samples:
        raise DataError(f"{path} lists no samples.")
    return samples


def _check_bed(paths: tuple[Path, Path, Path], samples: int, variants: int) -> None:
    bed_path, bim_path, fam_path = paths
    with open(bed_path, "rb") as file:
        magic = file.read(3)
    if magic not in (_VARIANT_MAJOR, _SAMPLE_MAJOR):
        raise DataError(f"{bed_path} is not a PLINK .bed. Write it with plink --make-bed.")
    rows, length = (variants, samples) if magic == _VARIANT_MAJOR else (samples, variants)
    row_bytes, size = (length + 3) // 4, bed_path.stat().st_size - 3
    if size != rows * row_bytes:
        cause = "It is cut off" if size < rows * row_bytes else "It belongs to another fileset"
        if size and magic == _VARIANT_MAJOR:
            if size % variants == 0:
                cause = f"{fam_path} has the wrong length: about {size // variants * 4:,} would fit"
            elif size % row_bytes == 0:
                cause += f", or {bim_path} has the wrong length: {size // row_bytes:,} would fit"
        raise DataError(
            f"{bed_path} has {size + 3:,} bytes, but {samples:,} samples and {variants:,} variants "
            f"need {rows * row_bytes + 3:,}. {cause}."
        )
    if magic == _VARIANT_MAJOR and samples % 4:
        _check_padding(paths, samples, variants)


def _check_padding(paths: tuple[Path, Path, Path], samples: int, variants: int) -> None:
    """A .fam up to three lines short fits the .bed's size, but leaves genotypes in the padding."""
    bed_path, _, fam_path = paths
    row_bytes = (samples + 3) // 4
    padding = set()
    with open(bed_path, "rb", buffering=0) as file:
        for variant in range(0, variants, max(1, variants // 64)):
            file.seek(3 + (variant + 1) * row_bytes - 1)
            padding.add(file.read(1)[0] >> 2 * (samples % 4))
    if len(padding) > 1:
        raise DataError(
            f"{fam_path} has the wrong length: {bed_path} holds genotypes beyond its "
            f"{samples:,} samples. Use the .fam that was written with it."
        )
