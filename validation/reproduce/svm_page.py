"""The LD-SVM paper's section of the page."""

import numpy as np
import pandas as pd
import svm_runs as runs
from common import Gain, figure_link, gains_verdict, listed, markdown_table, verdict

from epiblock.methods.brsvm.measures import roc_curve
from epiblock.plots.figure import new_figure

# Table 2: test accuracy, the share of significant SNPs, and the number of weights.
PUBLISHED = pd.DataFrame(
    {
        "BRLog": (0.8110, 0.714, 42),
        "UBRLog": (0.8400, 0.970, 67),
        "L1Log": (0.8225, 1.000, 24),
        "BRSVM": (0.8710, 1.000, 40),
        "UBRSVM": (0.8155, 0.800, 85),
        "L1SVM": (0.8575, 0.892, 28),
    },
    ["TEST_ACCURACY", "SIGNIFICANT_SHARE", "NONZERO"],
).T
MODELS = list(PUBLISHED.index)
COLOURS = {"BR": "#0072B2", "UBR": "#009E73", "L1": "#D55E00"}
BONFERRONI = 0.05 / runs.SNPS

SECTION = """## LD-regularised SVMs

Sudarshan and Subramanian penalise LD blocks in a classifier. `BR` selects blocks and SNPs within
them, `UBR` whole blocks, and `L1` single SNPs; each has a logistic (`Log`) and a hinge (`SVM`)
loss.

{claims}

For each recombination rate there is one genome of {runs.SAMPLES:,} samples and {runs.SNPS:,} SNPs
from `simulate coalescent`, cut by the paper's algorithm (`blocks --method reverse-delete`) into
{blocks} blocks at {rates}. They get {replicates} phenotypes from `simulate phenotype
--model blocks`, with a tenth of the labels flipped, so accuracy cannot pass 0.9 but by chance. The
paper does not say how many SNPs are causal. Ours are up to 6 in each of 5 blocks ({fewest_causal}
to {most_causal} in all), and the models are given those same blocks, which favours the block
penalties.

The paper reports one run, tuned on its test set. We choose λ by {runs.FOLDS}-fold cross-validation
among fits of at most {runs.MOST_WEIGHTS:,} weights, and score the 2,000 test samples once.
That limit saves time, and may end a path before its best fit. Our
block penalty is the unsquared norm, which selects blocks as the paper's text asks. Table 2 also has
the squared norm that its equations print.

### Table 2: recombination {runs.TABLE_RATE}

Means ± standard errors, and for the weights the median and range. A SNP is significant if its own
t-test passes Bonferroni's 0.05.

{table}

### Figure 1: ROC curves

Mean curves over the replicates, with the mean AUC. The outer rates have few replicates, so only a
large difference can show there.

{roc_figure}

{rate_table}

### Figures 2 and 3: the selected SNPs

The first replicate at recombination {runs.TABLE_RATE}. Each point is a SNP with a weight. The
axis is logarithmic above 10, and ends at 300.

{manhattan_figure}
"""


def section(fits):
    """`fits` has the results at each recombination rate."""
    rows = {rate: one.rows for rate, one in fits.items()}
    causal = pd.concat(rows.values()).CAUSAL
    return SECTION.format(
        runs=runs,
        claims=markdown_table(["Published claim", "Ours", "Verdict"], claims(rows)),
        blocks=listed([own.BLOCKS.iloc[0] for own in rows.values()]),
        rates=listed(rows),
        replicates=listed(runs.REPLICATES.values()),
        fewest_causal=causal.min(),
        most_causal=causal.max(),
        table=table(rows[runs.TABLE_RATE]),
        roc_figure=roc_figure(fits),
        rate_table=rate_table(rows),
        manhattan_figure=manhattan_figure(fits[runs.TABLE_RATE].weights),
    )


def by_model(rows, column):
    """A row for each replicate."""
    return rows.pivot(index="SEED", columns="MODEL", values=column)


def lead_claim(claim, values, others):
    """That BRSVM has the higher values."""
    gains = [Gain.of(values.BRSVM - values[model]) for model in others]
    return f"{claim} {listed(others)}", listed(gains), gains_verdict(gains)


def rising_claim(claim, counts):
    """That each column of counts is above the one before it."""
    steps = np.log1p(counts).diff(axis=1).iloc[:, 1:]
    gains = [Gain.of(step) for _, step in steps.items()]
    return claim, f"medians {listed(counts.median(), '.0f')}", gains_verdict(gains)


