"""The EpiTag paper's section of the page."""

import epitag_runs as runs
import numpy as np
from common import Gain, figure_link, gains_verdict, listed, markdown_table, verdict

from epiblock.methods.power.estimates import Estimate
from epiblock.plots.figure import new_figure
from epiblock.plots.power import STYLES, draw_curves

STRATEGIES = "notag", "tagger", "epitag-paper", "epitag", "by-range"
# Table 1: the mean and standard deviation of the number of tests in each scenario.
PUBLISHED_TESTS = {
    "notag": [(9, 0), (36, 0), (100, 0)],
    "tagger": [(3.98, 2.64), (27.04, 6.4), (81.1, 11.89)],
    "epitag-paper": [(2.48, 0.54), (3.4, 0.7), (11.24, 1.4)],
}
PUBLISHED_R2, PUBLISHED_NMI_RANGE, PUBLISHED_MEAN_NMI = 0.8, (0.7, 0.85), 0.75
NMI_TOLERANCE = 0.025  # The paper's values are multiples of 0.05.
PUBLISHED_SNPS, PUBLISHED_SECONDS = 10, 270

SECTION = """## EpiTag

Emily and Friguet choose tag pairs by normalised mutual information (NMI). `epitag-paper` is their
Algorithm 1, and `epitag` is [our default](methods/epitag.md). `notag` tests every pair, and
`tagger` every pair of single-SNP tags. `by-range` is not theirs: it makes one resampled test of the
two regions, so it says that they interact but not which pair does.

{claims}

Differences in power are means over the betas above 0. Those of Figure 1 are for 3, 6 and 10 SNPs a
region; those of Figure 2 for the sparse and the dense panel.

### Table 1: the number of tests

Mean (standard deviation) over {runs.POPULATIONS} populations of 100,000 for each scenario. A count
agrees if it is within two published standard deviations.

{tests}

Tagger's count varies because the design's r2 sits exactly on its threshold. Algorithm 1 lets only
untagged pairs become tags, which strands the pairs at the rim of each bin. Our default lets any
pair become a tag, and comes nearer to the published counts.

### Figure 1: power on the simulated scenarios

`power --scenario N`, with {runs.REPLICATES_EACH} studies from each population, so {studies:,} for
each point. A study has 1,000 cases and 1,000 controls. The paper gives no prevalence; ours is 0.1.
Bands are 95% intervals.

{scenario_figure}

{scenario_table}

With fewer tests to correct for, the causal pair's tag also passes more often at beta 0. That is
within the false discovery rate, and it is part of each gain.

### Figure 2: power on two real genes

The paper's genotypes of APC and IQGAP1 are not public, so this is ABCB1 x CYP19A1 in the 2,504
people of `sample_data/`, at MAF 0.05 or more. The dense panel has every SNP. The sparse one has
{runs.PAPER_SIZES[0]} and {runs.PAPER_SIZES[1]} evenly spread SNPs, as many as the paper's genes.
Those were in far stronger LD, with 4 tests for Tagger and 3 for EpiTag, so this tests whether the
result carries over to other genes. The betas go past the paper's 0.6, where little is found.

Each point has {gene_studies:,} studies, except that `by-range` on the dense panel has
{by_range_studies}, so its rate at beta 0 has a standard error of {by_range_error:.3f}.

{gene_figure}

{gene_table}

### Figure 3: the NMI that one r2 allows

For each r2, {runs.NMI_DRAWS:,} haplotype distributions drawn uniformly from all those with major
allele frequencies of 0.6 and no LD between the regions.

{nmi_figure}

{nmi_table}

The published values are those of haplotypes, although the paper defines NMI on genotypes and
applies its threshold of 0.75 to them.

### Figure 6: time

CPU time of the whole `epitag --paper` process, on the paper's design with {runs.TIMED_SAMPLES:,}
samples. The paper's R code took about {published_seconds} s for {published_snps} SNPs on its
authors' machine. Ours takes {seconds:.1f} s for {published_snps} in each region, nearly all of it
start-up. Comparing every two pairs costs the fourth power of the number of SNPs, which is steep but
not exponential. [Benchmarks](benchmarks.md) has the times on real genes.

{time_figure}
"""


