"""The figure of `epistasis --plot`: a QQ plot, and where the hits lie."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from epiblock.kernels.normal_equations import Floats
from epiblock.methods.epistasis.overview import BINS_PER_DECADE, Overview
from epiblock.output.lines import Lines
from epiblock.plots.figure import new_figure, save_figure
from epiblock.runtime import log

MOST_LABELS = 30


def plot_hits(overview: Overview, tests: int, max_p: float, path: Path) -> None:
    figure = new_figure(10.5, 4.8)
    quantiles, places = figure.subplots(1, 2, width_ratios=[1, 1.2])
    _draw_quantiles(quantiles, overview, max(tests, 1), max_p)
    if overview.top:
        _draw_map(places, overview.top, int(overview.histogram.sum()))
    else:
        places.set(title="No pair was reported", xticks=[], yticks=[])
    save_figure(figure, path)


def _draw_quantiles(axes: Axes, overview: Overview, tests: int, max_p: float) -> None:
    # The best rows are drawn one by one, and the rest by the bins that they end.
    best = -overview.top.log_p() / math.log(10) if overview.top else np.empty(0)
    bins = np.flatnonzero(overview.histogram)[::-1]
    ranks = np.cumsum(overview.histogram[bins])
    rest = ranks > len(best)
    observed = np.append(best, bins[rest] / BINS_PER_DECADE)
    expected = -np.log10((np.append(np.arange(len(best)) + 1, ranks[rest]) - 0.5) / tests)
    end = math.log10(2 * tests)
    axes.plot([0, end], [0, end], color="0.5", linewidth=1)
    axes.plot(expected, observed, ".", markersize=4, rasterized=True)
    bonferroni = math.log10(tests / 0.05)
    axes.axhline(bonferroni, color="C3", linestyle=":", label="Bonferroni, 5%")
    if max_p < 1:
        label = f"Not shown: P above {max_p:.3g}"
        axes.axhspan(0, -math.log10(max_p), color="0.92", label=label, zorder=0)
    axes.legend(loc="upper left")
    # The legend needs room above the line and the shading.
    top = max(axes.get_ylim()[1], 1.2 * bonferroni, -1.2 * math.log10(max_p))
    axes.set(xlabel="Expected -log10 P", ylabel="Observed -log10 P", xlim=0, ylim=(0, top))
    axes.set_title(f"{log.count(tests, 'test')}")


def _draw_map(axes: Axes, top: Lines, reported: int) -> None:
    height = -top.log_p() / math.log(10)
    x, y = (_lay_out(axis, top, side) for axis, side in ((axes.xaxis, "1"), (axes.yaxis, "2")))
    size = 4 + 50 * ((height - height.min()) / max(np.ptp(height), 1e-9)) ** 2
    # Reversed, so that the best are on top.
    points = axes.scatter(
        x[::-1], y[::-1], size[::-1], height[::-1], cmap="viridis_r", linewidths=0
    )
    axes.figure.colorbar(points, ax=axes, label="-log10 P")
    shown = f"The best {len(top):,} of " if len(top) < reported else ""
    axes.set_title(f"{shown}{log.count(reported, 'reported pair')}")
    axes.tick_params(axis="x", labelrotation=90)


def _lay_out(axis: Axis, top: Lines, side: str) -> Floats:
    """Label an axis for one side of the pairs, and return their places along it."""
    if f"BP{side}" not in top.names or not top.floats(f"BP{side}").any():
        name = f"RANGE{side}" if f"RANGE{side}" in top.names else f"SNP{side}"
        names, places = np.unique(top.text(name).tolist(), return_inverse=True)
        _label(axis, np.arange(len(names), dtype=np.float64), names.tolist())
        axis.set_label_text(name)
        return places.astype(np.float64)
    chromosomes = np.array(top.text(f"CHR{side}").tolist())
    positions = top.floats(f"BP{side}") / 1e6
    order = sorted(set(chromosomes), key=lambda name: (not name.isdecimal(), name.zfill(9)))
    if len(order) == 1:
        axis.set_label_text(f"SNP{side}: chromosome {order[0]}, Mb")
        axis.get_major_formatter().set_useOffset(False)  # type: ignore[attr-defined]
        return positions
    # Equal widths, since a panel of genes covers its chromosomes very unevenly.
    for number, name in enumerate(order):
        own = chromosomes == name
        span = np.ptp(positions[own])
        positions[own] = (
            number + ((positions[own] - positions[own].min()) / span - 0.5) * 0.85
            if span
            else number
        )
    _label(axis, np.arange(len(order), dtype=np.float64), order)
    axis.set_label_text(f"SNP{side}: chromosome")
    return positions


def _label(axis: Axis, places: Floats, names: list[str]) -> None:
    step = -(-len(names) // MOST_LABELS)
    axis.set_ticks(places[::step], names[::step], fontsize=7)
