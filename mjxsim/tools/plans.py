"""Plans: a scene from above, in metres, with its colliders, its free space and the heights of its surfaces."""

import contextlib
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.frames import Pose
from mjxsim.scans.free_space import FreeSpace
from mjxsim.scans.geoms import Geom, corners, fixed_colliders
from mjxsim.scene import Scene
from render.common.errors import UserError
from render.scene.parts import drawn_geoms
from render.tools.main_part import in_main_part

CUT = 1.6  # metres over the floor
RADIUS = 0.16  # metres, of the robot of "navigate"
HEIGHT = 0.3

_CAMERA = "mjxsim/plan"
_PIXELS = 1400  # along the longer side
_DISTANCE = 60  # times that side, from which a pinhole's rays are as good as parallel
_MARGIN = 0.3  # metres
_RAISED = 0.12  # metres over the floor, from which a surface gets its height written on it
_LEVEL = 0.012  # metres by which a level surface may vary within a hand's width
_HAND = 0.1  # metres
_LEAST_AREA = 0.08  # square metres
_FEWEST_SPLATS = 8  # that lie around a surface's middle
_AROUND = 0.6  # metres
_MOST_LABELS = 60
_COLLIDERS = "magenta"
_FREE = "limegreen"
_MARKS = ("red", "dodgerblue")


class Surface(NamedTuple):
    """Level surface in a plan, by a point well inside it."""

    x: float
    y: float
    height: float
    area: float  # square metres


