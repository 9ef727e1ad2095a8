"""Score another fileset with a saved model."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epiblock.kernels.planes import MISSING, Indices
from epiblock.kernels.products import Floats
from epiblock.methods.brsvm.design import score_samples
from epiblock.methods.brsvm.model import Model, VariantWeight
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.covariates import level_name
from epiblock.study.genotypes import count_genotypes
from epiblock.study.options import Traits
from epiblock.study.phenotype import read_phenotype
from epiblock.study.sample_tables import SampleTable, read_sample_table
from epiblock.study.study import Study
from epiblock.study.tables import describe
from epiblock.study.variants import COMPLEMENTS

MOST_ABSENT_WEIGHT = 0.1
# An allele frequency tells the strand only if it is this far from a half in both studies.
CLEAR_FREQUENCY = 0.1
LEAST_CALLS = 30
UNKNOWN_ALLELES = ("0", ".")  # PLINK writes these for an allele that no sample has.


class Match(NamedTuple):
    variant: int = -1
    swapped: bool = False  # The model's A1 is the fileset's A2.
    flipped: bool = False  # It is written on the other strand.


def apply_model(model: Model, study: Study, traits: Traits) -> tuple[Floats, Floats]:
    """Each sample's score and phenotype, NaN where unknown."""
    traits.check()
    names = ", ".join(dict.fromkeys(covariate.name for covariate in model.covariates))
    if names and not traits.covar:
        raise DataError(f"the model needs the covariates {names}. Give them with --covar.")
    if traits.covar and not names:
        raise UsageError("--covar has no effect with a model that has no covariates.")
    paths = dict.fromkeys(filter(None, (traits.pheno, traits.covar)))
    tables = {path: read_sample_table(path, study.fileset.samples) for path in paths}
    y = _phenotype(model, study, tables[traits.pheno] if traits.pheno else None, traits)
    scores = model.intercept + _variant_scores(model, study)
    if traits.covar:
        scores += _covariate_scores(model, tables[traits.covar], study.samples)
    return scores, y


def _phenotype(model: Model, study: Study, table: SampleTable | None, traits: Traits) -> Floats:
    traits = replace(traits, quantitative=not model.is_status)
    # Scores need no phenotype, so a strange one in the .fam is only unknown.
    with suppress(*([] if table else [DataError])):
        phenotype = read_phenotype(study.fileset.samples, table, traits)
        if phenotype.is_status != model.is_status:
            raise DataError(f"the model is of a status, and {phenotype.source} is quantitative.")
        if not np.isnan(phenotype.values).all():
            log.info(f"Phenotype: {phenotype.source}, read as {phenotype.coding}.")
        return phenotype.values[study.samples]
    return np.full(len(study.samples), np.nan)


def _covariate_scores(model: Model, table: SampleTable, samples: Indices) -> Floats:
    scores = np.zeros(len(samples))
    for name in dict.fromkeys(covariate.name for covariate in model.covariates):
        column = table.column(table.find(name, "the model"))
        weights = {own.level: own.weight for own in model.covariates if own.name == name}
        if None in weights:
            values, is_text = column.numbers()
            if is_text.any():
                raise column.complain(
                    int(np.argmax(is_text)), "is text, where the model has numbers."
                )
            scores += weights[None] * values[samples]
        else:
            scores += [weights.get(level_name(column.cells[k]), np.nan) for k in samples]
    if unknown := int(np.isnan(scores).sum()):
        problem = (
            f"a covariate of {describe(table.path)} is missing, or a level that the model lacks"
        )
        if unknown == len(samples):
            raise DataError(f"no sample can be scored: for each, {problem}.")
        log.warn(f"no score for {log.count(unknown, 'sample')}: {problem}.")
    return scores


