"""Spatial clustering: an order for points in which each run of 32 is compact."""

import numpy as np

CLUSTER = 32  # splats to a cluster, clusters to a group, triangles to a meshlet
MORTON_BITS = 21  # for each axis, so that three fit in an int64
_LONGEST_RUN = CLUSTER * CLUSTER
_LANES = 8  # the kernel skips runs of this many, so they are compact too
# The shifts and masks that spread 21 bits out to every third place.
_SPREADING = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


def morton(cells: np.ndarray) -> np.ndarray:
    """Compute Morton codes (N,), the places along a Z curve, from the low 21 bits of integers (N, 3)."""
    bits = cells.astype(np.int64) & (2**MORTON_BITS - 1)
    for shift, mask in _SPREADING:
        bits = (bits | (bits << shift)) & mask
    return bits[:, 0] | (bits[:, 1] << 1) | (bits[:, 2] << 2)


def padding_to_clusters(count: int) -> int:
    """Find how many more would bring `count` to a multiple of 32."""
    return -count % CLUSTER


def cluster(points: np.ndarray) -> np.ndarray:
    """Return (C, 32) indices of `points` (N, 3), each row close together, with -1 where the last row is short."""
    if len(points) == 0:
        return np.empty((0, CLUSTER), np.intp)
    offsets = points - points.min(0, keepdims=True).astype(np.float64)
    cells_per_unit = (2**MORTON_BITS - 1) / max(offsets.max(), 1e-30)
    order = np.argsort(morton(offsets * cells_per_unit))

    # A Z curve jumps, so each long run of it is split again at medians. What is left makes runs of 2^k clusters.
    rows = []
    run_length = _LONGEST_RUN
    while run_length >= CLUSTER:
        taken = len(order) // run_length * run_length
        rows.append(_split_at_medians(points, order[:taken].reshape(-1, run_length)))
        order = order[taken:]
        run_length //= 2
    tail = np.pad(order, (0, padding_to_clusters(len(order))), constant_values=-1)
    return np.concatenate([*rows, tail.reshape(-1, CLUSTER)])


def _split_at_medians(points: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Halve each run of indices along its widest axis again and again, as a k-d tree does."""
    while runs.shape[1] > _LANES and len(runs):
        coordinates = np.stack([points[:, axis].take(runs) for axis in range(3)])
        widest_axis = np.ptp(coordinates, axis=2).argmax(0)
        along_widest = coordinates[widest_axis, np.arange(len(runs))]
        half = runs.shape[1] // 2
        runs = np.take_along_axis(runs, np.argpartition(along_widest, half, 1), 1).reshape(-1, half)
    return runs.reshape(-1, CLUSTER)
