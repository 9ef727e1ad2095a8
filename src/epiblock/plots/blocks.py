"""The LD triangle with the blocks on it. A long stretch wraps into strips, like lines of text."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import PowerNorm

from epiblock.kernels.ld import Floats
from epiblock.kernels.planes import Indices
from epiblock.methods import ld
from epiblock.plots.figure import new_figure, save_figure
from epiblock.runtime import log
from epiblock.study.study import Study

WIDTH_INCHES = 11
CELLS_PER_STRIP = 700
MOST_STRIPS = 6
MOST_CHROMOSOME_LINES = 100


def plot_blocks(study: Study, bounds: Indices, window_kb: float, path: Path) -> None:
    variants, total = study.variants, len(study.selected)
    strips = min(-(-total // CELLS_PER_STRIP), MOST_STRIPS)
    step = -(-total // (strips * CELLS_PER_STRIP))
    cells = -(-total // (strips * step))
    chromosomes = ld.chromosome_bounds(variants.contig[study.selected])
    stops = ld.window_stops(chromosomes, variants.bp[study.selected], window_kb)
    # Sparse variants have short windows, and then a strip stretches only those to its full height.
    reach = max((stops - np.arange(total)).max(), np.diff(bounds).max())
    height = cells if strips == 1 else min(cells // 4, int(reach) // step + 2)
    ld.require_window_memory(stops, len(study.samples), step * height)
    grid = ld.mean_r2_grid(ld.reader(study, study.selected), stops, step, height)

    figure = new_figure(WIDTH_INCHES, 0.4 + (5.3 if strips == 1 else 1.7 * strips))
    panels = figure.subplots(strips, squeeze=False)[:, 0]
    for strip, axes in enumerate(panels):
        left, right = strip * cells * step, (strip + 1) * cells * step
        mesh = _draw_r2(axes, grid, max(0, strip * cells - height), (strip + 1) * cells, step)
        _outline(axes, bounds, left, right, color="#08306b", linewidth=1.1 if strips == 1 else 0.5)
        if 2 < len(chromosomes) <= MOST_CHROMOSOME_LINES:
            axes.vlines(chromosomes[1:-1], 0, height * step, "0.6", ":", linewidth=0.6)
        axes.set(xlim=(left, right), ylim=(height * step / 2, 0), yticks=[])
        _label(axes, study, left, min(right, total))
    averaged = f"mean r² over {step:,} by {step:,} variants" if step > 1 else "r²"
    figure.colorbar(mesh, ax=panels, label=averaged, shrink=0.5, aspect=30, pad=0.01)
    figure.suptitle(f"{log.count(len(bounds) - 1, 'block')} of {log.count(total, 'variant')}")
    save_figure(figure, path)
    if total < 2 * step * (len(bounds) - 1) and step > 1:
        log.info("Most blocks are too small to see in the plot. Zoom with --chr and --from-bp.")


def _draw_r2(axes: Axes, grid: Floats, first: int, stop: int, step: int) -> QuadMesh:
    """A pair of variants is a diamond below their midpoint, as deep as half their distance."""
    own = grid[first:stop]
    rows, height = own.shape
    square = np.full((rows, rows + height), np.nan)
    square[np.arange(rows)[:, None], np.arange(rows)[:, None] + np.arange(height)] = own
    earlier, later = (np.mgrid[: rows + 1, : rows + height + 1] + first) * step
    return axes.pcolormesh(
        (earlier + later) / 2,
        (later - earlier) / 2,
        square,
        cmap="Reds",
        norm=PowerNorm(0.7, 0, 1),
        rasterized=True,
    )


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