def _variant_scores(model: Model, study: Study) -> Floats:
    if not model.variants:
        return np.zeros(len(study.samples))
    variants, swapped, flipped = map(np.array, zip(*_match_all(model, study)))
    weights = np.array([variant.weight for variant in model.variants])
    means = np.array([variant.mean for variant in model.variants])
    counts = np.zeros((len(variants), 4))
    counts[variants >= 0] = count_genotypes(
        study.fileset, [study.samples], variants[variants >= 0]
    )[:, 0]
    calls = counts[:, :MISSING].sum(axis=1)
    found = calls > 0
    ambiguous = found & [COMPLEMENTS.get(v.a1.upper()) == v.a2.upper() for v in model.variants]
    if not flipped[found].any():
        treatment = "taken as written, since no other variant is on the other strand"
    else:
        treatment = "oriented by allele frequency, and left out where that is near a half"
        excess = (counts[:, 2] - counts[:, 0]) / np.maximum(1, calls) * np.where(swapped, -1, 1)
        clear = np.minimum(np.abs(excess), np.abs(means - 1)) > 2 * CLEAR_FREQUENCY
        found &= ~ambiguous | (clear & (calls >= LEAST_CALLS))
        turned = ambiguous & (excess * (means - 1) < 0)
        swapped, flipped = swapped ^ turned, flipped | turned
    absent = np.abs(weights[~found]).sum() / max(1e-300, np.abs(weights).sum())
    if absent > MOST_ABSENT_WEIGHT:
        raise DataError(
            f"{absent:.0%} of the model's weight is absent from {study.fileset.bed_path} "
            f"({(~found).sum():,} of {log.count(len(found), 'variant')}, such as "
            f"{model.variants[np.argmin(found)].id}), and the limit is {MOST_ABSENT_WEIGHT:.0%}. "
            "Check IDs, alleles and genome build, or train on the variants that both have."
        )
    log.info(
        f"Matched {found.sum():,} of {log.count(len(found), 'variant')}, with {1 - absent:.1%} of "
        f"the weight: {(found & swapped).sum():,} with swapped alleles, "
        f"{(found & flipped).sum():,} on the other strand."
    )
    if ambiguous.any():
        log.info(f"{log.count(int(ambiguous.sum()), 'A/T or C/G variant')}: {treatment}.")
    offset = weights[~found] @ means[~found] + 2 * weights[found & swapped].sum()
    weights, means = np.where(swapped, -weights, weights), np.where(swapped, 2 - means, means)
    present = variants[found], weights[found], means[found]
    return np.asarray(offset + score_samples(study.fileset, study.samples, *present))


def _match_all(model: Model, study: Study) -> list[Match]:
    """Find each variant by its ID, or else by its position. The alleles must fit."""
    table = study.variants
    candidates: list[list[int]] = [[] for _ in model.variants]
    for place, variant in zip(*table.matches([variant.id for variant in model.variants])):
        candidates[place].append(variant)
    matches = []
    for wanted, named in zip(model.variants, candidates):
        contig = table.find_contig(wanted.chr)
        known = contig is not None and wanted.bp > 0
        placed = table.between(contig or 0, wanted.bp, wanted.bp).tolist() if known else []
        usable = study.among_selected(np.array(named + placed, np.int64))
        options = [_orient(wanted, k, table.a1[k].upper(), table.a2[k].upper()) for k in usable]
        fitting = [match for match in options if match.variant >= 0]
        # At a site with three alleles, A/G and A/C may both be there; as written comes first.
        matches.append(min(fitting, key=lambda match: match.flipped, default=Match()))
    return matches


def _orient(wanted: VariantWeight, variant: int, a1: str, a2: str) -> Match:
    own = wanted.a1.upper(), wanted.a2.upper()
    strands = [own, tuple(COMPLEMENTS.get(allele, "") for allele in own)]
    for flipped, (first, second) in enumerate(strands):
        for swapped, pair in enumerate([(a1, a2), (a2, a1)]):
            fits = [pair[0] == first, pair[1] == second]
            if all(fits) or (any(fits) and not flipped and pair[fits[0]] in UNKNOWN_ALLELES):
                return Match(variant, bool(swapped), bool(flipped))
    return Match()
