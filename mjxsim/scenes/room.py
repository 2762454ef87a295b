"""Synthetic room and bottle of `tabletop`, generated from a fixed seed."""

import functools

import numpy as np

import render
from mjxsim.scenes.surfaces import Builder, noise
from render.maths.rotations import normalize

ROOM_SPLATS = 155_449  # as in the published GSim benchmark
# The room's lowest and highest corners, then those of the things in it, in metres.
_LOW = np.array([-1.1, -1.7, 0.0])
_HIGH = np.array([2.3, 1.3, 2.5])
_TABLE = np.array([-0.25, -0.45, 0.715]), np.array([0.95, 0.45, 0.75])
_CABINET = np.array([-1.09, -0.55, 0.0]), np.array([-0.72, 0.85, 0.8])
_SHELVES = [(np.array([-1.09, -0.45, z - 0.025]), np.array([-0.88, 0.55, z])) for z in (1.15, 1.5)]
_WINDOW = np.array([-0.75, 1.27, 0.95]), np.array([0.55, 1.27, 2.05])
_PLANT = np.array([-0.9, 0.68, 0.8])
_LEAVES = 46
_PALETTE = np.array([[196, 84, 62], [232, 184, 88], [58, 110, 130], [238, 228, 208], [96, 128, 92], [48, 56, 78]]) / 255


@functools.cache
def room() -> render.Splats:
    build = Builder(np.random.default_rng(0))
    for add in (_shell, _window, _table, _cabinet, _shelves):
        add(build)
    _plant(build, ROOM_SPLATS - len(build))
    return build.bake(np.mean(_WINDOW, 0) + np.array([0, -0.2, 0.5]), _openness)


def bottle() -> render.Splats:
    """Make a bottle about the body's origin, with a label whose sides differ."""
    build = Builder(np.random.default_rng(1))

    def paint(p: np.ndarray) -> np.ndarray:
        label = np.where(p[:, :1] > 0.012, _PALETTE[2], _PALETTE[3])
        return np.where(p[:, 2:] > 0.038, 0.95, np.where(np.abs(p[:, 2:] + 0.022) < 0.016, label, [0.85, 0.16, 0.1]))

    profile = [(0, -0.06), (0.024, -0.06), (0.024, 0.016), (0.019, 0.03), (0.011, 0.038), (0.011, 0.06), (0, 0.06)]
    build.lathe(np.zeros(3), profile, 0.002, paint, gloss=0.25)
    return build.bake(np.array([-0.6, 1.1, 1.2]), lambda points, _: np.ones(len(points)))


def _wood(p: np.ndarray, colour: list[float], plank: float) -> np.ndarray:
    index = np.floor(p[:, 1:2] / plank)
    grain = noise(p + index * [7.3, 0, 0], [1.2, 0.035, 0.035], 1) + 0.5 * noise(p, [0.4, 0.012, 0.012], 2)
    return np.array(colour) * (1 + 0.05 * np.sin(index * 12.9) + 0.035 * grain * [0.9, 1.05, 1.3])


def _shell(build: Builder) -> None:
    def floor(p: np.ndarray) -> np.ndarray:
        edge = (np.array([1.05, 0.9]) - np.abs(p[:, :2] - [0.45, -0.1])).min(1, keepdims=True)
        diamonds = np.abs(p[:, :2] % 0.3 - 0.15).sum(1, keepdims=True) < 0.07
        rug = np.where((np.abs(edge - 0.12) < 0.03) | diamonds & (edge > 0.2), _PALETTE[3], _PALETTE[2])
        return np.where(edge > 0, rug, _wood(p, [0.56, 0.4, 0.27], 0.14))

    def wall(p: np.ndarray) -> np.ndarray:
        plaster = np.array([0.93, 0.89, 0.82]) * (1 + 0.006 * noise(p, 0.3))
        return np.where(
            (p[:, 2:] < 0.1) | (np.abs(p[:, 2:] - 0.9) < 0.02),
            0.96,
            np.where(p[:, 2:] < 0.9, [0.56, 0.66, 0.6], plaster),
        )

    x, y, z = np.diag(_HIGH - _LOW)
    build.sheet(_LOW, x, y, 0.021, floor, gloss=0.05)
    build.sheet(_LOW + z, y, x, 0.1, [0.98, 0.97, 0.95], glow=0.5)
    for corner, u, v, spacing in (
        (_LOW, y, z, 0.02),
        (_LOW + y, x, z, 0.022),
        (_LOW, z, x, 0.05),
        (_LOW + x, z, y, 0.05),
    ):
        build.sheet(corner, u, v, spacing, wall)


def _window(build: Builder) -> None:
    low, high = _WINDOW
    width, _, height = high - low

    def outside(p: np.ndarray) -> np.ndarray:
        up = (p[:, 2:] - low[2]) / height
        across = p * [1, 0, 0]
        sky = np.array([0.88, 0.94, 0.98]) - up * [0.42, 0.24, 0.04]
        sky += (1 - sky) * np.clip(noise(p, [1.2, 1, 0.5], 3) - 0.5, 0, 0.8)
        hills = np.where(up < 0.33 + 0.04 * noise(across, 1.5, 4), [0.56, 0.7, 0.68], sky)
        trees = np.array([0.36, 0.55, 0.3]) * (1 + 0.08 * noise(p, 0.1, 5))
        return np.where(up < 0.17 + 0.035 * noise(across, 0.35, 6), trees, hills)

    build.sheet(low, [width, 0, 0], [0, 0, height], 0.018, outside, glow=1.0)
    for share in (0, 0.5, 1):
        upright = low + np.array([share * width - 0.02, -0.05, 0])
        level = low + np.array([-0.02, -0.05, share * height - 0.02])
        build.box(upright, upright + np.array([0.04, 0.03, height]), 0.014, [0.98] * 3, glow=0.4)
        build.box(level, level + np.array([width + 0.04, 0.03, 0.04]), 0.014, [0.98] * 3, glow=0.4)


