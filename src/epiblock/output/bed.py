"""Write a PLINK fileset piece by piece, in any order of variants and samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from epiblock.output import files

VARIANT_MAJOR = b"\x6c\x1b\x01"
LINES_PER_WRITE = 1 << 15


class FilesetWriter:
    def __init__(self, bed: BinaryIO, bim: files.Sink, samples: int) -> None:
        self._bed, self._bim, self._row_bytes = bed, bim, (samples + 3) // 4

    def write_genotypes(self, variant: int, first_sample: int, counts: NDArray[np.int8]) -> None:
        """Write one variant's A1 counts, none missing. `first_sample` is a multiple of four."""
        codes = np.zeros(-(-len(counts) // 4) * 4, np.uint8)
        codes[: len(counts)] = 3 - counts - (counts >> 1)
        # The product gathers the four codes of a word in its top byte.
        packed = (codes.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)
        self._bed.seek(len(VARIANT_MAJOR) + variant * self._row_bytes + first_sample // 4)
        self._bed.write(packed.data)

    def write_variant(self, chromosome: int, name: str, bp: int) -> None:
        """Append a line to the .bim."""
        self._bim.write(f"{chromosome}\t{name}\t0\t{bp}\tA\tG\n".encode())


@contextmanager
def create_fileset(paths: tuple[Path, Path, Path], samples: int) -> Iterator[FilesetWriter]:
    """Samples are `sim1`, `sim2` and so on, with no sex or phenotype."""
    bed_path, bim_path, fam_path = paths
    with files.open_output(fam_path) as fam:
        for start in range(0, samples, LINES_PER_WRITE):
            numbers = range(start + 1, min(start + LINES_PER_WRITE, samples) + 1)
            fam.write("".join(f"sim{k} sim{k} 0 0 0 -9\n" for k in numbers).encode())
    with (
        files.open_output(bim_path) as bim,
        files.explain_failure(bed_path),
        open(files.stage(bed_path), "wb") as bed,
    ):
        bed.write(VARIANT_MAJOR)
        yield FilesetWriter(bed, bim, samples)
