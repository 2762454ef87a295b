"""`mjxsim align`: move, turn and scale a scan into place, from its floor or from pairs of points."""

import warnings
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.commands.scan_flags import scan_site
from mjxsim.scene import load_scene
from mjxsim.tools.placement import Placement, placement, save_placements
from mjxsim.tools.point_pairs import read_pairs
from render.common.errors import UserError
from render.common.files import check_output
from render.common.flags import PositiveFloat
from render.common.mjcf import files_of
from render.splats import Splats
from render.tools.main_part import in_main_part
from render.tools.planes import Plane, extent, find_planes
from render.tools.upright import Axis, axis_name, find_up, inner_box, level_frame, unit_vector

_PLANES = 5  # that are listed, and that --plane may choose
_FACING = np.cos(np.radians(30))
# The ground holds some of the splats, and has hardly any more than a little below it.
_GROUND_SHARE = 0.02
_BELOW = 0.05  # of the scan's radius
_MOST_BELOW = 0.03
_LOWEST_PERCENT = 0.5
# A table's top holds more of them, spans most of the scan's footprint, and is about as wide as the scan is high.
_TOP_SHARE = 0.12
_TOP_SPAN = 0.5
_TOP_WIDTH = 0.8
_SAMPLED_SPLATS = 50_000
_POOR_FIT = 0.03  # the residual, as a share of the points' spread
_COLLINEAR = 0.01  # the points' spread across their main axis, as a share of that along it


def align(
    scene_file: Path,
    /,
    *,
    site: str | None = None,
    out: Path,
    level: float | None = None,
    pairs: Path | None = None,
    plane: Literal[1, 2, 3, 4, 5] | None = None,
    flip: bool = False,
    scale: PositiveFloat | None = None,
    at: tuple[float, float] | None = None,
    up: Axis | None = None,
) -> None:
    """Move, turn and scale a scan, and write the scene with it in its new place. Give --level or --pairs.

    Args:
        scene_file: An MJCF file.
        site: The site that carries the scan; needed if there are several.
        out: The new MJCF file.
        level: Lay the dominant plane level at this height, in metres.
        pairs: Rows of scan x y z, then world x y z in metres.
        plane: With --level: another listed plane.
        flip: With --level: the plane's other side is up.
        scale: With --level: metres per unit of the scan.
        at: With --level: where the scan's middle goes, in metres.
        up: With --level: the scan's axis that points up, as in --up=-y. Its ground, or a table's top, is levelled.
    """
    if (level is None) == (pairs is None):
        raise UserError("give either --level or --pairs; see `mjxsim align --help`")
    if pairs and (plane or flip or at or up or scale):
        raise UserError("--up, --plane, --flip, --scale and --at go with --level; --pairs decides all of those")
    if up and (plane or flip):
        raise UserError("--up chooses the plane and its side, so it takes no --plane or --flip")
    check_output(out, (".xml",), pairs, *files_of(scene_file))
    points = read_pairs(pairs) if pairs else None
    scene = load_scene(scene_file)
    site = scan_site(scene, [name for name in scene.splats if name != "world"], site)

    if points is not None:
        new = fit(points.scan, points.world)
        _report_residuals(points.labels, new(points.scan), points.world)
    else:
        assert level is not None
        old = placement(scene.model, site)
        as_in_file = scene.splats[site].transform(scale=1 / old.scale)
        new = _level(as_in_file, old._replace(scale=scale or old.scale), level, at, up, plane, flip)
    save_placements(scene_file, out, {site: new})
    print(f"wrote {out}, with the scan at scale {new.scale:.6g}")


def fit(scan: np.ndarray, world: np.ndarray) -> Placement:
    """Fit the least-squares similarity transform from the (N, 3) points `scan` to the (N, 3) points `world`."""
    if len(scan) < 3:
        raise UserError(f"three or more pairs of points are needed, and there are {len(scan)}")
    scan_offsets = scan - scan.mean(0)[None]
    world_offsets = world - world.mean(0)[None]
    for name, offsets in (("scan", scan_offsets), ("world", world_offsets)):
        spread = np.linalg.svd(offsets, compute_uv=False)
        if spread[1] <= _COLLINEAR * spread[0]:
            raise UserError(f"the {name} points lie along one line, which leaves a turn open; add one off that line")
    rotation = Rotation.align_vectors(world_offsets, scan_offsets)[0]
    scale = float((rotation.apply(scan_offsets) * world_offsets).sum() / (scan_offsets**2).sum())
    position = world.mean(0) - scale * rotation.apply(scan.mean(0))
    return Placement(position, rotation, scale)