def claims(rows):
    accuracy, share, weights = (by_model(rows[runs.TABLE_RATE], name) for name in PUBLISHED)
    yield lead_claim("Table 2: BRSVM is more accurate than", accuracy, ["L1SVM"])
    yield lead_claim(
        "Table 2: BRSVM is more accurate than", accuracy, ["BRLog", "UBRLog", "UBRSVM"]
    )
    for loss in ("Log", "SVM"):
        counts = weights[[f"L1{loss}", f"BR{loss}", f"UBR{loss}"]]
        yield rising_claim(f"Table 2: the weights grow in number over {listed(counts)}", counts)
    for column, name, ours, style in (
        ("NONZERO", "weights", weights[MODELS].median(), ".0f"),
        ("SIGNIFICANT_SHARE", "of their SNPs significant", share[MODELS].mean(), ".0%"),
    ):
        low, high = PUBLISHED[column].min(), PUBLISHED[column].max()
        claim = f"Table 2: the models have {low:{style}} to {high:{style}} {name}"
        found = f"{ours.min():{style}} to {ours.max():{style}}"
        yield claim, found, verdict(ours.between(low, high).all())
    yield lead_claim("Table 2: BRSVM has a higher share of significant SNPs than", share, ["L1SVM"])
    strongest, weakest = (by_model(rows[rate], "TEST_AUC") for rate in runs.RATES[::2])
    yield lead_claim(
        "Figure 1: in the strongest LD, BRSVM has a higher AUC than", strongest, ["L1SVM"]
    )
    yield lead_claim(
        "Figure 1: there, BRSVM has a higher AUC than", strongest, ["BRLog", "UBRLog", "UBRSVM"]
    )
    best = weakest.drop(columns="BRSVM").mean().idxmax()
    lead = Gain.of(weakest.BRSVM - weakest[best])
    claim = "Figure 1: in the weakest LD, BRSVM keeps up with the rest"
    yield claim, f"{lead} against the best, {best}", verdict(lead.sign >= 0)
    misses = (weights * (1 - share))[["BRSVM", "L1SVM"]]
    yield rising_claim("Figures 2, 3: BRSVM selects fewer non-significant SNPs than L1SVM", misses)


def with_error(values, digits=3):
    return f"{values.mean():.{digits}f} ± {values.sem():.{digits}f}"


def table(rows):
    accuracy, share, weights = (by_model(rows, name) for name in PUBLISHED)
    lines = []
    for model in [*MODELS, runs.SQUARED]:
        published = PUBLISHED.loc[model if model in MODELS else "BRSVM"]
        counts = weights[model]
        lines.append(
            [
                model,
                f"{published.TEST_ACCURACY:.4f}",
                with_error(accuracy[model]),
                f"{published.SIGNIFICANT_SHARE:.3f}",
                with_error(share[model], 2),
                f"{published.NONZERO:.0f}",
                f"{counts.median():.0f} ({counts.min():.0f}-{counts.max():.0f})",
            ]
        )
    measures = "Accuracy", "Significant", "Weights"
    header = [cell for measure in measures for cell in (f"{measure}, published", "ours")]
    return markdown_table(["Model", *header], lines)


def rate_table(rows):
    lines = []
    for rate, own in rows.items():
        accuracy = by_model(own, "TEST_ACCURACY")[MODELS]
        wins = (accuracy.max(axis=1) == accuracy.BRSVM).sum()
        means = [f"{mean:.3f}" for mean in accuracy.mean()]
        lead = Gain.of(accuracy.BRSVM - accuracy.L1SVM)
        lines.append([rate, *means, lead, f"{wins} of {len(accuracy)}"])
    return markdown_table(["Accuracy at", *MODELS, "BRSVM less L1SVM", "BRSVM best"], lines)


def roc_figure(fits):
    figure, grid = new_figure(10, 3.6), np.linspace(0, 1, 401)
    for axes, (rate, one) in zip(figure.subplots(1, len(fits)), fits.items()):
        for model, auc in by_model(one.rows, "TEST_AUC")[MODELS].mean().items():
            curves = [
                np.interp(grid, *roc_curve(own.PHENO.to_numpy() - 1, own.SCORE.to_numpy()))
                for _, own in one.scores.query(f"MODEL == '{model}'").groupby("SEED")
            ]
            style = {"color": COLOURS[model[:-3]], "ls": "-" if "SVM" in model else "--", "lw": 1}
            axes.plot(grid, np.mean(curves, axis=0), label=f"{model} {auc:.3f}", **style)
        axes.set(title=f"Recombination {rate}", xlabel="False positive rate")
        axes.legend(loc="lower right")
    figure.axes[0].set_ylabel("True positive rate")
    return figure_link(figure, "svm_figure1", "ROC curves at three recombination rates")


def manhattan_figure(weights):
    figure, truth = new_figure(10, 5.4), weights["truth"]
    for axes, model in zip(figure.subplots(2, sharex=True, sharey=True), runs.MANHATTAN):
        chosen = weights[model]
        heights = -np.log10(np.maximum(chosen.P.astype(float), 1e-300))
        significant = heights > -np.log10(BONFERRONI)
        for own, style, label in (
            (significant, "C0o", "significant"),
            (~significant, "C3D", "not significant"),
        ):
            axes.plot(chosen.BP[own] / 1e6, heights[own], style, ms=3, label=f"{own.sum()} {label}")
        causal = chosen.SNP.isin(truth.SNP)
        label = f"{causal.sum()} of the {len(truth)} causal SNPs"
        axes.plot(chosen.BP[causal] / 1e6, heights[causal], "ko", mfc="none", ms=7, label=label)
        axes.axhline(-np.log10(BONFERRONI), color="0.3", lw=0.8, ls="--")
        axes.set_yscale("symlog", linthresh=10, linscale=0.6)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(ylabel="-log10 P")
        axes.set_title(model, loc="left")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
    axes.set_xlabel("Position, Mb")
    return figure_link(figure, "svm_figures2_3", "The SNPs that BRSVM and L1SVM select")
