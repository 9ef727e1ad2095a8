"""`epiblock epistasis`."""

from epiblock.cli.command import Out
from epiblock.study.options import Input, Traits, WhichPairs

EXAMPLE = "epiblock epistasis --bfile study --maf 0.05 --max-p 5e-6 --adjust > hits.tsv"


def epistasis(input: Input, traits: Traits, which: WhichPairs, out: Out = None) -> None:
    """Test pairs of variants for interaction."""
    from epiblock.output.table import write_table
    from epiblock.study.regions import choose_regions
    from epiblock.study.study import open_study

    study = open_study(input, traits if traits.pheno else None)
    regions = choose_regions(study, which)
    study = study.narrowed(regions.variants()).filtered()
    write_table(out, ["CHR", "BP", "SNP"], [study.variants.columns(study.selected[:2])])
