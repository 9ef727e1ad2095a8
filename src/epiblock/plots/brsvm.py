"""The ROC curves, the cross-validation path and the Manhattan plot of `brsvm`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from epiblock.methods.brsvm.measures import auc, roc_curve
from epiblock.methods.brsvm.results import Result, covariate_scores
from epiblock.plots.figure import new_figure, save_figure

MOST_CHROMOSOME_LABELS = 30
LABEL_WIDTH = 0.018  # As a share of the axis.


def plot_results(results: list[Result], path: Path) -> None:
    # Of the six models, the paper maps the two that it cares about.
    mapped = [r for r in results if r.name in ("BRSVM", "L1SVM")] or results[:1]
    figure = new_figure(10, 4 + 2.6 * len(mapped))
    grid = figure.add_gridspec(1 + len(mapped), 2, height_ratios=[4] + [2.6] * len(mapped))
    training = results[0].training
    (_draw_roc if training.is_status else _draw_scatter)(figure.add_subplot(grid[0, 0]), results)
    _draw_paths(figure.add_subplot(grid[0, 1]), results)
    heights = -training.marginal_log_p(np.arange(len(training.variants))) / np.log(10)
    for row, result in enumerate(mapped, 1):
        _draw_manhattan(figure.add_subplot(grid[row, :]), result, heights)
    save_figure(figure, path)


def _judged_samples(result: Result) -> tuple[np.ndarray, str]:
    is_test = result.training.is_test
    if len(np.unique(result.training.study.y[is_test])) > 1:
        return is_test, "Test samples"
    return ~is_test, "Training samples (too few were held out)"


def _draw_roc(axes: Axes, results: list[Result]) -> None:
    training = results[0].training
    shown, title = _judged_samples(results[0])
    y = training.study.y[shown]
    curves = {result.name: result.scores[shown] for result in results}
    if training.study.covariates.names:
        curves["Covariates alone"] = covariate_scores(training)[shown]
    for name, scores in curves.items():
        axes.plot(*roc_curve(y, scores), lw=1.2, label=f"{name}, AUC {auc(y, scores)[0]:.3f}")
    axes.plot([0, 1], [0, 1], color="0.7", lw=0.8, ls=":")
    axes.set(title=title, xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right")


def _draw_scatter(axes: Axes, results: list[Result]) -> None:
    shown, title = _judged_samples(results[0])
    for result in results:
        y = result.training.study.y[shown]
        axes.plot(result.scores[shown], y, ".", ms=3, label=result.name, rasterized=True)
    axes.set(title=title, xlabel="Score", ylabel="Trait")
    axes.legend(loc="lower right")


def _draw_paths(axes: Axes, results: list[Result]) -> None:
    for result in results:
        path, chosen = result.fit.path, result.fit.chosen
        if not chosen:
            axes.set_axis_off()
            axes.text(0.5, 0.5, "No cross-validation with --lambda", ha="center")
            return
        strengths = [point.solution.strength for point in path]
        merits, errors = np.array([(point.merit, point.standard_error) for point in path]).T
        label = f"{result.name}, {len(result.rows):,} non-zero"
        colour = axes.plot(strengths, merits, lw=1.2, label=label)[0].get_color()
        axes.plot(chosen.solution.strength, chosen.merit, "o", color=colour)
        if len(results) == 1:
            axes.fill_between(strengths, merits - errors, merits + errors, color=colour, alpha=0.2)
    merit = "AUC" if results[0].training.is_status else "R²"
    axes.set(title="Cross-validation, with the chosen λ", xlabel="λ", ylabel=merit, xscale="log")
    # The default labels of a log axis are TeX markup.
    axes.xaxis.set_major_formatter("{x:g}")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 10 * low else range(1, 10)))
    axes.xaxis.set_minor_formatter("")
    axes.invert_xaxis()
    axes.legend()


def _draw_manhattan(axes: Axes, result: Result, heights: np.ndarray) -> None:
    training = result.training
    table, places = training.study.variants, np.argsort(np.argsort(training.variants))
    contigs = table.contig[training.variants]
    present, ranks, sizes = np.unique(contigs, return_inverse=True, return_counts=True)
    for parity, colour in enumerate(("0.78", "0.62")):
        own = ranks % 2 == parity
        axes.plot(places[own], heights[own], ".", ms=2, color=colour, rasterized=True)
    significant = result.log_p < training.significant_log_p
    for rows, style, label in (
        (result.rows[~significant], "C3D", "selected, not significant"),
        (result.rows[significant], "C0o", "selected, significant"),
    ):
        axes.plot(places[rows], heights[rows], style, ms=2.5, label=f"{len(rows):,} {label}")
    threshold = -training.significant_log_p / np.log(10)
    axes.axhline(threshold, color="0.3", lw=0.8, ls="--", label="Bonferroni 0.05")
    axes.set(xlabel="Variants, in order of position", ylabel="-log10 marginal P")
    if 1 < len(present) <= MOST_CHROMOSOME_LABELS:
        middles, labels, last = np.cumsum(sizes) - sizes / 2, [], -np.inf
        for middle, contig in zip(middles, present):
            has_room = middle - last > LABEL_WIDTH * len(places)
            labels.append(table.contigs[contig] if has_room else "")
            last = middle if has_room else last
        axes.set_xticks(middles, labels)
        axes.set_xlabel("Chromosome")
        axes.tick_params(axis="x", labelsize=7)
    axes.set_title(result.name, loc="left")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
