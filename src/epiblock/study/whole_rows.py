"""A shortcut for reading neighbouring variants of every sample, where reading is most of a job."""

import numpy as np

from epiblock.kernels.bed import PADDING, split_rows
from epiblock.kernels.planes import Indices
from epiblock.study.genotypes import Packed, read_slices
from epiblock.study.study import Study

# Skipping rows costs little, until this many are read for each one wanted.
_MOST_SPREAD = 16


def read_run(study: Study, variants: Indices) -> Packed:
    """The same as `study.packed(variants)`, which also takes every case that this cannot."""
    fileset, samples = study.fileset, len(study.samples)
    if samples < len(fileset.samples):
        return study.packed(variants)
    packed, row_bytes = Packed.empty(len(variants), [samples]), (samples + 3) // 4
    with open(fileset.bed_path, "rb") as bed:
        is_variant_major = bed.read(3)[2:] == b"\x01"
        for part in read_slices(len(variants), samples):
            rows = fileset.variants.file_index[variants[part]]
            first, span = rows.min(), np.ptp(rows) + 1
            if not is_variant_major or span > _MOST_SPREAD * len(rows):
                return study.packed(variants)
            data = np.empty(span * row_bytes + PADDING, np.uint8)
            bed.seek(3 + first * row_bytes)
            if bed.readinto(data.data[:-PADDING]) < span * row_bytes:
                return study.packed(variants)
            outputs = packed.planes[part], packed.margins[part], packed.flipped[part]
            split_rows(data, (rows - first) * row_bytes, samples, *outputs)
    return packed