class Plan:
    """Scene from above, with all over `cut` metres from its floor taken away.

    Attributes:
        floor: The usual height of the lowest surface.
        surfaces: The raised ones, the largest first.
        space: Where a robot of this radius and height fits; None if the scene has no floor that collides.
    """

    def __init__(self, scene: Scene, cut: float = CUT, radius: float = RADIUS, height: float = HEIGHT) -> None:
        self._scene = scene
        self._data = posed(scene.model, home_keyframe(scene.model))
        points = self._points()
        self._low = np.percentile(points[:, :2], 0.1, axis=0) - _MARGIN
        self._high = np.percentile(points[:, :2], 99.9, axis=0) + _MARGIN
        self._top = float(np.percentile(points[:, 2], 2)) + cut
        self._metres = float((self._high - self._low).max()) / _PIXELS  # of a pixel
        self._picture, heights = self._from_above()
        self.floor = float(np.nanpercentile(heights, 25)) if np.isfinite(heights).any() else self._top - cut
        self.surfaces = self._surfaces(heights)
        if scene.splats:  # One wide splat of a window's view looks level too.
            scan = KDTree(points)
            self.surfaces = [one for one in self.surfaces if scan.query(one[:3], [_FEWEST_SPLATS])[0] < _AROUND]
        self.space: FreeSpace | None = None
        with contextlib.suppress(UserError):
            self.space = FreeSpace(scene, radius, height)
        self._robot = f"free for a radius of {radius:g} m and a height of {height:g} m"

    def png(self, marks: Mapping[str, np.ndarray] | None = None) -> bytes:
        """Draw it, with up to two kinds of points (N, 3), by what they mean."""
        width, height = (self._high - self._low) / (self._high - self._low).max()
        figure = Figure((max(11 * width, 6) + 1, 11 * height + 1.4), dpi=130, layout="constrained")
        axes = figure.add_subplot(xlabel="x, m", ylabel="y, m", title="the numbers are heights in metres")
        axes.imshow(self._picture, extent=(self._low[0], self._high[0], self._low[1], self._high[1]))
        axes.autoscale(False)
        axes.minorticks_on()
        axes.grid(color="white", alpha=0.25, linewidth=0.5)
        legend = [*self._draw_free_space(axes), *self._draw_colliders(axes)]
        for (meaning, points), colour in zip((marks or {}).items(), _MARKS, strict=False):
            x, y, _ = points[:: len(points) // 20_000 + 1].T
            axes.scatter(x, y, s=2, color=colour, linewidths=0)
            legend.append(Patch(color=colour, label=meaning))
        outlined = [withStroke(linewidth=2.5, foreground="black")]
        for x, y, top, _ in self.surfaces[:_MOST_LABELS]:
            axes.text(x, y, f"{top:.2f}", color="yellow", size=8, ha="center", va="center", path_effects=outlined)
        if legend:
            figure.legend(handles=legend, loc="outside lower center", ncols=2, frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="png")
        return file.getvalue()

    def _points(self) -> np.ndarray:
        """Gather points of the scans' main part; or with no scan, of the geoms."""
        model = self._scene.model
        means = []
        for site, splats in self._scene.splats.items():
            pose = Pose.of_site(self._data, site)
            means.append(pose.position + pose.rotation.apply(np.array(splats.means[:: len(splats) // 200_000 + 1])))
        if sum(map(len, means)):
            points = np.concatenate(means)
            return points[in_main_part(points)]
        geoms = np.union1d(drawn_geoms(model), fixed_colliders(model)).astype(int)
        if len(geoms) == 0:
            raise UserError("the scene has no scan and no geom to draw")
        return np.concatenate([corners(model, self._data, geom) for geom in geoms])

    def _from_above(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw the picture, and the height in each of its pixels, which is NaN where there is nothing."""
        width, height = np.ceil((self._high - self._low) / self._metres).astype(int)
        self._high = self._low + self._metres * np.array([width, height])
        distance = _DISTANCE * _PIXELS * self._metres
        eye = np.append((self._low + self._high) / 2, self._top + distance)
        fovy = np.degrees(2 * np.arctan(height * self._metres / 2 / distance))
        scene = self._scene._edited(lambda spec: spec.worldbody.add_camera(name=_CAMERA, pos=eye, fovy=fovy))
        model = scene.model
        model.vis.map.zfar = 2 * distance / model.stat.extent
        options: dict[str, Any] = {
            "width": int(width),
            "height": int(height),
            "outputs": ("rgb", "depth"),
            "near": distance,
        }
        renderer = render.Renderer(model, scene.splats, _CAMERA, lod=False, shadows=False, **options)
        frame = renderer(model, posed(model, home_keyframe(model)))
        depth = np.asarray(frame.depth, float)
        return np.asarray(frame.rgb), np.where(depth > 0, eye[2] - depth, np.nan)

    def _surfaces(self, heights: np.ndarray) -> list[Surface]:
        hand = max(round(_HAND / self._metres), 3)
        known = ndimage.median_filter(np.nan_to_num(heights, nan=self.floor), 3)
        mean = ndimage.uniform_filter(known, hand)
        is_level = (ndimage.uniform_filter(np.abs(known - mean), hand) < _LEVEL) & (mean > self.floor + _RAISED)
        is_level &= mean < self._top - _RAISED  # and not where a wall is cut
        pieces, _ = ndimage.label(is_level)
        room = ndimage.distance_transform_edt(is_level)
        areas = np.bincount(pieces[is_level]) * self._metres**2
        large = np.flatnonzero(areas >= _LEAST_AREA)
        surfaces = []
        for piece in large[np.argsort(-areas[large])]:
            row, column = np.unravel_index(np.argmax(room * (pieces == piece)), room.shape)
            x, y = self._low[0] + self._metres * (column + 0.5), self._high[1] - self._metres * (row + 0.5)
            surfaces.append(Surface(x, y, float(np.median(known[pieces == piece])), float(areas[piece])))
        return surfaces

    def _draw_free_space(self, axes: Axes) -> list[Patch]:
        if self.space is None:
            return []
        clearance = self.space._clearance
        x, y = (
            start + self.space._cell * np.arange(n)
            for start, n in zip(self.space._origin, clearance.shape, strict=True)
        )
        axes.contourf(x, y, clearance.T, [0, np.inf], colors=[_FREE], alpha=0.3)
        return [Patch(color=_FREE, alpha=0.5, label=self._robot)]

    def _draw_colliders(self, axes: Axes) -> list[Patch]:
        model = self._scene.model
        outlines = []
        for geom in fixed_colliders(model):
            if Geom(model.geom_type[geom]) in (Geom.mjGEOM_PLANE, Geom.mjGEOM_HFIELD):
                continue
            points = corners(model, self._data, geom)
            if points[:, 2].min() < self._top and points[:, 2].max() > self.floor + _LEVEL:
                outlines.append(points[ConvexHull(points[:, :2]).vertices, :2])
        axes.add_collection(PolyCollection(outlines, facecolors="none", edgecolors=_COLLIDERS, linewidths=0.4))
        return [Patch(fill=False, edgecolor=_COLLIDERS, label="colliders")] if outlines else []
