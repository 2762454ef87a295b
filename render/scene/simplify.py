"""Mesh simplification: coarser levels, each with a known error, by quadric edge collapses, many at a time.

Choosing a level by screen size needs that error, and robots' meshes are cut open along their colours. The
simplifiers with portable wheels report no error, and either wear open borders away or stall on them.

To keep a texture, a vertex has its u and v as two more coordinates. Seams are then open borders, and the error also
bounds how far the texture slides over the surface.
"""

import numpy as np

from render.maths.rotations import dot, normalize
from render.scene.clusters import CLUSTER
from render.scene.matching import cheapest_pairs
from render.scene.shapes import CREASE_COSINE, Level, face_normals

_MIN_TRIANGLES = CLUSTER  # one meshlet
_ERRORS = 2.0 ** np.arange(-13, -3)  # of the levels that are tried, in units of the mesh's size
_STALLED = 0.93  # a round of collapses that keeps over this fraction of the triangles is the last at its error
_WORTH_KEEPING = 0.7  # a level may have at most this fraction of the triangles of the one before
_BORDER_WEIGHT = 2.0
_SHARP = 0.65  # the cosine of half the angle between two faces, at which their edge counts as a border
_FOLD_COSINE = 0.25  # a triangle whose normal turns further than this has folded
_NORMALS_TRIED = 6  # at each vertex
_SLIDING_WEIGHT = 0.125  # of u's or v's planes in a mean, where the surface's have 1; their distances make up for it
# Of u or v across the mesh. A palette's is 0, and dividing by that would drown the shape's error in rounding.
_LEAST_STEEPNESS = 0.01


def simplify(fine: Level, keeps_uv: bool = False) -> list[Level]:
    """Return levels coarser than `fine`, with errors that at least double from one to the next."""
    size = float(np.ptp(fine.corners.reshape(-1, 3), axis=0).max())
    if len(fine.corners) <= 2 * _MIN_TRIANGLES or size == 0:
        return []
    has_uv = keeps_uv and fine.uv is not None
    vertices, all_faces = _weld(np.concatenate([fine.corners, fine.uv], 2) if has_uv else fine.corners)
    points = vertices - vertices.mean(0, dtype=np.float64)[None]
    points[:, :3] /= size
    faces = all_faces[_has_three_vertices(all_faces)]
    quadrics = _quadrics(points, faces)
    vertex_normals = _VertexNormals(all_faces, fine.normals)
    rng = np.random.default_rng(0)

    levels = []
    faces_in_last_level = len(faces)
    for error in _ERRORS:
        while len(faces) > _MIN_TRIANGLES:
            faces_before = len(faces)
            faces = _collapse_edges(points, quadrics, faces, error, rng)
            if len(faces) > _STALLED * faces_before:
                break
        if 0 < len(faces) <= _WORTH_KEEPING * faces_in_last_level:
            normals = vertex_normals.nearest(faces, face_normals(points[faces, :3]))
            levels.append(Level(vertices[faces, :3], normals, error * size, vertices[faces, 3:] if has_uv else None))
            faces_in_last_level = len(faces)
    return levels


def _weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct vertices (V, D) of separate triangles, and the faces (T, 3) that index them."""
    points = corners.reshape(-1, corners.shape[2]).astype(np.float32)
    order = np.lexsort(points.T)
    is_new = np.concatenate([[True], (points[order[1:]] != points[order[:-1]]).any(1)])
    faces = np.empty(len(points), np.intp)
    faces[order] = np.cumsum(is_new) - 1
    return points[order[is_new]], faces.reshape(-1, 3)


def _has_three_vertices(faces: np.ndarray) -> np.ndarray:
    return (faces[:, 0] != faces[:, 1]) & (faces[:, 1] != faces[:, 2]) & (faces[:, 2] != faces[:, 0])


def _outer_products(vectors: np.ndarray) -> np.ndarray:
    """Compute the upper triangle of each vector's product with itself, which is how a quadric is stored."""
    rows, columns = np.triu_indices(vectors.shape[1])
    return vectors[:, rows] * vectors[:, columns]


