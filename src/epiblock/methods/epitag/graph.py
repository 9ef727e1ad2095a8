"""The NMI graph of a grid of pairs, from the links of its rows and those of its columns."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from epiblock.kernels.components import move_to_graph, new_graph
from epiblock.kernels.cover import Graph
from epiblock.kernels.pair_bounds import UNLINKED, Screen, Singles, extend_reach, pair_entropies
from epiblock.kernels.pair_lists import drop_repeated_edges
from epiblock.kernels.pair_nmi import (
    STATES,
    Calls,
    LinkPanel,
    Links,
    compare_links,
    cross_planes,
    new_link_panel,
)
from epiblock.kernels.panel import WIDTH, load_panel
from epiblock.kernels.planes import MISSING, Counts, Indices
from epiblock.kernels.proxies import Edges
from epiblock.methods.ld import ROUNDING
from epiblock.runtime import resources
from epiblock.runtime.pool import ordered_map

BYTES_PER_EDGE = 42
# The bounds cost about one comparison for each pair and variant. They are used where that is at
# most this share of the comparisons that they might spare.
BOUNDS_SHARE = 0.25
_ROWS_PER_TASK = 1024
_FIRST_EDGES = 1 << 24

_thread = threading.local()


class Grid(NamedTuple):
    rows: Links  # Both ways round, sorted by their first end.
    columns: Links
    nodes: Counts  # The pair in each cell, or -1.
    mirrored: bool  # Whether a pair may be in two cells.

    @property
    def comparisons(self) -> int:
        return len(self.rows.first) * len(self.columns.first) // 2


def scratch_bytes(samples: int) -> int:
    """What each thread holds."""
    return (STATES + 3) * 64 * samples + 16 * WIDTH * _ROWS_PER_TASK


def nmi_graph(calls: Calls, grid: Grid, tau: float, remedy: str) -> Graph:
    """`remedy` is the advice to give if the graph outgrows memory."""
    rows, columns = _pick(grid.rows, grid.rows.first <= grid.rows.second), grid.columns
    if grid.nodes.size * sum(grid.nodes.shape) < BOUNDS_SHARE * grid.comparisons:
        columns, limits = _bounded(calls, grid, tau)
        reach = limits[rows.first, rows.second]
    else:
        # With the same variant at both ends of a row link, each column link is needed one way only.
        upwards = columns.first < columns.second
        columns = _pick(columns, np.argsort(~upwards, kind="stable"))
        reach = np.where(rows.first < rows.second, len(upwards), upwards.sum())

    # Pages that are never written cost nothing.
    edges, found = Edges.empty(min(int(reach.sum()), _FIRST_EDGES)), 0
    for part in _compare(calls, rows, reach, columns, grid.nodes, tau):
        start, found = found, found + len(part.r2)
        job = f"a cluster of {found:,} or more similarities between pairs"
        resources.require_memory(found * BYTES_PER_EDGE, job, remedy, so_far=True)
        if found > len(edges.r2):
            edges = _put(edges.front(start), Edges.empty(2 * found), 0)
        _put(part, edges, start)
    edges, items = edges.front(found), int(grid.nodes.max()) + 1
    graph = new_graph(items, edges)
    move_to_graph(edges, 0, np.ones(items, np.bool_), graph)
    if grid.mirrored:
        drop_repeated_edges(graph, np.full(items, -1, np.int32))
    return graph


def share_of_edges(calls: Calls, rows: Links, columns: Links, tau: float) -> float:
    """The share of comparisons between these links that reach `tau`."""
    nodes = np.arange(len(rows.variants) * len(columns.variants), dtype=np.int32)
    reach = np.full(len(rows.first), len(columns.first))
    parts = _compare(calls, rows, reach, columns, nodes.reshape(len(rows.variants), -1), tau)
    return sum(len(part.r2) for part in parts) / int(reach.sum())


def _pick(links: Links, which: np.ndarray | slice) -> Links:
    return Links(links.variants, links.first[which], links.second[which])


def _put(part: Edges, whole: Edges, start: int) -> Edges:
    place = slice(start, start + len(part.r2))
    whole.earlier[place], whole.later[place], whole.r2[place] = part
    return whole


def _load(calls: Calls, links: Links) -> LinkPanel:
    if not hasattr(_thread, "room") or len(_thread.room.panel.members) != calls.group_words[-1]:
        _thread.room = new_link_panel(calls.group_words)
        _thread.edges = Edges.empty(_ROWS_PER_TASK * WIDTH)
    room: LinkPanel = _thread.room
    codes = []
    for plane, end in ((0, links.first), (3, links.second)):
        panel = room.panel._replace(bits=room.panel.bits[plane:])
        load_panel(calls.planes, calls.margins, links.variants[end], panel)
        codes.append(int(panel.codes[0]))
    cross_planes(calls, links, codes[0], codes[1], room)
    return room


def _compare(
    calls: Calls, rows: Links, reach: Indices, columns: Links, nodes: Counts, tau: float
) -> Iterator[Edges]:
    def tasks() -> Iterator[tuple[int, Indices]]:
        for start in range(0, reach.max(), WIDTH):
            wanted = np.flatnonzero(reach > start)
            for first in range(0, len(wanted), _ROWS_PER_TASK):
                yield start, wanted[first : first + _ROWS_PER_TASK]

    def work(task: tuple[int, Indices]) -> Edges:
        start, wanted = task
        some_rows, some_columns = _pick(rows, wanted), _pick(columns, slice(start, start + WIDTH))
        room, left = _load(calls, some_columns), reach[wanted] - start
        found = compare_links(
            calls, some_rows, left, some_columns, nodes, tau - ROUNDING, room, _thread.edges
        )
        return _thread.edges.front(found).copy()

    return ordered_map(work, tasks())


def _entropies(calls: Calls, rows: Indices, columns: Indices) -> Singles:
    entropies = np.empty((len(rows), len(columns)), np.float32)
    pair_entropies(calls, rows, columns, entropies)
    return entropies


def _bounded(calls: Calls, grid: Grid, tau: float) -> tuple[Links, Indices]:
    """Put the closest column links first, and find how far down each row link must look."""
    rows, columns = grid.rows, grid.columns
    square = all(map(np.array_equal, rows, columns)) and np.array_equal(grid.nodes, grid.nodes.T)
    joint = _entropies(calls, columns.variants, columns.variants)
    low, high = np.minimum(columns.first, columns.second), np.maximum(columns.first, columns.second)
    # What a link lacks of the information that tau asks for. Any order would be correct.
    shortfall = joint[low, high] - (1 - tau / 2) * (joint[low, low] + joint[high, high])
    columns = _pick(columns, np.lexsort((high, low, shortfall)))
    ranks = np.full(joint.shape, UNLINKED, np.int32)
    ranks[columns.first, columns.second] = np.arange(len(low)) + 1
    linked_rows = np.zeros((len(rows.variants),) * 2, np.bool_)
    linked_rows[rows.first, rows.second] = True

    variants = rows.variants if square else np.r_[rows.variants, columns.variants]
    entropies = joint if square else _entropies(calls, rows.variants, columns.variants)
    missing, samples = calls.margins[variants, 0, MISSING], len(calls.n_log_n) - 1
    single_loss, pair_loss = (
        (missing * (1 + np.log(states * samples / np.maximum(missing, 1)))).astype(np.float32)
        for states in (3, STATES)
    )
    screen = Screen(
        np.where(grid.nodes < 0, np.float32(np.nan), entropies),
        entropies.max(axis=1),
        np.maximum(ranks, ranks.T),
        linked_rows,
        len(variants) - len(columns.variants),
        single_loss,
        pair_loss,
        np.float32(tau),
    )
    first, second = np.divmod(np.flatnonzero(grid.nodes >= 0), len(columns.variants))
    pairs = Links(variants, first, second + screen.offset)

    def work(start: int) -> Counts:
        some, reach = (
            _pick(pairs, slice(start, start + WIDTH)),
            np.zeros_like(linked_rows, np.int32),
        )
        given = np.empty((WIDTH, len(variants)), np.float32)
        extend_reach(calls, screen, some, _load(calls, some), given, reach)
        return reach

    reach = np.zeros_like(linked_rows, np.int64)
    for part in ordered_map(work, range(0, len(first), WIDTH)):
        np.maximum(reach, part, out=reach)
    # An edge passes the bounds from both its ends.
    return columns, np.minimum(reach, reach.T)
