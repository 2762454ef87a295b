"""Coarser levels of a mesh, each with a known error: quadric edge collapses, many at a time.

Choosing a level by screen size needs that error, and robots' meshes are cut open along their colours. The
simplifiers with portable wheels report no error, and either wear open borders away or stall on them.
"""

import numpy as np

from render.maths.rotations import dot, normalize
from render.scene.shapes import Level, face_normals

_SMALLEST = 32  # triangles; one meshlet
_ERRORS = 2.0 ** np.arange(-13, -3)  # in units of the mesh's size
_BORDER_WEIGHT = 2.0
_PAIRS = np.triu_indices(4)


def simplify(fine: Level) -> list[Level]:
    """Levels coarser than `fine`, with errors that at least double from one to the next."""
    size = float(np.ptp(fine.corners.reshape(-1, 3), axis=0).max())
    if len(fine.corners) <= 2 * _SMALLEST or size == 0:
        return []
    vertices, all_faces = _weld(fine.corners)
    points = (vertices - vertices.mean(0, dtype=np.float64)[None]) / size
    faces = all_faces[_proper(all_faces)]
    quadrics, normals = _quadrics(points, faces), _VertexNormals(all_faces, fine.normals)
    rng, levels, kept = np.random.default_rng(0), [], len(faces)
    for error in _ERRORS:
        while len(faces) > _SMALLEST:
            before, faces = len(faces), _collapse(points, quadrics, faces, error, rng)
            if len(faces) > 0.93 * before:
                break
        if 0 < len(faces) <= 0.7 * kept:
            levels.append(Level(vertices[faces], normals.nearest(faces, face_normals(points[faces])), error * size))
            kept = len(faces)
    return levels


def _weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = corners.reshape(-1, 3).astype(np.float32)
    order = np.lexsort(flat.T)
    first = np.r_[True, (flat[order[1:]] != flat[order[:-1]]).any(1)]
    faces = np.empty(len(flat), np.intp)
    faces[order] = np.cumsum(first) - 1
    return flat[order[first]], faces.reshape(-1, 3)


def _proper(faces: np.ndarray) -> np.ndarray:
    return (faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2]) & (faces[:, 2] != faces[:, 0])


def _products(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, _PAIRS[0]] * vectors[:, _PAIRS[1]]


def _areas(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Normals as long as twice each triangle's area."""
    a, b, c = (points.take(faces[:, i], 0) for i in range(3))
    return np.cross(b - a, c - a)


def _quadrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(V, 11): each vertex's weighted squared distance to its planes, as ten coefficients, then the total weight."""
    total = np.zeros((len(points), 11))

    def add(vertices: np.ndarray, normal: np.ndarray, weight: np.ndarray) -> None:
        plane = np.concatenate([normal, -dot(normal, points[vertices[:, 0]])[:, None]], 1)
        terms = [*(_products(plane).T * np.where(_PAIRS[0] == _PAIRS[1], 1, 2)[:, None] * weight), weight]
        for i, term in enumerate(terms):
            total[:, i] += np.bincount(vertices.ravel(), np.repeat(term, vertices.shape[1]), len(points))

    area = _areas(points, faces)
    add(faces, normalize(area), dot(area, area) ** 0.25)
    # A plane standing on each open edge holds the border in place.
    edges = np.stack([faces, np.roll(faces, -1, 1)], -1).reshape(-1, 2)
    _, index, uses = np.unique(edges.min(1) * len(points) + edges.max(1), return_index=True, return_counts=True)
    border = index[uses == 1]
    along = points[edges[border, 1]] - points[edges[border, 0]]
    add(
        edges[border],
        normalize(np.cross(along, normalize(area[border // 3]))),
        _BORDER_WEIGHT * dot(along, along) ** 0.5,
    )
    return total


def _collapse(
    points: np.ndarray, quadrics: np.ndarray, faces: np.ndarray, error: float, rng: np.random.Generator
) -> np.ndarray:
    """Move as many vertices onto neighbours as `error` allows. Updates `quadrics` and returns the faces left."""
    used, local = _compact(faces, len(points))
    at, n = points[used], len(used)
    source, target = local.ravel(), np.roll(local, rng.choice([-1, 1]), 1).ravel()
    mean = quadrics[used, :10] / np.maximum(quadrics[used, 10:], 1e-30)
    cost = np.einsum("ij,ij->i", mean.take(source, 0), _products(np.c_[at, np.ones(n)]).take(target, 0))
    cheap = np.flatnonzero(cost <= error**2)
    source, target = source[cheap], target[cheap]
    # The noise breaks ties on flat ground, and lets a move that folded a triangle give way to another next time.
    cost = cost[cheap] + 0.1 * error**2 * rng.random(len(cheap))

    moves, free = np.arange(n), np.ones(n, bool)
    for _ in range(3):
        best = np.full(n, np.inf)
        np.minimum.at(best, source, cost)
        np.minimum.at(best, target, cost)
        chosen = (best[source] == cost) & (best[target] == cost)
        moves[source[chosen]] = target[chosen]
        free[source[chosen]] = free[target[chosen]] = False
        rest = free[source] & free[target]
        source, target, cost = source[rest], target[rest], cost[rest]

    _undo_folds(at, local, moves)
    moved = np.flatnonzero(moves != np.arange(n))
    quadrics[used[moves[moved]]] += quadrics[used[moved]]
    local = moves[local]
    return used[local[_proper(local)]]


def _compact(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    present = np.zeros(count, bool)
    present[faces] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[faces]


def _undo_folds(points: np.ndarray, faces: np.ndarray, moves: np.ndarray) -> None:
    """Take back, in place, every move that would turn a triangle over."""
    changed = moves != np.arange(len(moves))
    while changed.any():
        touched = faces[changed[faces].any(1)]
        touched = touched[_proper(moves[touched])]
        old, new = _areas(points, touched), _areas(points, moves[touched])
        folded = touched[dot(old, new) < 0.25 * np.sqrt(dot(old, old) * dot(new, new))].ravel()
        changed = np.zeros(len(moves), bool)
        changed[folded[moves[folded] != folded]] = True
        moves[folded] = folded


class _VertexNormals:
    """The shading normals that the fine mesh has at each vertex: several, where it is creased."""

    def __init__(self, faces: np.ndarray, normals: np.ndarray) -> None:
        self.normals = normals.reshape(-1, 3)[np.argsort(faces.ravel(), kind="stable")].astype(np.float32)
        self.count = np.bincount(faces.ravel())
        self.start = np.cumsum(self.count) - self.count

    def nearest(self, faces: np.ndarray, flat: np.ndarray) -> np.ndarray:
        """(T, 3, 3): at each corner the normal most like its triangle's, or that itself if none is near."""
        flat = flat.astype(np.float32)[:, None]
        best, likeness = np.repeat(flat, 3, 1), np.full(faces.shape, 0.8, np.float32)
        for i in range(6):
            normal = self.normals.take(self.start[faces] + i * self.count[faces] // 6, 0)
            better = (match := dot(normal, flat)) > likeness
            best[better], likeness[better] = normal[better], match[better]
        return best
