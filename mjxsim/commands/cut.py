"""`mjxsim cut`: lift an object out of a scan, onto a free body of its own."""

from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

import render
from mjxsim.commands.scan_flags import box_around_splats, scan_site
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.convex import convex_pieces, flat_foot, solid_points
from mjxsim.scans.frames import Pose
from mjxsim.scans.geoms import HIDDEN_GROUP, fixed_colliders, half_spaces
from mjxsim.scans.support import Support, fill_hole, find_support, stands_out
from mjxsim.scene import Scene, load_scene
from mjxsim.tools import scene_files
from mjxsim.tools.scene_files import SCENE_FILE
from mjxsim.tools.sheets import Pictures, labelled_row, write_sheet
from render.common.errors import UserError
from render.common.files import require_free
from render.common.flags import Box, Positive, PositiveFloat
from render.common.names import names
from render.tools.pruning import in_box

_PICTURE = "cut.png"
_HULL_VERTICES = 64  # of each piece, at most
_HOLE_MARGIN = 0.15  # of the object's width: its shadow on the surface goes too
_RESTING_GAP = 0.02  # metres over or under the object, within which a collider is what it stands on
_BOARD = np.array([0.15, 0.15, 0.01])  # metres by which a board under it reaches past it, and half the board's depth


def cut(
    scene_file: str,
    /,
    *,
    site: str | None = None,
    box: Box,
    name: str,
    out: Path,
    density: PositiveFloat = 500.0,
    pieces: Positive = 8,
) -> None:
    """Lift an object out of a scan: its splats on a free body with convex colliders, and the hole beneath it filled.

    Args:
        scene_file: An MJCF file or a built-in name. Its scan must be level and in metres.
        site: The site that carries the scan; needed if the box holds splats of several.
        box: Two opposite corners in the world, in metres. Take in the whole object, and a little of what it stands on.
        name: The new body's name.
        out: A new folder, for the scene with copies of its files and a picture.
        density: In kg per cubic metre of the colliders, which gives the mass and inertia. Water's is 1000.
        pieces: The most convex colliders.
    """
    require_free(out)
    scene = load_scene(scene_file)
    if not name or any(name in names(scene.model, kind) for kind in ("body", "site", "joint")):
        raise UserError(f"--name must be one that no body, site or joint has yet, not {name!r}")
    data = posed(scene.model, home_keyframe(scene.model))
    site = _site_in_box(scene, data, site, box)
    pose = Pose.of_site(data, site)
    scan = pose.to_world(scene.splats[site])

    support = find_support(scan, box_around_splats(box, scan))
    is_object = in_box(scan, box)
    if support is not None:
        is_object[is_object] = stands_out(scan[is_object], support)
    points = solid_points(scan[is_object])
    outline = np.stack([points.min(0), points.max(0)])
    rest = scan[~is_object] if support is None else _mended(scan[~is_object], support, outline)

    middle = outline.mean(0)
    shown_bottom = outline[0, 2] if support is None else float(support.level(middle[:2]))
    ground = _collider_under(scene.model, data, np.append(middle[:2], shown_bottom))
    bottom = shown_bottom if ground is None else ground
    foot, widened = flat_foot(points, bottom)
    hulls = convex_pieces(np.concatenate([points[points[:, 2] > bottom], foot]), pieces)

    def edit(spec: mujoco.MjSpec) -> None:
        _add_body(spec, name, density, middle, hulls)
        if ground is None:
            _add_board(spec, name, outline, bottom)

    splats = scene.splats | {site: pose.to_local(rest), name: scan[is_object].transform(-middle)}
    with scene_files.new_folder(out) as folder:
        result = scene_files.write_scene(scene_files.with_splats(scene._edited(edit), splats), folder)
        write_sheet(folder / _PICTURE, _views(scene, result, name, outline))

    size = " by ".join(f"{side:.3g}" for side in np.ptp(outline, axis=0))
    mass = result.model.body(name).mass[0]
    print(f"{name}: {is_object.sum():,} splats, {size} m, {len(hulls)} convex pieces, {mass:.3g} kg")
    print("no surface lies around it, so no hole was filled" if support is None else "filled the hole beneath it")
    if widened:
        print("it would topple on its own underside, so its colliders have a wider foot")
    if ground is None:
        print(f"no collider lay beneath it, so it stands on the hidden board {name}/board")
    _warn_of_overlaps(result.model, name)
    print(f"wrote {out / SCENE_FILE}, and {out / _PICTURE} to judge it by")


