"""Power curves, or the sample sizes that reach a target."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from epiblock.methods.power.estimates import Estimate
from epiblock.plots.figure import new_figure, save_figure

# Okabe and Ito's colours, and markers that tell coinciding curves apart.
STYLES = {
    "notag": ("#000000", "o"),
    "tagger": ("#E69F00", "s"),
    "epitag": ("#0072B2", "^"),
    "epitag-paper": ("#56B4E9", "v"),
    "by-range": ("#009E73", "D"),
    "panel": ("#CC79A7", "P"),
}


def draw_curves(axes: Axes, estimates: Sequence[Estimate], sizes: bool = False) -> None:
    """A line for each strategy: its power with the interval, or with `sizes` its cases."""
    names = list(dict.fromkeys(estimate.strategy for estimate in estimates))
    by_beta = len(estimates) > len(names)
    for name in names:
        own = sorted((one for one in estimates if one.strategy == name), key=lambda one: one.beta)
        colour, marker = STYLES[name]
        x = [one.beta if by_beta else names.index(name) for one in own]
        power, low, high = np.array([one.power for one in own]).T
        y = [one.cases or math.nan for one in own] if sizes else power
        label = f"{name} ({own[0].tests:,} test{'s' * (own[0].tests != 1)})"
        axes.plot(x, y, color=colour, marker=marker, markersize=4, linewidth=1.2, label=label)
        if by_beta and not sizes:
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        elif not sizes:
            axes.vlines(x, low, high, color=colour)
    if by_beta:
        axes.set_xlabel("beta (log odds ratio)")
    else:
        axes.set_xticks(range(len(names)), names)
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.legend(fontsize=8)


def plot_power(estimates: Sequence[Estimate], target: float | None, path: Path) -> None:
    figure = new_figure(6, 4)
    axes, first = figure.add_subplot(), estimates[0]
    draw_curves(axes, estimates, sizes=target is not None)
    if target is None:
        axes.set(ylabel="Power, with its 95% interval", ylim=(0, 1.02))
        axes.set_title(f"{first.cases:,} cases and {first.controls:,} controls")
    else:
        axes.set(ylabel="Cases", title=f"Sample size for a power of {target:g}")
    save_figure(figure, path)
