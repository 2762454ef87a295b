"""A generated scan of a home whose truth is known. It is turned by TURN, and `place` takes a point there.

Two rooms, 4 by 5 m each, share a wall at x = 4 with a doorway. The west one has a table on thin legs, a rug and a pane
of glass. The east one has a round table, and if the floor is uneven, a ramp up to a higher half. Its north wall is a
railing, with a false floor and a far view beyond.
"""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.scenes.surfaces import Builder, noise

TURN = Rotation.from_euler("z", 17, degrees=True)
DOORWAY = (4, 2.4)
TABLE = (1.2, 1.0, 0.74)  # the middle of its top, which is 1.2 by 0.8 m
LEGS = [(1.2 + x, 1.0 + y) for x in (-0.5, 0.5) for y in (-0.3, 0.3)]
ROUND_TABLE = (5.2, 4.0, 0.6)  # likewise, with a radius of 0.45 m
GLASS = (1.0, 3.5)  # the middle of a pane along x, 2 m long
RUG = (2.8, 2.4)
OUTSIDE = (6, 6)
RISE = 0.15  # of the ramp, from x = 6 to x = 7


def place(x, y, z=0.0):
    return TURN.apply([x, y, z])


def floor_height(x):
    return RISE * np.clip(x - 6, 0, 1)


def home(uneven=True, spacing=0.04):
    build = Builder(np.random.default_rng(0))

    def paint(*colour):
        return lambda points: np.clip(colour + 0.12 * noise(points, 0.5) + 0.08 * noise(points, 0.12, 1), 0, 1)

    def wall(start, stop, low=0.0, high=2.5):
        build.sheet([*start, low], [*np.subtract(stop, start), 0], [0, 0, high - low], spacing, paint(0.8, 0.75, 0.7))

    rise = RISE if uneven else 0
    for x, length, z, up in ((0, 6, 0, 0), (6, 1, 0, rise), (7, 1, rise, 0)):
        build.sheet([x, 0, z], [length, 0, up], [0, 5, 0], spacing, paint(0.5, 0.4, 0.3))
    build.sheet([0, 0, 2.5], [0, 5, 0], [8, 0, 0], 2 * spacing, paint(0.9, 0.9, 0.9))
    for start, stop in (((0, 0), (8, 0)), ((8, 0), (8, 5)), ((4, 5), (0, 5)), ((0, 5), (0, 0))):
        wall(start, stop)
    for x in (3.95, 4.05):
        wall((x, 0), (x, 2.0))
        wall((x, 2.8), (x, 5))
        wall((x, 2.0), (x, 2.8), low=2.0)
    build.box([4, 4.97, 0.95], [8, 5.03, 1.0], spacing / 2, paint(0.2, 0.2, 0.2))
    build.sheet([4, 5, 0], [2, 0, 0], [0, 2, 0], 2 * spacing, paint(0.3, 0.5, 0.3))
    build.sheet([-20, 35, -10], [60, 0, 0], [0, 0, 25], 1.5, paint(0.5, 0.7, 0.9))

    build.box([0.6, 0.6, 0.71], [1.8, 1.4, 0.74], spacing / 2, paint(0.6, 0.3, 0.1))
    for x, y in LEGS:
        build.lathe([x, y, 0], [(0.012, 0), (0.012, 0.71)], 0.008, paint(0.1, 0.1, 0.1))
    profile = [(0.05, 0), (0.05, 0.57), (0.45, 0.57), (0.45, 0.6), (0, 0.6)]
    build.lathe([*ROUND_TABLE[:2], 0], profile, spacing / 2, paint(0.9, 0.9, 0.8))
    build.sheet([2.2, 1.7, 0.012], [1.2, 0, 0], [0, 1.4, 0], spacing, paint(0.2, 0.3, 0.7))
    solid = len(build)
    build.sheet([0, 3.5, 0], [2, 0, 0], [0, 0, 2], 2 * spacing, paint(0.7, 0.8, 0.9))

    splats = build.bake(np.array([4, 2.5, 2.4]), lambda points, _: np.ones(len(points)))
    opacities = np.where(np.arange(len(splats)) < solid, splats.opacities, np.float32(0.03))
    return dataclasses.replace(splats, opacities=opacities).transform(quat=TURN.as_quat(scalar_first=True))
