"""`epiblock simulate`."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from epiblock.cli.command import Out, field_names, given, refuse_flags
from epiblock.cli.disease import (
    LARGEST_BETA,
    Causal,
    PairModel,
    Penetrance,
    Prevalence,
    choose_disease,
)
from epiblock.runtime import log
from epiblock.runtime.errors import UsageError
from epiblock.study.options import (
    Input,
    InputFile,
    OutputFile,
    OutputPrefix,
    file_option,
    fileset_paths,
    share_option,
)

HELP = "Simulate genotypes, or a phenotype for any fileset."
EXAMPLE = """epiblock simulate coalescent --samples 2000 --snps 500 --make-bed sim
epiblock simulate phenotype --bfile sim --beta 1.5 --truth truth.tsv \\
  | epiblock epistasis --bfile sim --pheno - --max-p 1e-5"""

FreshSeed = Annotated[
    int | None,
    Option(min=0, metavar="N", help="Seed of all random choices. [default: a fresh one, logged]"),
]
MakeBed = Annotated[
    OutputPrefix, Option(metavar="PREFIX", help="Write this .bed, .bim and .fam.", readable=False)
]
Samples = Annotated[int, Option(min=2, max=10_000_000, metavar="N", help="Diploid samples.")]
BLOCKS_FLIP = 0.1


def _settle_seed(seed: int | None) -> int:
    if seed is None:
        seed = int.from_bytes(os.urandom(4)) >> 1
        log.info(f"To repeat this run, give --seed {seed}.")
    return seed


def _report_fileset(prefix: Path, samples: int, snps: int) -> None:
    log.info(
        f"Wrote {log.count(samples, 'sample')} and {log.count(snps, 'SNP')} "
        f"to {fileset_paths(prefix)[0]}."
    )


def pairs(
    make_bed: MakeBed = None,
    snps: Annotated[int, Option(min=3, max=5000, metavar="N", help="SNPs in each region.")] = 10,
    design: Annotated[InputFile, file_option("A TOML design. [default: the paper's]")] = None,
    samples: Samples = 100_000,
    seed: FreshSeed = None,
    out: Out = None,
) -> None:
    """Simulate two regions with chosen r2 between SNPs and NMI between pairs."""
    from epiblock.methods.simulate.design import paper_design, read_design
    from epiblock.methods.simulate.network import solve_design
    from epiblock.methods.simulate.pairs import COLUMNS, simulate_pairs, snp_names
    from epiblock.output.bed import create_fileset
    from epiblock.output.table import write_table

    if design:
        refuse_flags("with --design", "snps")
    steps = solve_design(read_design(design) if design else paper_design(snps))
    with create_fileset(fileset_paths(make_bed), samples) if make_bed else nullcontext() as writer:
        targets = simulate_pairs(steps, samples, _settle_seed(seed), writer)
    write_table(out, COLUMNS, [targets])
    if make_bed:
        _report_fileset(make_bed, samples, len(snp_names(steps)))
    else:
        log.info("No genotypes were kept. To keep them, give --make-bed PREFIX.")


def coalescent(
    make_bed: MakeBed,
    samples: Samples = 10_000,
    snps: Annotated[int, Option(min=1, metavar="N", help="SNPs over all chromosomes.")] = 8000,
    chromosomes: Annotated[int, Option(min=1, metavar="N", help="Independent sequences.")] = 1,
    recombination: Annotated[
        float, Option(min=0, max=0.5, metavar="RATE", help="Per base pair and generation.")
    ] = 2e-7,
    mutation: Annotated[
        float, Option(min=0, max=1e-3, metavar="RATE", help="Per base pair and generation.")
    ] = 2e-8,
    ne: Annotated[
        int, Option(min=1, max=10**8, metavar="N", help="Effective population size.")
    ] = 10_000,
    maf: Annotated[
        float, Option(min=0, max=0.45, metavar="X", help="Leave out rarer SNPs.")
    ] = 0.01,
    seed: FreshSeed = None,
    out: Out = None,
) -> None:
    """Simulate genotypes with realistic LD, from the coalescent."""
    from epiblock.methods.simulate.coalescent import COLUMNS, Coalescent, write_coalescent
    from epiblock.output.bed import create_fileset
    from epiblock.output.table import write_table

    assert make_bed
    model = Coalescent(samples, recombination, mutation, ne, maf)
    model.check(snps, chromosomes)
    with create_fileset(fileset_paths(make_bed), samples) as writer:
        rows = list(write_coalescent(model, snps, chromosomes, _settle_seed(seed), writer))
    write_table(out, COLUMNS, rows)
    _report_fileset(make_bed, samples, snps)


@dataclass(frozen=True)
class CausalBlocks:
    blocks: Annotated[InputFile, file_option("For --model blocks: the blocks or genes.")] = None
    causal_blocks: Annotated[int, Option(min=1, metavar="N", help="Blocks with an effect.")] = 5
    causal_snps: Annotated[
        int, Option(min=1, metavar="N", help="Causal variants in each, if it has so many.")
    ] = 6


def phenotype(
    input: Input,
    model: Annotated[
        Literal[PairModel, "blocks"], Option(help="How genotypes set the risk.")
    ] = "dominant-dominant",
    causal: Causal = None,
    beta: Annotated[
        float,
        Option(min=-LARGEST_BETA, max=LARGEST_BETA, metavar="X", help="The log odds ratio."),
    ] = 1.0,
    prevalence: Prevalence = 0.5,
    penetrance: Penetrance = None,
    *,
    drawn_from: CausalBlocks,
    flip: Annotated[
        float | None, share_option("Reverse this share of labels. [default: 0; blocks: 0.1]")
    ] = None,
    cases: Annotated[int | None, Option(min=1, metavar="N", help="[default: all]")] = None,
    controls: Annotated[int | None, Option(min=1, metavar="N", help="[default: all]")] = None,
    truth: Annotated[OutputFile, file_option("Write the causal variants and effects.")] = None,
    seed: FreshSeed = None,
    out: Out = None,
) -> None:
    """Simulate a case/control status from the genotypes of a fileset."""
    import numpy as np

    from epiblock.methods.simulate import phenotype as method
    from epiblock.methods.simulate.disease import find_causal
    from epiblock.methods.simulate.streams import stream
    from epiblock.output.table import write_table
    from epiblock.study.ranges import read_ranges
    from epiblock.study.study import open_study

    if drawn_from.blocks and not given("model"):
        model = "blocks"
    if model != "blocks":
        refuse_flags("without --model blocks", *field_names(CausalBlocks))
    else:
        refuse_flags("with --model blocks", "beta", "penetrance")
        if causal is not None:
            refuse_flags("with --causal", *field_names(CausalBlocks))
        elif not drawn_from.blocks:
            raise UsageError("--model blocks needs --blocks FILE, or --causal with a list of IDs.")
    disease = choose_disease(model, prevalence, penetrance)
    study = open_study(input)
    if study.has_genotype_filters:
        study = study.filtered()
    seed = _settle_seed(seed)
    rng, block_of = stream(seed, "phenotype"), {}
    if causal is not None:
        variants = find_causal(study.variants, study.selected, causal, pair=model != "blocks")
    elif drawn_from.blocks:
        ranges = read_ranges(drawn_from.blocks, study.variants)
        sizes = drawn_from.causal_blocks, drawn_from.causal_snps
        block_of = method.draw_from_blocks(study, ranges, *sizes, rng)
        variants = np.array(list(block_of))
    else:
        variants = method.draw_pair(study, rng)
    if model == "blocks":
        drawn = method.from_sum(study, variants, prevalence, rng)
        log.info(f"Summed {log.count(len(variants), 'causal variant')}.")
    else:
        drawn = method.from_pair(study, variants, disease, beta, rng)
        log.info(f"Causal pair: {' and '.join(study.variants.ids.take(variants).tolist())}.")
    if flip is None:
        flip = BLOCKS_FLIP if model == "blocks" else 0
    is_case = method.flip_labels(drawn.is_case, flip, rng)
    kept = method.subsample(is_case, cases, controls, rng)
    if truth:
        rows = method.truth_rows(study, variants, block_of, disease.model, drawn, seed)
        write_table(truth, method.TRUTH_COLUMNS, [rows])
    written = write_table(out, method.COLUMNS, method.status_rows(study, is_case, kept))
    affected = int(is_case[kept].sum())
    log.info(f"Wrote {log.count(affected, 'case')} and {log.count(written - affected, 'control')}.")


SUBCOMMANDS = [
    (pairs, "epiblock simulate pairs --snps 6 --samples 20000 --make-bed regions"),
    (
        coalescent,
        "epiblock simulate coalescent --snps 500 --recombination 2e-8 --make-bed sim",
    ),
    (
        phenotype,
        "epiblock simulate phenotype --bfile study --causal rs1,rs2 --beta 0.8 > status.tsv",
    ),
]