def _site_in_box(scene: Scene, data: mujoco.MjData, given: str | None, box: Box) -> str:
    sites = list(scene.splats)
    if given is None and len(sites) > 1:
        scans = {site: Pose.of_site(data, site).to_world(splats) for site, splats in scene.splats.items()}
        sites = [site for site in sites if in_box(scans[site], box).any()] or sites[:1]
    return scan_site(scene, sites, given)


def _mended(rest: render.Splats, support: Support, outline: np.ndarray) -> render.Splats:
    """Return the scan with a new surface where the object stood."""
    hole = outline[:, :2] + _HOLE_MARGIN * np.ptp(outline[:, :2], axis=0) * np.array([[-1], [1]])
    in_hole = ((rest.means[:, :2] > hole[0]) & (rest.means[:, :2] < hole[1])).all(1)
    kept = rest[~(in_hole & (np.abs(support.heights(rest.means)) <= support.thickness))]
    return render.concatenate([kept, fill_hole(kept, support, hole)])


def _collider_under(model: mujoco.MjModel, data: mujoco.MjData, foot: np.ndarray) -> float | None:
    """Find the height of the highest fixed collider whose top is near a point."""
    tops = []
    for geom in fixed_colliders(model):
        faces = half_spaces(model, data, geom)
        upward = faces[faces[:, 2] > 0.5]
        top = np.min(-(upward[:, :2] @ foot[:2] + upward[:, 3]) / upward[:, 2], initial=np.inf)
        if abs(top - foot[2]) < _RESTING_GAP and (faces @ [*foot[:2], top, 1]).max() < 1e-6:
            tops.append(float(top))
    return max(tops, default=None)


def _add_body(spec: mujoco.MjSpec, name: str, density: float, middle: np.ndarray, pieces: list[np.ndarray]) -> None:
    body = spec.worldbody.add_body(name=name, pos=middle)
    body.add_freejoint(name=name)
    scene_files.add_scan_site(body, name)
    for number, vertices in enumerate(pieces):
        piece = f"{name}/piece_{number}"
        spec.add_mesh(name=piece, uservert=(vertices - middle).ravel(), maxhullvert=_HULL_VERTICES, scale=[1, 1, 1])
        # A density would give way to a mass in the scene's defaults.
        mass = density * ConvexHull(vertices).volume
        _hide_and_collide(body.add_geom(name=piece, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=piece, mass=mass))


def _add_board(spec: mujoco.MjSpec, name: str, outline: np.ndarray, top: float) -> None:
    size = np.append(np.ptp(outline[:, :2], axis=0) / 2, 0) + _BOARD
    position = np.append(outline[:, :2].mean(0), top - size[2])
    board = spec.worldbody.add_geom(name=f"{name}/board", type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=position)
    _hide_and_collide(board)


def _hide_and_collide(geom: mujoco.MjsGeom) -> None:
    geom.group = HIDDEN_GROUP
    geom.contype = 1
    geom.conaffinity = 1


def _warn_of_overlaps(model: mujoco.MjModel, name: str) -> None:
    contacts = posed(model, home_keyframe(model)).contact
    is_own = model.geom_bodyid[contacts.geom] == model.body(name).id
    others = np.unique(contacts.geom[~is_own & (is_own.any(1) & (contacts.dist < -0.003))[:, None]])
    if len(others):
        listed = ", ".join(model.geom(geom).name or f"geom {geom}" for geom in others)
        print(f"WARNING it starts inside {listed}. If those stand for it, cut first and `mjxsim collide` afterwards")


def _views(before: Scene, after: Scene, name: str, outline: np.ndarray) -> list[np.ndarray]:
    """Draw the object from two sides: as it was, as it is with its colliders, and raised."""
    body = after.model.body(name)
    old = Pictures.by_spectator(before)
    new = Pictures.by_spectator(after, np.flatnonzero(after.model.geom_bodyid == body.id))
    old_data = posed(old.model, home_keyframe(old.model))
    new_data = posed(new.model, home_keyframe(new.model))
    raised = posed(new.model, home_keyframe(new.model))
    size = np.ptp(outline, axis=0).max()
    raised.joint(name).qpos[2] += size / 2
    mujoco.mj_forward(new.model, raised)

    target = outline.mean(0) + np.array([0, 0, size / 5])
    rows = []
    for side in (1, -1):
        eye = target + size * np.array([1.1 * side, -1.1 * side, 0.8])
        old.aim(old_data, eye, target)
        new.aim(new_data, eye, target)
        new.aim(raised, eye, target)
        row = {"before": old.plain(old_data), "colliders": new.outlined(new_data), "raised": new.plain(raised)}
        rows.append(labelled_row(row))
    return rows
