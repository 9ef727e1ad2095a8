"""A case/control status for the samples of a fileset."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Indices
from epiblock.methods.simulate.disease import EXPOSURES, Disease, Floats, minor_codes
from epiblock.output.columns import Batch, Text
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.fileset import fam_rows
from epiblock.study.genotypes import COMMON_MAF, count_genotypes, is_polymorphic, minor_frequency
from epiblock.study.ranges import Ranges
from epiblock.study.study import Study
from epiblock.study.variants import SEX_AND_MITOCHONDRIAL

COLUMNS = ("FID", "IID", "PHENO")
TRUTH_COLUMNS = ("CHR", "BP", "SNP", "ALLELE", "MAF", "BLOCK", "MODEL", "BETA", "INTERCEPT", "SEED")
ROWS_PER_BATCH = 1 << 13
SAMPLES_PER_READ = 1 << 16  # A read takes far more memory for its indices than its genotypes.


@dataclass(frozen=True)
class Simulated:
    is_case: NDArray[np.bool_]  # For each of the study's samples.
    betas: Floats  # For each causal variant.
    intercept: float


def draw_pair(study: Study, rng: Generator) -> Indices:
    """Two variants that `epistasis` would test: autosomal, and common unless --maf says how."""
    elsewhere = study.variants.on_chromosomes(SEX_AND_MITOCHONDRIAL, study.selected)
    candidates = (
        study.selected if study.flags.chr or elsewhere.all() else study.selected[~elsewhere]
    )
    floor = COMMON_MAF if study.flags.maf is None else 0
    pair = _draw_usable(study, candidates, 2, floor, rng)
    if len(pair) < 2:
        raise DataError(
            f"fewer than two variants vary{f' with MAF {floor} or more' if floor else ''}, "
            "so no causal pair can be drawn. Give --causal ID,ID, or a lower --maf."
        )
    return pair


def draw_from_blocks(
    study: Study, ranges: Ranges, blocks: int, per_block: int, rng: Generator
) -> dict[int, str]:
    """The causal variants, and the block of each."""
    names, causal, used = list(ranges), dict[int, str](), 0
    for place in rng.permutation(len(names)):
        members = np.setdiff1d(study.among_selected(ranges[names[place]]), list(causal))
        drawn = _draw_usable(study, members, per_block, 0, rng)
        causal |= dict.fromkeys(drawn.tolist(), names[place])
        used += drawn.size > 0
        if used == blocks:
            return dict(sorted(causal.items()))
    raise DataError(f"only {used} of --blocks hold a usable variant. Lower --causal-blocks.")


def _draw_usable(
    study: Study, candidates: Indices, wanted: int, least_maf: float, rng: Generator
) -> Indices:
    """A uniform choice among the candidates that qualify, reading no more of them than needed."""
    order, kept = rng.permutation(candidates), np.empty(0, np.int64)
    while order.size and len(kept) < wanted:
        size = 2 * wanted + (len(candidates) - len(order))
        batch, order = order[:size], order[size:]
        counts = _count(study, batch)
        kept = np.append(
            kept, batch[is_polymorphic(counts) & (minor_frequency(counts) >= least_maf)]
        )
    return np.sort(kept[:wanted])


def _in_parts(values: NDArray[Any]) -> list[NDArray[Any]]:
    return np.split(values, range(SAMPLES_PER_READ, len(values), SAMPLES_PER_READ))


def _tally(codes: NDArray[np.uint8], size: int) -> NDArray[np.int64]:
    """`bincount` would widen all the codes to eight bytes at once."""
    return np.asarray(np.sum([np.bincount(part, minlength=size) for part in _in_parts(codes)], 0))


def _count(study: Study, variants: Indices) -> NDArray[np.int64]:
    parts = [count_genotypes(study.fileset, [part], variants) for part in _in_parts(study.samples)]
    return np.asarray(np.sum(parts, axis=0), np.int64)[:, 0]


def _read_codes(study: Study, variant: int) -> NDArray[np.uint8]:
    parts = [study.fileset.read(part, np.array([variant])) for part in _in_parts(study.samples)]
    codes: NDArray[np.uint8] = minor_codes(np.hstack(parts))[0]
    if not is_polymorphic(_tally(codes, 4)[None])[0]:
        raise DataError(f"--causal: {study.variants.ids[variant]} is monomorphic in these samples.")
    return codes


def from_pair(
    study: Study, causal: Indices, disease: Disease, beta: float, rng: Generator
) -> Simulated:
    cells = 4 * _read_codes(study, causal[0]) + _read_codes(study, causal[1])
    counts = _tally(cells, 16).reshape(4, 4)
    intercept, risks = disease.risks(counts, beta)
    if disease.penetrance is not None:
        beta = np.nan
    elif beta and len(set(EXPOSURES[disease.model][counts[:3, :3] > 0])) < 2:
        log.warn(f"--beta has no effect: under {disease.model} all samples have the same risk.")
    is_case = np.hstack([rng.random(len(part)) < risks.ravel()[part] for part in _in_parts(cells)])
    return Simulated(is_case, np.full(2, beta), float(intercept))


def from_sum(study: Study, causal: Indices, prevalence: float, rng: Generator) -> Simulated:
    """Cases are the samples above a threshold on a sum with standard normal weights."""
    weights, score = rng.standard_normal(len(causal)), np.zeros(len(study.samples))
    for variant, weight in zip(causal, weights):
        codes = _read_codes(study, variant)
        score += (weight * np.array([0, 1, 2, codes[codes != MISSING].mean()]))[codes]
    # Equal genotypes stay together, so the prevalence is the nearest that a threshold can give.
    levels, sizes = np.unique(score, return_counts=True)
    cut = np.argmin(np.abs(np.cumsum(sizes)[:-1] - (1 - prevalence) * len(score)))
    return Simulated(score > levels[cut], weights, -float(levels[cut : cut + 2].mean()))


def flip_labels(is_case: NDArray[np.bool_], share: float, rng: Generator) -> NDArray[np.bool_]:
    flipped = is_case.copy()
    flipped[rng.choice(len(is_case), round(share * len(is_case)), replace=False)] ^= True
    return flipped


def subsample(
    is_case: NDArray[np.bool_], cases: int | None, controls: int | None, rng: Generator
) -> NDArray[np.bool_]:
    """Which samples to keep, for this many cases and controls; None means all there are."""
    kept = np.ones(len(is_case), np.bool_)
    for noun, wanted, members in (("case", cases, is_case), ("control", controls, ~is_case)):
        if wanted is not None:
            available = np.flatnonzero(members)
            if wanted > len(available):
                raise DataError(
                    f"--{noun}s {wanted} cannot be met: the draw gave "
                    f"{log.count(len(available), noun)} among {len(is_case):,} samples. "
                    "Ask for fewer, or change --prevalence."
                )
            kept[rng.permutation(available)[wanted:]] = False
    return kept


def status_rows(
    study: Study, is_case: NDArray[np.bool_], kept: NDArray[np.bool_]
) -> Iterator[Batch]:
    """IDs are streamed from the .fam, since holding them would take most of the memory."""
    listed = np.zeros(len(study.fileset.samples), np.bool_)
    listed[study.samples] = kept
    rows, is_case = compress(fam_rows(study.fileset.samples.path), listed.tobytes()), is_case[kept]
    for start in range(0, len(is_case), ROWS_PER_BATCH):
        batch = [fields for _, fields in islice(rows, ROWS_PER_BATCH)]
        yield {
            "FID": Text.of(fields[0] for fields in batch),
            "IID": Text.of(fields[1] for fields in batch),
            "PHENO": 1 + is_case[start : start + ROWS_PER_BATCH],
        }


def truth_rows(
    study: Study, causal: Indices, blocks: dict[int, str], model: str, drawn: Simulated, seed: int
) -> Batch:
    counts = _count(study, causal)
    variants = study.variants
    return variants.columns(causal) | {
        "ALLELE": [
            (variants.a2 if n[2] > n[0] else variants.a1)[v] for v, n in zip(causal, counts)
        ],
        "MAF": minor_frequency(counts),
        "BLOCK": [blocks.get(variant) for variant in causal.tolist()],
        "MODEL": [model] * len(causal),
        "BETA": drawn.betas,
        "INTERCEPT": [drawn.intercept] * len(causal),
        "SEED": [seed] * len(causal),
    }
