"""Hashes of what a job read, which tell its shards from those of any other job."""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from epiblock.output.columns import Text
from epiblock.study.study import Study

BED_SPOTS, SPOT_BYTES = 64, 1024


def fingerprint(study: Study) -> dict[str, str]:
    samples, variants, selected = study.fileset.samples, study.variants, study.selected
    texts = [text.take(selected) for text in (variants.ids, variants.a1, variants.a2)]
    return {
        "samples": digest(samples.fid, samples.iid, study.samples, study.filter_samples),
        "phenotype": digest(study.phenotype and (study.phenotype.is_status, study.y)),
        "covariates": digest(study.covariates.matrix),
        "variants": digest(
            variants.contigs, variants.contig[selected], variants.bp[selected], *texts
        ),
        "genotypes": digest(*_bed_spots(study.fileset.bed_path)),
    }


def digest(*values: Any) -> str:
    """Hash arrays, Text, strings and numbers, and lists, dicts and dataclasses of them."""
    state = hashlib.sha256()
    for piece in _pieces(values):
        state.update(piece)
    return state.hexdigest()[:16]


def _pieces(value: Any) -> Iterator[bytes | memoryview]:
    if isinstance(value, Text):
        yield from _pieces(value.hashes())
    elif isinstance(value, np.ndarray):
        yield repr(value.shape).encode()
        yield np.ascontiguousarray(value).ravel().data
    elif dataclasses.is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, dict):
        yield from _pieces(list(value.items()))
    elif isinstance(value, list | tuple) and not all(isinstance(v, str | int) for v in value):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    else:
        yield ascii(value).encode()


def _bed_spots(path: Path) -> Iterator[bytes]:
    """Evenly spaced pieces: hashing it all would make every shard read every variant."""
    size = path.stat().st_size
    with open(path, "rb", buffering=0) as file:
        for start in range(0, size, max(SPOT_BYTES, size // BED_SPOTS)):
            file.seek(start)
            yield file.read(SPOT_BYTES)
