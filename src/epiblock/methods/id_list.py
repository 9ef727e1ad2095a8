"""A list of IDs is for other programs, which know only the IDs in the .bim."""

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.study.variants import Variants


def count_renamed(variants: Variants, listed: Indices) -> int:
    """How many go by their position, because their ID is `.` or repeated."""
    if variants.ids is variants.bim_ids:
        return 0
    return int((variants.ids.take(listed).hashes() != variants.bim_ids.take(listed).hashes()).sum())


def warn_of_renamed(count: int) -> None:
    if count:
        log.warn(
            f"the list gives {log.count(count, 'variant')} as CHR:BP:A2:A1, for want of a unique "
            "ID, and plink --extract would skip those. Name them first: plink2 "
            "--set-all-var-ids '@:#:$r:$a' --new-id-max-allele-len 1000 --make-bed."
        )
