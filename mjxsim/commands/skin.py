"""`mjxsim skin`: put the splats of a scanned robot on its links, in place of its meshes."""

from pathlib import Path

import mujoco
import numpy as np

from mjxsim.commands.scan_flags import scan_site
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.frames import Pose
from mjxsim.scans.geoms import HIDDEN_GROUP
from mjxsim.scans.skinning import deal
from mjxsim.scene import Scene, load_scene
from mjxsim.tools import scene_files
from mjxsim.tools.scene_files import SCENE_FILE
from mjxsim.tools.sheets import Pictures, labelled_row, write_sheet
from render.common.errors import UserError
from render.common.files import require_free
from render.common.progress import waiting
from render.scene.parts import drawn_geoms

_PICTURE = "skin.png"
_WELL_ALIGNED = 0.008  # metres, the median from a splat to its link
_OTHER_POSE = 0.5  # radians by which the picture turns each hinge
_MOST_REACH = 0.25  # metres


def skin(
    scene_file: str, /, *, site: str | None = None, keyframe: str | None = None, out: Path, reach: float = 0.02
) -> None:
    """Deal a scanned robot's splats to its links, and hide its meshes. The rest of the scan stays where it is.

    Args:
        scene_file: An MJCF file with the robot, and its scan aligned over it.
        site: The site that carries the scan; needed if there are several.
        keyframe: The pose in which the robot was scanned. If unset, home, or else the first.
        out: A new folder, for the scene with copies of its files and a picture.
        reach: The metres from the robot's meshes within which a splat is the robot's.
    """
    require_free(out)
    if not 0 < reach <= _MOST_REACH:
        raise UserError(f"--reach must be above 0 metres and at most {_MOST_REACH}, not {reach:g}")
    scene = load_scene(scene_file)
    model = scene.model
    site = scan_site(scene, list(scene.splats), site)
    keyframe = keyframe or home_keyframe(model)
    data = posed(model, keyframe)
    links = _links(model)
    scan = Pose.of_site(data, site).to_world(scene.splats[site])

    with waiting("finding the link that each splat lies on"):
        bodies, distances = deal(model, data, scan, links, reach)
    skinned = np.unique(bodies[bodies >= 0])
    if len(skinned) == 0:
        raise UserError(
            f"the scan on site {site!r} does not lie within {reach:g} m of the robot. Put it over the robot "
            "with `mjxsim align`, and give the pose of the scan as --keyframe"
        )
    sites = {int(body): f"{model.body(body).name or body}/skin" for body in skinned}
    splats = scene.splats | {site: scene.splats[site][bodies < 0]}
    splats |= {name: Pose.of_body(data, body).to_local(scan[bodies == body]) for body, name in sites.items()}
    edited = scene._edited(lambda spec: _swap_meshes_for_sites(spec, sites))
    with scene_files.new_folder(out) as folder:
        result = scene_files.write_scene(scene_files.with_splats(edited, splats), folder)
        write_sheet(folder / _PICTURE, _views(scene, result, keyframe, scan.means[bodies >= 0]))

    gap = np.median(distances[bodies >= 0])
    print(f"dealt {(bodies >= 0).sum():,} of {len(scan):,} splats to {len(skinned)} links")
    print(f"they lie a median {1e3 * gap:.1f} mm from the meshes")
    if gap > _WELL_ALIGNED:
        print("WARNING that is far; check the scan's alignment, and the joints' angles in the keyframe")
    bare = [model.body(body).name or str(body) for body in np.setdiff1d(links, skinned)]
    if bare:
        print(f"WARNING the scan does not cover {', '.join(bare)}, whose meshes are still drawn")
    print(f"wrote {out / SCENE_FILE}, and {out / _PICTURE} to judge it by")


def _links(model: mujoco.MjModel) -> np.ndarray:
    """List the drawn bodies of every tree that has a hinge, a slide or a ball joint."""
    roots = model.body_rootid[model.jnt_bodyid[model.jnt_type != mujoco.mjtJoint.mjJNT_FREE]]
    links = np.intersect1d(np.flatnonzero(np.isin(model.body_rootid, roots)), model.geom_bodyid[drawn_geoms(model)])
    if len(links) == 0:
        raise UserError("the scene has no robot whose meshes are drawn, and so no links to deal splats to")
    return links


def _swap_meshes_for_sites(spec: mujoco.MjSpec, sites: dict[int, str]) -> None:
    drawn = drawn_geoms(spec.compile())  # which also numbers the spec's elements, until one is added
    bodies = {body.id: body for body in spec.bodies}
    for geom in [geom for link in sites for geom in bodies[link].geoms if geom.id in drawn]:
        geom.group = HIDDEN_GROUP
    for link, name in sites.items():
        scene_files.add_scan_site(bodies[link], name)


def _views(before: Scene, after: Scene, keyframe: str | None, points: np.ndarray) -> list[np.ndarray]:
    """Draw the meshes and the splats, in the scanned pose and in two others."""
    meshes = Pictures.by_spectator(scene_files.with_splats(before, {}))
    splats = Pictures.by_spectator(after)
    target = (points.min(0) + points.max(0)) / 2
    eye = target + np.ptp(points, axis=0).max() * np.array([1.0, -1.0, 0.5])
    rows = []
    for label, pictures in (("meshes", meshes), ("splats", splats)):
        model = pictures.model
        row = {}
        for pose, turn in (("as scanned", 0), ("turned one way", _OTHER_POSE), ("and the other", -_OTHER_POSE)):
            data = posed(model, keyframe)
            data.qpos[model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]] += turn
            mujoco.mj_forward(model, data)
            pictures.aim(data, eye, target)
            row[f"{label}, {pose}"] = pictures.plain(data)
        rows.append(labelled_row(row))
    return rows