def _area_vectors(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Compute normals as long as twice each triangle's area."""
    a, b, c = (points.take(faces[:, i], 0)[:, :3] for i in range(3))
    return np.cross(b - a, c - a)


def _quadrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Compute for each vertex the coefficients of its weighted squared distance to its planes, and last the weight."""
    rows, columns = np.triu_indices(points.shape[1] + 1)
    entry_counts = np.where(rows == columns, 1, 2)[:, None]
    quadrics = np.zeros((len(points), len(rows) + 1))

    def add_planes(vertices: np.ndarray, normal: np.ndarray, weight: np.ndarray) -> None:
        normal = np.pad(normal, ((0, 0), (0, points.shape[1] - normal.shape[1])))
        offset = -(normal * points[vertices[:, 0]]).sum(1)
        coefficients = _outer_products(np.column_stack([normal, offset])).T * entry_counts * weight
        for i, term in enumerate([*coefficients, weight]):
            quadrics[:, i] += np.bincount(vertices.ravel(), np.repeat(term, vertices.shape[1]), len(points))

    area = _area_vectors(points, faces)
    add_planes(faces, normalize(area), weight=dot(area, area) ** 0.25)
    for coordinate in range(3, points.shape[1]):
        add_planes(faces, _sliding(points, faces, coordinate), weight=_SLIDING_WEIGHT * dot(area, area) ** 0.25)

    # A plane standing on each edge where the surface ends or turns back holds the outline in place. That is at an open
    # border, and at the rim of a thin plate or of a sheet with two sides.
    edges = np.stack([faces, np.roll(faces, -1, 1)], -1).reshape(-1, 2)
    along = points[edges[:, 1], :3] - points[edges[:, 0], :3]
    off_face = normalize(np.cross(along, np.repeat(normalize(area), 3, 0)))
    edge_keys = edges.min(1) * len(points) + edges.max(1)
    _, first_use, edge, uses = np.unique(edge_keys, return_index=True, return_inverse=True, return_counts=True)
    outwards = np.column_stack([np.bincount(edge, component) / uses for component in off_face.T])
    is_border = dot(outwards, outwards) > _SHARP**2
    border = first_use[is_border]
    length = np.sqrt(dot(along[border], along[border]))
    add_planes(edges[border], normalize(outwards[is_border]), weight=_BORDER_WEIGHT * length * uses[is_border])
    return quadrics


def _sliding(points: np.ndarray, faces: np.ndarray, coordinate: int) -> np.ndarray:
    """Compute (T, 5) normals of planes, from which a vertex is as far as its u or v has slid on that triangle."""
    first, second = (points[faces[:, i]] - points[faces[:, 0]] for i in (1, 2))
    area = _area_vectors(points, faces)
    rises = first[:, coordinate, None] * second[:, :3] - second[:, coordinate, None] * first[:, :3]
    gradient = np.cross(rises, area) / np.maximum(dot(area, area), 1e-60)[:, None]
    normal = np.zeros((len(faces), points.shape[1]))
    normal[:, :3] = gradient
    normal[:, coordinate] = -1
    steepness = np.sqrt(dot(gradient, gradient))
    usual = max(np.median(steepness), _LEAST_STEEPNESS)
    return normal / np.maximum(steepness, usual)[:, None] / np.sqrt(_SLIDING_WEIGHT)


def _collapse_edges(
    points: np.ndarray, quadrics: np.ndarray, faces: np.ndarray, error: float, rng: np.random.Generator
) -> np.ndarray:
    """Move as many vertices onto neighbours as `error` allows. Updates `quadrics` and returns the faces left."""
    used, faces = _compact(faces, len(points))
    points = points[used]
    count = len(used)

    source = faces.ravel()
    target = np.roll(faces, rng.choice([-1, 1]), 1).ravel()
    mean_quadrics = quadrics[used, :-1] / np.maximum(quadrics[used, -1:], 1e-30)
    products = _outer_products(np.column_stack([points, np.ones(count)]))
    cost = np.einsum("ij,ij->i", mean_quadrics.take(source, 0), products.take(target, 0))
    allowed = np.flatnonzero(cost <= error**2)
    # The noise breaks ties on flat ground, and lets a move that folded a triangle give way to another next time.
    noisy_cost = cost[allowed] + 0.1 * error**2 * rng.random(len(allowed))
    source, target = cheapest_pairs(source[allowed], target[allowed], noisy_cost, count)

    destination = np.arange(count)
    destination[source] = target
    _undo_folds(points, faces, destination)
    moved = np.flatnonzero(destination != np.arange(count))
    quadrics[used[destination[moved]]] += quadrics[used[moved]]
    faces = destination[faces]
    return used[faces[_has_three_vertices(faces)]]


def _compact(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices that `faces` use, and the faces as indices into those."""
    is_used = np.zeros(vertex_count, bool)
    is_used[faces] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[faces]


def _undo_folds(points: np.ndarray, faces: np.ndarray, destination: np.ndarray) -> None:
    """Take back, in place, every move that would turn a triangle over."""
    changed = destination != np.arange(len(destination))
    while changed.any():
        touched = faces[changed[faces].any(1)]
        touched = touched[_has_three_vertices(destination[touched])]
        before = _area_vectors(points, touched)
        after = _area_vectors(points, destination[touched])
        is_folded = dot(before, after) < _FOLD_COSINE * np.sqrt(dot(before, before) * dot(after, after))
        vertices = touched[is_folded].ravel()
        # A vertex that goes back may fold other triangles, so those are looked at again.
        changed = np.zeros(len(destination), bool)
        changed[vertices[destination[vertices] != vertices]] = True
        destination[vertices] = vertices


class _VertexNormals:
    """Shading normals that the fine mesh has at each vertex: several, where it is creased."""

    def __init__(self, faces: np.ndarray, normals: np.ndarray) -> None:
        by_vertex = np.argsort(faces.ravel(), kind="stable")
        self._normals = normals.reshape(-1, 3)[by_vertex].astype(np.float32)
        self._count = np.bincount(faces.ravel())
        self._start = np.cumsum(self._count) - self._count

    def nearest(self, faces: np.ndarray, flat_normals: np.ndarray) -> np.ndarray:
        """Find (T, 3, 3): at each corner the normal most like its triangle's, or that itself if none is near."""
        flat_normals = flat_normals.astype(np.float32)[:, None]
        best = np.repeat(flat_normals, 3, 1)
        best_cosine = np.full(faces.shape, CREASE_COSINE, np.float32)
        for i in range(_NORMALS_TRIED):
            candidate = self._normals.take(self._start[faces] + i * self._count[faces] // _NORMALS_TRIED, 0)
            cosine = dot(candidate, flat_normals)
            better = cosine > best_cosine
            best[better] = candidate[better]
            best_cosine[better] = cosine[better]
        return best