def section(scenarios, genes, spread, seconds):
    by_scenario = {
        f"{n} SNPs a region": scenarios.query(f"SCENARIO == {n}") for n in runs.SCENARIOS
    }
    by_panel = {f"{name} panel": genes.query(f"PANEL == '{name}'") for name in ("sparse", "dense")}
    claims = [
        *count_claims(by_scenario),
        *power_claims("Figure 1", by_scenario),
        *power_claims("Figure 2", by_panel),
        *nmi_claims(*spread[PUBLISHED_R2]),
        time_claim(seconds),
    ]
    by_range_studies = runs.GENE_SEEDS * runs.GENE_BY_RANGE_REPLICATES
    return SECTION.format(
        runs=runs,
        claims=markdown_table(["Published claim", "Ours", "Verdict"], claims),
        tests=tests_table(by_scenario),
        studies=runs.POPULATIONS * runs.REPLICATES_EACH,
        scenario_figure=power_figure(by_scenario, "epitag_figure1", "Power in the three scenarios"),
        scenario_table=power_table(by_scenario),
        gene_studies=runs.GENE_SEEDS * runs.GENE_REPLICATES,
        by_range_studies=by_range_studies,
        by_range_error=np.sqrt(0.05 * 0.95 / by_range_studies),
        gene_figure=power_figure(by_panel, "epitag_figure2", "Power on ABCB1 x CYP19A1"),
        gene_table=power_table(by_panel),
        nmi_figure=nmi_figure(spread),
        nmi_table=nmi_table(spread),
        published_snps=PUBLISHED_SNPS,
        published_seconds=PUBLISHED_SECONDS,
        seconds=seconds[PUBLISHED_SNPS],
        time_figure=time_figure(seconds),
    )


def tests_made(rows, strategy):
    return rows.query(f"STRATEGY == '{strategy}' and BETA == 0").TESTS


def count_claims(settings):
    for strategy, name in (("tagger", "Tagger"), ("epitag-paper", "Algorithm 1")):
        published, spread = np.array(PUBLISHED_TESTS[strategy]).T
        ours = np.array([tests_made(rows, strategy).mean() for rows in settings.values()])
        claim = f"Table 1: {name} makes {listed(published, '.1f')} tests"
        yield claim, listed(ours, ".1f"), verdict((abs(ours - published) <= 2 * spread).all())


def tests_table(settings):
    lines = []
    for strategy in STRATEGIES[:-1]:
        if strategy in PUBLISHED_TESTS:
            cells = [f"{mean:g} ({spread:g})" for mean, spread in PUBLISHED_TESTS[strategy]]
            lines.append([f"`{strategy}`", "published", *cells])
        made = [tests_made(rows, strategy) for rows in settings.values()]
        cells = [f"{tests.mean():.4g} ({tests.std():.3g})" for tests in made]
        lines.append([f"`{strategy}`", "ours", *cells])
    return markdown_table(["Strategy", "Source", *settings], lines)


def gain(rows, strategy, other):
    power = rows[rows.BETA > 0].pivot_table("POWER", "SEED", "STRATEGY")
    return Gain.of(power[strategy] - power[other])


def power_claims(figure, settings):
    for claim, better, worse in (
        ("Algorithm 1 has more power than testing every pair", "epitag-paper", "notag"),
        ("the same, with our default in its place", "epitag", "notag"),
        ("Algorithm 1 has more power than Tagger", "epitag-paper", "tagger"),
        ("testing every pair has more power than Tagger", "notag", "tagger"),
    ):
        gains = [gain(rows, better, worse) for rows in settings.values()]
        yield f"{figure}: {claim}", listed(gains), gains_verdict(gains)


def pooled(rows):
    """An estimate for each strategy and beta, over all seeds."""
    for (strategy, beta), own in rows.groupby(["STRATEGY", "BETA"], sort=False):
        found, tests = round((own.POWER * own.REPLICATES).sum()), round(own.TESTS.mean())
        yield Estimate(strategy, beta, None, None, 0, tests, found, own.REPLICATES.sum())


def power_figure(settings, name, description):
    figure = new_figure(10, 3.6)
    for axes, (title, rows) in zip(figure.subplots(1, len(settings)), settings.items()):
        draw_curves(axes, list(pooled(rows)))
        axes.set(title=title.capitalize().replace("snp", "SNP"), ylabel="Power")
    top = max(axes.get_ylim()[1] for axes in figure.axes)
    for axes in figure.axes:
        axes.set_ylim(0, min(1, top))
    return figure_link(figure, name, description)


