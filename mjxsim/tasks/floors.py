"""Making any scene fit to drive in: a floor that is not under a table's plane, and colliders for its scan."""

import warnings

import mujoco
import numpy as np

import render
from mjxsim.keyframes import posed
from mjxsim.scans.colliders import make_colliders
from mjxsim.scans.colliders.result import has_made_floor
from mjxsim.scans.frames import Pose, fixed_sites
from mjxsim.scans.geoms import Geom, fixed_colliders, near_colliders
from mjxsim.scene import Scene
from render.tools.main_part import in_main_part

_RAISED = 0.1  # metres over the floor
_KNEE_HEIGHT = 0.6  # metres; under it lies most of what a base can run into
_LEAST_COVERED = 0.5  # of the floor's splats, and of those under that height
_BOARD = 0.001  # metres, half the thickness of what replaces a plane


def drivable(scene: Scene, prefix: str) -> Scene:
    """Give a scene colliders for its floor and for what is on it. The names of any new ones begin with `prefix`."""
    data = posed(scene.model, None)
    scans = [Pose.of_site(data, site).to_world(scene.splats[site]) for site in fixed_sites(scene)]
    if not sum(map(len, scans)):
        return scene
    scan = render.concatenate(scans)
    scan = scan[in_main_part(scan.means)]
    floor = np.percentile(scan.means[:, 2], 2)
    scene = _without_raised_planes(scene, data, floor)

    if has_made_floor(scene.model):  # The user may have chosen a part of the scan, with --box.
        return scene
    heights = scan.means[:, 2] - floor
    bands = [scan.means[heights < _RAISED], scan.means[(heights >= _RAISED) & (heights < _KNEE_HEIGHT)]]
    data = posed(scene.model, None)
    geoms = fixed_colliders(scene.model)
    if all(near_colliders(scene.model, data, geoms, band) >= _LEAST_COVERED for band in bands if len(band)):
        return scene
    warnings.warn(
        "the scan has no colliders near its floor, so they are made now; to see them, and to make them only once, "
        "include the result of `mjxsim collide`",
        stacklevel=1,
    )
    colliders = make_colliders(render.concatenate(scans))
    return scene._edited(lambda spec: colliders.attach_to(spec, prefix))


def _without_raised_planes(scene: Scene, data: mujoco.MjData, floor: float) -> Scene:
    """Turn each plane that stands for a table into a board of its drawn size, since a plane fills all beneath it."""
    model = scene.model
    faces_up = (model.geom_type == Geom.mjGEOM_PLANE) & (data.geom_xmat[:, 8] > 0.9)
    raised = faces_up & (data.geom_xpos[:, 2] > floor + _RAISED) & model.geom_size[:, :2].all(1)
    if not raised.any():
        return scene

    def make_boards(spec: mujoco.MjSpec) -> None:
        spec.compile()  # which numbers the geoms
        for geom in [geom for geom in spec.geoms if geom.id in np.flatnonzero(raised)]:
            geom.type = Geom.mjGEOM_BOX
            geom.size[2] = _BOARD

    return scene._edited(make_boards)