def _report_residuals(labels: list[str], placed: np.ndarray, world: np.ndarray) -> None:
    residuals = np.linalg.norm(placed - world, axis=1)
    for label, residual in zip(labels, residuals, strict=True):
        print(f"{1e3 * residual:9.2f} mm  {label if label.isprintable() else ascii(label)}")
    rms = np.sqrt((residuals**2).mean())
    print(f"{1e3 * rms:9.2f} mm  root mean square of {len(labels)} residuals")
    if rms > _POOR_FIT * np.sqrt(world.var(0).sum()):
        warnings.warn("a poor fit; look for a mistyped point, or an axis that is swapped or mirrored", stacklevel=1)


def _level(
    scan: Splats,
    old: Placement,
    height: float,
    at: tuple[float, float] | None,
    axis: Axis | None,
    choice: int | None,
    flip: bool,
) -> Placement:
    """Lay a plane level, by the least turn about the plane's point under the scan's middle."""
    planes = find_planes(scan, _PLANES) if len(scan) else []
    chosen = choice or 1
    if chosen > len(planes):
        raise UserError(f"the scan has {len(planes)} flat surfaces, too few for --level; use --pairs")
    floor = _ground(scan, planes, unit_vector(axis)) if axis else planes[chosen - 1]
    up = -floor.normal if flip else floor.normal
    centre, _ = extent(scan)
    pivot = centre - up * ((centre - floor.point) @ up)

    turn = Rotation.align_vectors([[0, 0, 1]], [old.rotation.apply(up)])[0]
    rotation = turn * old.rotation
    x, y = at or old(pivot)[:2]
    position = np.array([x, y, height]) - old.scale * rotation.apply(pivot)
    new = Placement(position, rotation, old.scale)

    for number, plane in enumerate(planes, start=1):
        slope = np.degrees(np.arccos(min(abs(plane.normal @ up), 1)))
        where = f"slopes {slope:.1f} degrees, around z = {new(plane.point)[2]:.3f}"
        mark = "  <- levelled" if plane.point is floor.point else ""
        print(f"plane {number}: {plane.share:.0%} of the splats, {where}{mark}")
    if not any(plane.point is floor.point for plane in planes):
        print("none of them is its ground, so it stands on its lowest splats")
    print(f"the scan's lowest splats lie at z = {np.percentile(new(scan.means)[:, 2], _LOWEST_PERCENT):.3f}")
    if not (axis or choice or flip):
        _warn_unless_upright(scan, up)
    return new


def _ground(scan: Splats, planes: list[Plane], up: np.ndarray) -> Plane:
    """Find the largest plane that faces about this way with the scan on it; or a table's top; or one under it all."""
    level = [plane for plane in planes if abs(plane.normal @ up) > _FACING and plane.share > _GROUND_SHARE]
    for plane in sorted(level, key=lambda plane: -plane.share):
        normal = plane.normal * np.sign(plane.normal @ up)
        if np.mean((scan.means - plane.point) @ normal < -_BELOW * extent(scan)[1]) < _MOST_BELOW:
            return plane._replace(normal=normal)
    for plane in level[:1]:
        if _is_a_table_top(scan, plane):
            return plane._replace(normal=plane.normal * np.sign(plane.normal @ up))
    return Plane(up, up * np.percentile(scan.means @ up, _LOWEST_PERCENT))


def _is_a_table_top(scan: Splats, plane: Plane) -> bool:
    """Tell whether a plane spans most of the scan, and is wider than the scan is high."""
    points = scan.means[:: len(scan) // _SAMPLED_SPLATS + 1] - plane.point
    points = points[in_main_part(points)]
    points = points @ level_frame(plane.normal, points).T
    in_plane = points[np.abs(points[:, 2]) < _BELOW * extent(scan)[1] / 2]
    if len(in_plane) < _TOP_SHARE * len(points):
        return False
    top, whole = (np.ptp(inner_box(some), axis=0) for some in (in_plane, points))
    return bool(top[:2].prod() > _TOP_SPAN * whole[:2].prod() and top[:2].max() > _TOP_WIDTH * whole[2])


def _warn_unless_upright(scan: Splats, levelled: np.ndarray) -> None:
    found = find_up(scan)
    if not found.is_sure:
        problem = "it is unsure which way is up in this scan; `mjxsim render info` draws each way"
    elif found.direction @ levelled < _FACING:
        problem = f"up is more likely {axis_name(found.direction)}"
    else:
        return
    warnings.warn(f"{problem}, and --up takes that axis", stacklevel=1)
