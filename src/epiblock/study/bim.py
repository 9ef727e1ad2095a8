"""Read a .bim. bed-reader's parser silently misreads some ordinary files, so this is ours."""

import codecs
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.bim import NOT_PLAIN_DIGITS, split_bim
from epiblock.kernels.planes import Indices
from epiblock.output.columns import Text, join
from epiblock.runtime import resources
from epiblock.runtime.errors import DataError
from epiblock.study.tables import parse_position
from epiblock.study.variants import (
    SEX_AND_MITOCHONDRIAL,
    LateColumn,
    Variants,
    chromosome_name,
    contig_key,
)

HUMAN_AUTOSOMES = 22
MOST_VARIANTS = 500_000_000
BYTES_PER_VARIANT = 60  # Beside its line of text.
SAMPLED_BYTES = 1 << 20


def read_bim(path: Path, autosomes: int | None) -> Variants:
    _check_size(path)
    data = _read_with_final_newline(path)
    most = data.size // 10 + 1  # Untouched pages cost nothing, so there is no need to count lines.
    spans, positions = np.empty((2, most), np.int64), np.empty(most, np.int64)
    runs = np.empty((most, 3), np.int64)
    count, run_count, bad, width = split_bim(data, spans, positions, runs, np.empty(12, np.int64))
    if bad >= 0:
        raise DataError(
            f"{path}, line {_line_at(data, bad)}: {width} fields, where a .bim has "
            "CHR, ID, CM, BP, A1 and A2."
        )
    if count == 0:
        raise DataError(f"{path} lists no variants.")
    spans, positions, runs = spans[:, :count], positions[:count], runs[:run_count]
    unusual = np.flatnonzero(positions == NOT_PLAIN_DIGITS)
    texts = LateColumn(Text(data, *spans), 3).take(unusual).tolist() if unusual.size else []
    for k, text in zip(unusual, texts):
        position = parse_position(text)
        if position is None:
            line = _line_at(data, spans[0, k])
            raise DataError(f"{path}, line {line}: the position '{text}' is not a whole number.")
        positions[k] = position

    run_names = Text(data, runs[:, 1].copy(), runs[:, 2].copy())
    contigs, autosomes, contig_of_run = _number_contigs(run_names, autosomes)
    contig = np.repeat(contig_of_run, np.diff(runs[:, 0], append=count))
    file_index = np.arange(count)
    same_contig = contig[1:] == contig[:-1]
    if (np.diff(contig_of_run) < 0).any() or (same_contig & (positions[1:] < positions[:-1])).any():
        file_index = np.lexsort((positions, contig))
        contig, positions, spans = contig[file_index], positions[file_index], spans[:, file_index]
    ids = Text(data, *map(np.ascontiguousarray, spans))
    a1, a2 = LateColumn(ids, 2), LateColumn(ids, 1)
    return _with_unique_ids(
        Variants(contigs, autosomes, contig, positions, ids, ids, a1, a2, file_index)
    )


def _check_size(path: Path) -> None:
    """Judge a large file by its first lines, so that refusing it takes no time or memory."""
    size = path.stat().st_size
    if size <= SAMPLED_BYTES:
        return
    with open(path, "rb") as file:
        variants = len(file.read(SAMPLED_BYTES).splitlines()) * size // SAMPLED_BYTES
    remedy = "make a smaller fileset with plink --extract or --chr"
    if variants > MOST_VARIANTS:
        raise DataError(f"{path} is past the limit of {MOST_VARIANTS:,} variants: {remedy}.")
    resources.require_memory(size + BYTES_PER_VARIANT * variants, f"reading {path}", remedy)


def _read_with_final_newline(path: Path) -> NDArray[np.uint8]:
    data = np.empty(path.stat().st_size + 1, np.uint8)
    with open(path, "rb") as file:
        file.readinto(data.data)
    data[-1] = ord("\n")
    return data[3:] if data[:3].tobytes() == codecs.BOM_UTF8 else data


def _line_at(data: NDArray[np.uint8], offset: int) -> int:
    return int(np.count_nonzero(data[:offset] == ord("\n"))) + 1


def _number_contigs(names: Text, autosomes: int | None) -> tuple[list[str], int, NDArray[np.int32]]:
    """Order contigs as PLINK does: the numbered ones, then the rest as they come."""
    firsts, spelling_of_run = np.unique(names.index_in(names), return_inverse=True)
    spellings = [chromosome_name(name) for name in names.take(firsts).tolist()]
    if autosomes is None:
        highest = max((int(name) for name in spellings if name.isdecimal()), default=0)
        human = highest <= HUMAN_AUTOSOMES + len(SEX_AND_MITOCHONDRIAL)
        autosomes = HUMAN_AUTOSOMES if human else highest
    keys = [contig_key(name, autosomes) for name in spellings]
    name_of_key = dict(zip(keys, spellings))
    order = sorted(name_of_key, key=lambda key: int(key) if key.isdecimal() else float("inf"))
    rank = {key: k for k, key in enumerate(order)}
    contig_of_spelling = np.array([rank[key] for key in keys], np.int32)
    return [name_of_key[key] for key in order], autosomes, contig_of_spelling[spelling_of_run]


def _with_unique_ids(variants: Variants) -> Variants:
    """Rename IDs that are `.` or repeated CHR:BP:A2:A1; where that repeats too, add :2, :3..."""
    ids = variants.ids
    unnamed = (ids.ends - ids.starts == 1) & (ids.buffer[ids.starts] == ord("."))
    unnamed[_repeats(ids)[0]] = True
    if not unnamed.any():
        return variants
    renamed = np.flatnonzero(unnamed)
    ids = ids.replaced(renamed, variants.positional_ids(renamed))
    twins, copy_number = _repeats(ids)
    twins, copy_number = twins[copy_number > 1], copy_number[copy_number > 1]
    if twins.size:
        ids = ids.replaced(twins, join([ids.take(twins), copy_number], ":"))
    return replace(variants, ids=ids)


def _repeats(texts: Text) -> tuple[Indices, Indices]:
    """The strings that occur more than once, and for each which copy it is, counting from 1."""
    ordered = texts.hashes()
    ordered.sort()
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not repeated.size:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    # Low bits of the repeated hashes find the few strings that are worth comparing.
    suspicious = np.zeros(1 << 22, np.bool_)
    suspicious[repeated % (1 << 22)] = True
    suspects = np.flatnonzero(suspicious[texts.hashes() % (1 << 22)])
    first = texts.take(suspects).index_in(texts.take(suspects))
    order = np.argsort(first, kind="stable")
    order = order[np.bincount(first)[first[order]] > 1]
    return suspects[order], np.arange(len(order)) - np.searchsorted(first[order], first[order]) + 1