def _table(build: Builder) -> None:
    low, high = _TABLE
    build.box(low, high, 0.009, lambda p: _wood(p, [0.8, 0.64, 0.45], 0.15), top=0.0055, gloss=0.1)
    for x in (low[0] + 0.08, high[0] - 0.08):
        for y in (low[1] + 0.08, high[1] - 0.08):
            build.lathe([x, y, 0], [(0.014, 0), (0.026, low[2])], 0.012, [0.2, 0.19, 0.19], gloss=0.1)
    mug = [(0.03, 0), (0.036, 0.085), (0.032, 0.085), (0.03, 0.06), (0, 0.06)]
    build.lathe([0.12, 0.33, high[2]], mug, 0.004, _PALETTE[1], gloss=0.2)
    build.box([-0.12, -0.38, high[2]], [0.1, -0.23, high[2] + 0.02], 0.006, _PALETTE[5])


def _cabinet(build: Builder) -> None:
    def paint(p: np.ndarray) -> np.ndarray:
        door = (p[:, 1:2] - _CABINET[0][1]) % 0.467
        front = (p[:, :1] > _CABINET[1][0] - 0.001) & (p[:, 2:] < 0.76)
        knob = np.hypot(door - 0.4, p[:, 2:] - 0.62) < 0.018
        panel = np.where(knob, _PALETTE[1], np.where((door < 0.014) | (p[:, 2:] < 0.06), 0.15, [0.25, 0.36, 0.42]))
        return np.where(front, panel, _wood(p[:, [1, 0, 2]], [0.62, 0.45, 0.3], 1.0))

    build.box(*_CABINET, 0.015, paint, gloss=0.08)
    vase = [(0.035, 0), (0.065, 0.07), (0.05, 0.15), (0.02, 0.2), (0.028, 0.24)]
    build.lathe([-0.88, 0.1, 0.8], vase, 0.008, _PALETTE[0], gloss=0.25)
    build.lathe([-0.86, -0.2, 0.8], [(0.04, 0), (0.11, 0.06), (0.1, 0.06), (0, 0.01)], 0.009, _PALETTE[3], gloss=0.2)


def _shelves(build: Builder) -> None:
    for (low, high), start, books in zip(_SHELVES, (0.05, 0.42), (17, 14), strict=True):
        build.box(low, high, 0.012, lambda p: _wood(p[:, [1, 0, 2]], [0.7, 0.53, 0.36], 1.0))
        y = low[1] + start
        for _ in range(books):
            thick, tall, deep = build.rng.uniform([0.022, 0.16, 0.13], [0.045, 0.25, 0.17])
            colour = build.rng.choice(_PALETTE)
            corner = np.array([low[0] + deep, y, high[2]])
            build.sheet(corner, [0, thick, 0], [0, 0, tall], 0.009, colour)
            build.sheet(corner, [0, 0, tall], [-deep, 0, 0], 0.018, colour * 0.85)
            y += thick + 0.003


def _plant(build: Builder, count: int) -> None:
    """Add a pot, and exactly as many leaves as make `count` splats."""
    before = len(build)
    build.lathe(_PLANT, [(0.06, 0), (0.085, 0.15), (0, 0.14)], 0.009, _PALETTE[3], gloss=0.15)
    count -= len(build) - before
    rng = build.rng
    leaf = rng.integers(_LEAVES, size=count)
    along = rng.random((count, 1))  # from a leaf's foot to its tip
    side = rng.uniform(-1, 1, (count, 1))
    leaves = rng.uniform([0, 0.1, 0.3, 0.7], [2 * np.pi, 0.62, 0.62, 1.25], (_LEAVES, 4))
    angle, lean, length, tone = leaves[leaf].T[..., None]
    out = np.c_[np.cos(angle), np.sin(angle), np.zeros(count)]
    up = np.array([0, 0, 1.0])
    spine = length * along * (lean * along * out + (1 - 0.6 * lean * along) * up)
    tangent = normalize(2 * lean * along * out + (1 - 1.2 * lean * along) * up)
    across = np.cross(up, out)
    points = _PLANT + 0.14 * up + spine + across * side * 0.02 * np.sin(np.pi * along**1.5)
    colour = tone * (np.array([0.2, 0.42, 0.2]) + along * [0.14, 0.14, 0.02])
    build.add(points, np.cross(tangent, across), tangent, [0.009, 0.003], colour, gloss=0.1, glow=0.4)


def _openness(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Compute ambient occlusion, from how near other things are to points a little way off each surface."""
    light = np.ones(len(points))
    for step in (0.08, 0.45):
        probe = (points + step * normals).T.astype(np.float32)
        gap = np.minimum(probe - _LOW[:, None], _HIGH[:, None] - probe).min(0)
        for low, high in (_TABLE, _CABINET, *_SHELVES):
            gap = np.minimum(gap, np.linalg.norm(probe - probe.clip(low[:, None], high[:, None]), axis=0))
        light *= 1 - 0.22 * np.clip(1 - gap / step, 0, 1) ** 1.5
    return light