def power_table(settings):
    lines = []
    for title, rows in settings.items():
        power = rows.pivot_table("POWER", "STRATEGY", "BETA").iloc[:, [0, -3, -2, -1]]
        for strategy in STRATEGIES:
            lines.append(
                [
                    title if strategy == STRATEGIES[0] else "",
                    f"`{strategy}`",
                    f"{tests_made(rows, strategy).mean():,.0f}",
                    *(f"{value:.3f}" for value in power.loc[strategy]),
                    "" if strategy == "notag" else gain(rows, strategy, "notag"),
                ]
            )
    betas = [f"beta {beta:g}" for beta in power.columns]
    return markdown_table(["", "Strategy", "Tests", *betas, "Against `notag`"], lines)


def nmi_claims(span, haplotypes, genotypes):
    claim = "Figure 3: at r2 {}, NMI ranges from {} to {}".format(
        PUBLISHED_R2, *PUBLISHED_NMI_RANGE
    )
    agrees = np.allclose(span, PUBLISHED_NMI_RANGE, rtol=0, atol=NMI_TOLERANCE)
    yield claim, "{:.3f} to {:.3f} on haplotypes".format(*span), verdict(agrees)
    for name, drawn in (("haplotypes", haplotypes), ("genotypes", genotypes)):
        claim = f"Figure 3: its mean is about {PUBLISHED_MEAN_NMI}"
        agrees = abs(drawn.mean() - PUBLISHED_MEAN_NMI) <= NMI_TOLERANCE
        yield claim, f"{drawn.mean():.3f} on {name}", verdict(agrees)


def nmi_table(spread):
    lines = [
        [
            r2,
            "{:.3f} to {:.3f}".format(*span),
            f"{haplotypes.mean():.3f}",
            f"{genotypes.mean():.3f}",
        ]
        for r2, (span, haplotypes, genotypes) in spread.items()
    ]
    header = ["r2", "Feasible on haplotypes", "Mean on haplotypes", "Mean on genotypes"]
    return markdown_table(header, lines)


def nmi_figure(spread):
    figure = new_figure(6.5, 3.6)
    axes, places = figure.add_subplot(), np.arange(len(spread))
    spans, *drawn = zip(*spread.values())
    kinds = zip(("haplotypes", "genotypes"), drawn, (-0.17, 0.17), ("#56B4E9", "#E69F00"))
    for name, values, shift, colour in kinds:
        style = {"boxprops": {"facecolor": colour}, "medianprops": {"color": "black"}}
        boxes = axes.boxplot(
            values, positions=places + shift, widths=0.25, whis=(0, 100), patch_artist=True, **style
        )
        boxes["boxes"][0].set_label(f"On {name}")
    axes.vlines(places - 0.17, *np.array(spans).T, color="0.85", lw=9, zorder=0, label="Feasible")
    axes.axhline(PUBLISHED_MEAN_NMI, color="0.3", lw=0.8, ls="--", label="The paper's threshold")
    axes.set_xticks(places, list(spread))
    axes.set(xlabel="r2 within each region", ylabel="NMI between the two pairs")
    axes.legend(loc="lower right")
    return figure_link(figure, "epitag_figure3", "NMI against r2")


def time_claim(seconds):
    """Fit a power and an exponential to the largest sizes, less the smallest as start-up."""
    snps, spent = np.array(list(seconds.items())).T
    snps, work = snps[-4:], np.log(spent[-4:] - spent[0])
    (power, power_misfit), (_, exponential_misfit) = (
        np.polyfit(x, work, 1, full=True)[:2] for x in (np.log(snps), snps)
    )
    return (
        "Figure 6: time is exponential in the number of SNPs",
        f"as SNPs to the power {power[0]:.1f}",
        verdict(exponential_misfit < power_misfit),
    )


def time_figure(seconds):
    figure = new_figure(6.5, 3.4)
    axes, (colour, marker) = figure.add_subplot(), STYLES["epitag-paper"]
    axes.plot(*zip(*seconds.items()), color=colour, marker=marker, label="epitag --paper")
    axes.plot(PUBLISHED_SNPS, PUBLISHED_SECONDS, "k*", ms=9, label="Published, in R")
    axes.set(xscale="log", yscale="log", xlabel="SNPs in each region", ylabel="Seconds")
    axes.set_xticks(list(seconds), list(seconds))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.legend()
    return figure_link(figure, "epitag_figure6", "Time against the number of SNPs")
