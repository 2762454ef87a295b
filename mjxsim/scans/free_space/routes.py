"""Tables that give the shortest way between any two free cells of a grid, through a few waypoints."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_WAYPOINTS = 700  # about; the table between them grows with the square
_NEAREST = 8  # waypoints that each cell knows the way to
_REACH = 4.5  # of a search from a waypoint, in their spacings
_LONGEST_MOVE = 3  # cells; paths made of such moves are at most 1.3% too long
_SEARCHES_AT_ONCE = 64


class Routes(NamedTuple):
    """Lengths are in cells, and the free cells are numbered in the order of `np.argwhere`."""

    waypoints: np.ndarray  # (W, 2)
    between: np.ndarray  # (W, W), around obstacles
    nearest: np.ndarray  # (cells, _NEAREST), waypoints
    detours: np.ndarray  # (cells, _NEAREST), by how much the way to each is longer than a straight line


def plan_routes(free: np.ndarray) -> Routes:
    """Plan the routes in a mask whose cells all hang together."""
    cells = np.argwhere(free)
    graph = _moves(free)
    spacing = math.ceil(math.sqrt(len(cells) / _WAYPOINTS))
    waypoints = _choose_waypoints(cells, graph, spacing)

    found = []
    for start in range(0, len(waypoints), _SEARCHES_AT_ONCE):
        sources = waypoints[start : start + _SEARCHES_AT_ONCE]
        lengths = csgraph.dijkstra(graph, indices=sources, limit=_REACH * spacing)
        source, cell = np.nonzero(np.isfinite(lengths))
        found.append((source + start, cell, lengths[source, cell]))
    source, cell, length = map(np.concatenate, zip(*found, strict=True))

    links = sparse.csr_array((length, (source, cell)), (len(waypoints), len(cells)))[:, waypoints]
    chosen = _nearest_of_each(cell, length, len(cells))
    straight = np.linalg.norm(cells[:, None] - cells[waypoints[source[chosen]]], axis=2)
    return Routes(
        waypoints=cells[waypoints].astype(np.float32),
        between=csgraph.shortest_path(links, "D").astype(np.float32),
        nearest=source[chosen].astype(np.int32),
        detours=(length[chosen] - straight).astype(np.float32),
    )


def _moves(free: np.ndarray) -> sparse.csr_array:
    """Return the lengths of the short straight moves that stay on free cells."""
    cells = np.argwhere(free) + _LONGEST_MOVE
    numbers = np.pad(np.where(free, np.cumsum(free).reshape(free.shape) - 1, -1), _LONGEST_MOVE, constant_values=-1)
    moves = []
    for move in itertools.product(range(-_LONGEST_MOVE, _LONGEST_MOVE + 1), repeat=2):
        if math.gcd(*move) != 1:
            continue
        passed = np.unique(np.round(np.linspace(0, move, 2 * _LONGEST_MOVE)).astype(int), axis=0)
        starts = np.flatnonzero(np.all([numbers[tuple((cells + offset).T)] >= 0 for offset in passed], 0))
        moves.append((np.full(len(starts), math.hypot(*move)), starts, numbers[tuple((cells[starts] + move).T)]))
    lengths, starts, ends = map(np.concatenate, zip(*moves, strict=True))
    return sparse.csr_array((lengths, (starts, ends)), (len(cells), len(cells)))


def _choose_waypoints(cells: np.ndarray, graph: sparse.csr_array, spacing: int) -> np.ndarray:
    """Choose the middle cell of each piece of each square of a lattice, so that no narrow passage is without one."""
    _, square = np.unique(cells // spacing, axis=0, return_inverse=True)
    starts, ends = graph.nonzero()
    within = square[starts] == square[ends]
    inner = sparse.coo_array((np.ones(within.sum(), bool), (starts[within], ends[within])), graph.shape)
    _, piece = csgraph.connected_components(inner, directed=False)
    middles = np.column_stack([np.bincount(piece, axis) for axis in cells.T]) / np.bincount(piece)[:, None]
    by_distance = np.argsort(np.linalg.norm(cells - middles[piece], axis=1), kind="stable")
    _, firsts = np.unique(piece[by_distance], return_index=True)
    return by_distance[firsts]


def _nearest_of_each(cell: np.ndarray, length: np.ndarray, cells: int) -> np.ndarray:
    """Find (cells, _NEAREST) indices of each cell's shortest entries. One that has too few repeats its last."""
    order = np.lexsort((length, cell))
    counts = np.bincount(cell, minlength=cells)
    firsts = np.cumsum(counts) - counts
    return order[firsts[:, None] + np.minimum(np.arange(_NEAREST), counts[:, None] - 1)]
