"""`epiblock power`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from epiblock.cli.command import Out, Seed, field_names, given, refuse_flags
from epiblock.cli.disease import (
    LARGEST_BETA,
    Causal,
    PairModel,
    Penetrance,
    Prevalence,
    choose_disease,
)
from epiblock.cli.parallel import Parallel, shard_of
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.coding import Coding, TestOption
from epiblock.study.ld_options import TagRules
from epiblock.study.options import (
    Input,
    InputFile,
    OutputFile,
    WhichPairs,
    file_option,
    share_option,
)

if TYPE_CHECKING:
    from epiblock.methods.power.population import Population
    from epiblock.output.merging import ShardedJob
    from epiblock.study.study import Study

EXAMPLE = """epiblock power --scenario 10 --plot power.png
epiblock power --bfile panel --ranges genes.txt --region1 ABCB1 --region2 CYP19A1 \\
  --beta 1 --target-power 0.8"""

STRATEGIES = ("notag", "tagger", "epitag", "epitag-paper", "by-range", "panel")
USUAL_BETAS, TARGET_BETA = "0,0.1,0.2,0.3,0.4,0.5,0.6", "0.6"
MOST_SAMPLES = 1_000_000
LEAST_BY_RANGE_ALPHA = 1e-5


@dataclass(frozen=True)
class Simulated:
    scenario: Annotated[
        int | None,
        Option(min=3, max=1000, metavar="SNPS", help="The paper's regions of 3, 6 or 10 SNPs."),
    ] = None
    design: Annotated[InputFile, file_option("Regions from a design of simulate pairs.")] = None
    samples: Annotated[
        int, Option(min=2, max=10_000_000, metavar="N", help="Size of the simulated population.")
    ] = 100_000


@dataclass(frozen=True)
class Compared:
    strategies: Annotated[
        str | None,
        Option(metavar="LIST", help=f"Some of {', '.join(STRATEGIES)}. [default: all]"),
    ] = None
    panel: Annotated[InputFile, file_option("Also rate this list of variants.")] = None
    tau: Annotated[float, share_option("Least NMI between a pair and its tag.")] = 0.75
    min_r2: Annotated[float, share_option("The floor on r2 of epitag.")] = 0.5


@dataclass(frozen=True)
class Sizes:
    cases: Annotated[int, Option(min=2, max=MOST_SAMPLES, metavar="N", help="In each study.")] = (
        1000
    )
    controls: Annotated[
        int, Option(min=2, max=MOST_SAMPLES, metavar="N", help="In each study.")
    ] = 1000
    target_power: Annotated[
        float | None, share_option("Find the sample size with this power, at the same ratio.")
    ] = None
    max_cases: Annotated[
        int, Option(min=10, max=MOST_SAMPLES, metavar="N", help="Where that search gives up.")
    ] = 100_000


def power(
    input: Input,
    which: WhichPairs,
    simulated: Simulated,
    compared: Compared,
    single: TagRules,
    sizes: Sizes,
    model: Annotated[PairModel, Option(help="How genotypes set the risk.")] = "dominant-dominant",
    causal: Causal = None,
    beta: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help=f"Log odds ratios. [default: {USUAL_BETAS}; with --target-power, {TARGET_BETA}]",
        ),
    ] = None,
    prevalence: Prevalence = 0.1,
    penetrance: Penetrance = None,
    test: TestOption = Coding.genotypic,
    plain_p: Annotated[bool, Option("--plain-p", help="No small-sample correction.")] = False,
    alpha: Annotated[float, share_option("The false discovery rate.")] = 0.05,
    replicates: Annotated[
        int, Option(min=1, max=10_000_000, metavar="N", help="Studies for each beta.")
    ] = 1000,
    plot: Annotated[OutputFile, file_option("Draw the curves: .png, .pdf or .svg.")] = None,
    parallel: Parallel = None,
    seed: Seed = 1,
    out: Out = None,
) -> None:
    """Estimate the power to detect an interaction, with and without tagging."""
    names = _choose_strategies(compared)
    target = sizes.target_power
    if not 1e-8 <= alpha < 1 or 0 in (compared.tau, single.r2, target):
        raise UsageError(
            "--alpha must be from 1e-8 to below 1; --tau, --r2 and --target-power above 0."
        )
    if "by-range" in names and alpha < LEAST_BY_RANGE_ALPHA:
        raise UsageError(
            f"by-range cannot resample a P below {LEAST_BY_RANGE_ALPHA:g} in every study. "
            "Leave it out of --strategies."
        )
    if target is None:
        refuse_flags("without --target-power", "max_cases")
    if parallel and plot:
        raise UsageError("--plot needs every replicate, and a shard has only some.")
    disease = choose_disease(model, prevalence, penetrance)
    usual = USUAL_BETAS if target is None else TARGET_BETA
    betas = [math.nan] if penetrance else _parse_betas(usual if beta is None else beta)
    if plot:
        from epiblock.plots.figure import check_figure_name

        check_figure_name(plot)

    from epiblock.methods.power import estimates as method
    from epiblock.methods.power.replicates import Analysis, Experiment
    from epiblock.methods.power.strategies import Tagging, build_strategy
    from epiblock.output.results import open_results
    from epiblock.study.filters import read_variant_list

    population, study = _open_population(input, which, simulated, seed)
    panel = read_variant_list(compared.panel, population.variants) if compared.panel else None
    pair = None if causal is None else _causal_pair(population, causal)
    inputs = population.genotypes, population.regions, panel, disease
    shard = shard_of(parallel, study, *inputs)
    if shard:
        shard.flags.pop("--penetrance", None)  # It may be a path, and its values are in the hash.
    experiment = Experiment(population, disease, pair, Analysis(test, not plain_p, alpha), seed)
    log.info(
        f"Drawing studies from {log.count(population.genotypes.shape[1], 'sample')}, "
        f"with {log.count(len(population.pairs), 'pair')} of variants."
    )
    tagging = Tagging(single, compared.tau, compared.min_r2, panel)
    # The panel goes first, since it alone can be refused.
    built = {
        name: build_strategy(name, population, tagging)
        for name in sorted(names, key="panel".__ne__)
    }
    strategies = [built[name] for name in names]
    if target is None:
        share = shard.share(replicates) if shard else range(replicates)
        estimates = method.at_fixed_size(
            experiment, strategies, betas, sizes.cases, sizes.controls, share
        )
    else:
        settings = [(strategy, value) for strategy in strategies for value in betas]
        settings = [settings[k] for k in shard.share(len(settings))] if shard else settings
        goal = method.Target(target, sizes.cases, sizes.max_cases, sizes.controls / sizes.cases)
        estimates = list(method.at_target(experiment, settings, goal, replicates))
    if plot:
        from epiblock.plots.power import plot_power

        plot_power(estimates, target, plot)
    with open_results(out, method.SHARD_COLUMNS if shard else method.COLUMNS, shard) as table:
        table.write(method.rows_of(estimates, for_shard=bool(shard)))


def merge_shards(job: "ShardedJob", out: Path | None) -> None:
    from epiblock.methods.power.estimates import COLUMNS, add_up, rows_of
    from epiblock.output.table import write_table

    write_table(out, COLUMNS, [rows_of(add_up(job.blocks()))])


def _choose_strategies(compared: Compared) -> list[str]:
    names = list(STRATEGIES[:-1])
    if compared.strategies is not None:
        names = compared.strategies.replace(",", " ").split()
    if not names or not set(names) <= set(STRATEGIES):
        raise UsageError(f"--strategies takes some of {', '.join(STRATEGIES)}.")
    if "panel" in names and not compared.panel:
        raise UsageError("the strategy panel needs --panel FILE.")
    users: dict[str, tuple[str, ...]] = dict.fromkeys(field_names(TagRules), ("tagger",))
    users |= {"tau": ("epitag", "epitag-paper"), "min_r2": ("epitag",)}
    for flag, strategies in users.items():
        if set(names).isdisjoint(strategies):
            refuse_flags(f"without the strategy {strategies[0]}", flag)
    return list(dict.fromkeys([*names, "panel"] if compared.panel else names))


def _parse_betas(text: str) -> list[float]:
    try:
        # As printed, so that no two rows can look alike.
        betas = [float(f"{float(word):.6g}") for word in text.replace(",", " ").split()]
    except ValueError:
        betas = []
    if not betas or not all(abs(beta) <= LARGEST_BETA for beta in betas):
        raise UsageError(
            f"--beta takes numbers from -{LARGEST_BETA} to {LARGEST_BETA}, as in 0,0.5,1."
        )
    return list(dict.fromkeys(betas))


def _open_population(
    input: Input, which: WhichPairs, simulated: Simulated, seed: int
) -> tuple["Population", "Study | None"]:
    from epiblock.methods.power.population import of_design, of_study
    from epiblock.methods.simulate.design import paper_design, read_design
    from epiblock.methods.simulate.network import solve_design
    from epiblock.study.regions import choose_regions
    from epiblock.study.study import open_study

    if len(given("bfile", "scenario", "design")) != 1:
        raise UsageError("give one of --scenario 3|6|10, --design FILE, or --bfile with regions.")
    if input.bfile is None:
        refuse_flags("without --bfile", *field_names(Input), *field_names(WhichPairs))
        path, snps = simulated.design, simulated.scenario or 0
        steps = solve_design(read_design(path) if path else paper_design(snps))
        return of_design(steps, simulated.samples, seed), None
    refuse_flags("with --bfile", "samples")
    if not which.region1:
        raise UsageError(
            "--bfile needs --region1 and --region2, or --region1 for the pairs within."
        )
    study = open_study(input)
    regions = choose_regions(study, which)
    study = study.narrowed(regions.variants()).filtered()
    return of_study(study, regions.within(study)), study


def _causal_pair(population: "Population", text: str) -> tuple[int, int]:
    from epiblock.methods.simulate.disease import find_causal

    variants = find_causal(population.variants, population.members, text, pair=True)
    rows = population.members.searchsorted(variants)
    if population.find(rows[None])[0] < 0:
        raise DataError("--causal needs one variant of each region.")
    return int(rows[0]), int(rows[1])
