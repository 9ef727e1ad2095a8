"""The LD triangle with the blocks on it. A long stretch wraps into strips, like lines of text."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm

from epiblock.kernels.ld import Floats
from epiblock.kernels.planes import Indices
from epiblock.kernels.text import Bytes
from epiblock.methods import ld
from epiblock.plots.figure import new_figure, save_figure
from epiblock.runtime import log, resources
from epiblock.study.study import Study

WIDTH_INCHES = 11
CELLS_PER_STRIP = 700
MOST_STRIPS = 6
MOST_CHROMOSOME_LINES = 100
PIXELS_ACROSS = 1400
# Measured: matplotlib with its canvas, and its copies of the strip that it is drawing.
FIGURE_BYTES, BYTES_PER_PIXEL = 20 * resources.MEGABYTE, 64


def require_plot_memory(study: Study, window_kb: float) -> None:
    """Call this before the work starts."""
    strips, step, _, tallest = _layout(len(study.selected))
    scan = ld.window_bytes(_windows(study, window_kb)[1], len(study.samples), step * tallest)
    image = BYTES_PER_PIXEL * PIXELS_ACROSS * _pixels_down(strips)
    resources.require_memory(FIGURE_BYTES + image + scan, "the plot", "leave out --plot")


def _layout(total: int) -> tuple[int, int, int, int]:
    """The strips, the variants in a cell, and the cells along a strip and at most down it."""
    strips = min(-(-total // CELLS_PER_STRIP), MOST_STRIPS)
    step = -(-total // (strips * CELLS_PER_STRIP))
    cells = -(-total // (strips * step))
    return strips, step, cells, cells if strips == 1 else cells // 4


def _pixels_down(strips: int) -> int:
    return PIXELS_ACROSS // (2 if strips == 1 else 7)


def _windows(study: Study, window_kb: float) -> tuple[Indices, ld.Stops]:
    chromosomes = ld.chromosome_bounds(study.variants.contig[study.selected])
    return chromosomes, ld.window_stops(chromosomes, study.variants.bp[study.selected], window_kb)


def plot_blocks(study: Study, bounds: Indices, window_kb: float, path: Path) -> None:
    total = len(study.selected)
    strips, step, cells, tallest = _layout(total)
    chromosomes, stops = _windows(study, window_kb)
    # Sparse variants have short windows, and then a strip stretches only those to its full height.
    reach = max((stops - np.arange(total)).max(), np.diff(bounds).max())
    height = tallest if strips == 1 else min(tallest, int(reach) // step + 2)
    grid = ld.mean_r2_grid(ld.reader(study, study.selected), stops, step, height)

    colours = ScalarMappable(PowerNorm(0.7, 0, 1), "Reds")
    figure = new_figure(WIDTH_INCHES, 0.4 + (5.3 if strips == 1 else 1.7 * strips))
    panels = figure.subplots(strips, squeeze=False)[:, 0]
    for strip, axes in enumerate(panels):
        left, right = strip * cells * step, (strip + 1) * cells * step
        pixels = _paint(grid, strip * cells, cells, _pixels_down(strips), colours)
        extent = left, right, height * step / 2, 0
        axes.imshow(pixels, aspect="auto", interpolation="none", extent=extent)
        _outline(axes, bounds, left, right, color="#08306b", linewidth=1.1 if strips == 1 else 0.5)
        if 2 < len(chromosomes) <= MOST_CHROMOSOME_LINES:
            axes.vlines(chromosomes[1:-1], 0, height * step, "0.6", ":", linewidth=0.6)
        axes.set(xlim=(left, right), ylim=(height * step / 2, 0), yticks=[])
        _label(axes, study, left, min(right, total))
    averaged = f"mean r² over {step:,} by {step:,} variants" if step > 1 else "r²"
    figure.colorbar(colours, ax=panels, label=averaged, shrink=0.5, aspect=30, pad=0.01)
    figure.suptitle(f"{log.count(len(bounds) - 1, 'block')} of {log.count(total, 'variant')}")
    save_figure(figure, path)
    if total < 2 * step * (len(bounds) - 1) and step > 1:
        log.info("Most blocks are too small to see in the plot. Zoom with --chr and --from-bp.")


def _paint(grid: Floats, first: int, cells: int, rows: int, colours: ScalarMappable) -> Bytes:
    """A pair of variants is a diamond below their midpoint, as deep as half their distance."""
    height, pixels = grid.shape[1], np.empty((rows, PIXELS_ACROSS, 4), np.uint8)
    across = first + (np.arange(PIXELS_ACROSS) + 0.5) * cells / PIXELS_ACROSS
    for row in range(rows):
        depth = (row + 0.5) * height / 2 / rows
        earlier, later = np.floor([across - depth, across + depth]).astype(np.int64)
        shown = (earlier >= 0) & (later < len(grid)) & (later - earlier < height)
        r2 = np.full(PIXELS_ACROSS, np.nan)
        r2[shown] = grid[earlier[shown], (later - earlier)[shown]]
        pixels[row] = colours.to_rgba(r2, bytes=True)
    return pixels


def _outline(
    axes: Axes, bounds: Indices, left: int, right: int, color: str, linewidth: float
) -> None:
    corners = bounds[max(0, np.searchsorted(bounds, left) - 1) : np.searchsorted(bounds, right) + 1]
    x, y = np.zeros((2, 2 * len(corners) - 1))
    x[::2], x[1::2], y[1::2] = corners, (corners[:-1] + corners[1:]) / 2, np.diff(corners) / 2
    axes.plot(x, y, color=color, linewidth=linewidth)


def _label(axes: Axes, study: Study, left: int, right: int) -> None:
    """Variants are evenly spaced, so ticks give the positions of some, or IDs without one."""
    places = np.unique(np.linspace(left, right, 17)[1::2].astype(np.int64))
    variants, shown = study.variants, study.selected[places]
    labels = [
        f"{variants.contigs[variants.contig[k]][:12]}:{variants.bp[k]:,}"
        if variants.bp[k]
        else variants.ids[k][:20]
        for k in shown
    ]
    axes.set_xticks(places + 0.5, labels, fontsize=7)
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
