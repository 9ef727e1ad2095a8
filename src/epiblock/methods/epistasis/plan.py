"""From a study and the flags to a job."""

import dataclasses
from pathlib import Path

from epiblock.methods.epistasis.tester import Tester, rank_normalise
from epiblock.runtime import log
from epiblock.runtime.errors import DataError
from epiblock.study.coding import TestChoice
from epiblock.study.filters import NothingLeft
from epiblock.study.options import WhichPairs
from epiblock.study.pair_list import PairList, read_pair_list
from epiblock.study.regions import Regions, choose_regions
from epiblock.study.study import Study
from epiblock.study.variants import SEX_AND_MITOCHONDRIAL

# A shard reads only its own variants, so monomorphic ones are found on the way and keep their
# place in the grid. Up to this many genotypes, dropping them first costs no time worth noticing.
FEW_GENOTYPES = 30_000_000


def make_tester(study: Study, choice: TestChoice) -> Tester:
    assert study.phenotype
    y, is_status = study.y, study.phenotype.is_status
    covariates = study.covariates.matrix
    if not is_status and not choice.raw_trait:
        after = ", and so are its residuals from the covariates" if covariates.size else ""
        log.info(f"The trait is rank-normalised{after}; --raw-trait leaves it as it is.")
        y = rank_normalise(y, covariates)
    if choice.screen:
        log.info(
            f"Only pairs with an unadjusted P <= {choice.screen:g} are refitted and get a result; "
            "the others still count as tests."
        )
    return Tester(
        choice.test,
        y,
        is_status,
        not choice.plain_p,
        covariates,
        choice.covar_by_snp,
        choice.screen,
    )


def select_regions(study: Study, which: WhichPairs) -> tuple[Study, Regions]:
    """Narrow the study to the variants of the chosen pairs, and apply its genotype filters."""
    regions = choose_regions(study, which)
    study = study.narrowed(regions.variants())
    if not (which.region1 or which.range_pairs or study.flags.chr):
        skipped = study.variants.on_chromosomes(SEX_AND_MITOCHONDRIAL, study.selected)
        if skipped.all():
            raise DataError(
                "every variant is on X, Y, XY or MT. Name those with --chr to test them."
            )
        if skipped.any():
            log.info(
                f"Skipped {log.count(int(skipped.sum()), 'variant')} on X, Y, XY and MT: --chr or "
                "a region includes them, and --chr-set suits another species."
            )
            study = dataclasses.replace(study, selected=study.selected[~skipped])
    if study.has_genotype_filters or len(study.selected) * len(study.samples) <= FEW_GENOTYPES:
        study = study.filtered()
    return study, regions.within(study)


def select_listed(study: Study, path: Path) -> tuple[Study, PairList]:
    listed = read_pair_list(path, study.variants)
    study = study.narrowed(listed.variants[listed.variants >= 0])
    try:
        filters = study.has_genotype_filters and study.selected.size
        return study.filtered() if filters else study, listed
    except NothingLeft:
        return dataclasses.replace(study, selected=study.selected[:0]), listed
