"""What `check` reports about a scene."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import mujoco
import numpy as np
from scipy.spatial import KDTree

import render
from mjxsim.keyframes import posed
from mjxsim.physics.features import element, uncovered
from mjxsim.scene import Scene
from mjxsim.sim import Sim
from mjxsim.tools.geoms import colliders, triangles
from mjxsim.tools.wander import Wander
from render.scene.parts import drawn_geoms
from render.scene.shapes import face_normals
from render.tools.planes import extent
from render.tools.survey import Survey

_STEPS, _SUBSTEPS = 10, 50
_PARITY = 1e-3  # metres or radians
_ITERATIONS, _SLOTS = 20, 1000
_ROOM, _THING = (1.5, 60.0), (0.02, 5.0)  # plausible metres across
_GAP, _NEARBY = 0.01, 0.15  # metres


class Finding(NamedTuple):
    fine: bool
    text: str


def physics(scene: Scene, keyframe: str | None) -> Iterator[Finding]:
    """Parity with C MuJoCo while the actuators move, and settings that cost time."""
    model, data = scene.model, posed(scene.model, keyframe)
    if model.nv == 0:
        yield Finding(True, "physics: nothing in the scene moves")
        return
    try:
        sim = Sim(scene, 1, _SUBSTEPS, keyframe)
    except ValueError as error:
        yield Finding(False, f"physics: {error}")
        return
    state, wander, needed = sim.reset(jax.random.key(0)), Wander(model, keyframe, 1), 1
    for count in range(_STEPS):
        state, data.ctrl = sim.step(state, ctrl := wander(count * sim.dt)), ctrl[0]
        for _ in range(_SUBSTEPS):
            mujoco.mj_step(model, data)
            needed = max(needed, int(data.solver_niter.max()))
    mujoco.mj_differentiatePos(model, errors := np.zeros(model.nv), 1, data.qpos, np.array(state.data.qpos[0], float))
    worst = int(np.abs(errors).argmax())
    text = f"parity: {abs(errors[worst]):.1e} (m or rad) from C MuJoCo after {_STEPS * _SUBSTEPS} steps"
    if state.diverged[0]:
        yield Finding(False, "parity: the scene diverged; lower the timestep, or move apart the geoms that overlap")
    else:
        yield Finding(abs(errors[worst]) < _PARITY, f"{text}, at {element(model, 'dof', worst)}")

    limits = f"solver: iterations={model.opt.iterations}, ls_iterations={model.opt.ls_iterations}"
    if max(model.opt.iterations, model.opt.ls_iterations) > _ITERATIONS:
        advice = f'<option iterations="{min(max(2 * needed, 8), _ITERATIONS)}" ls_iterations="8"/>'
        yield Finding(False, f"{limits} let one hard world hold up the batch; C needed {needed}, so try {advice}")
    else:
        yield Finding(True, f"{limits}; C needed {needed}")
    if slow := uncovered(model):
        yield Finding(False, f"speed: {', '.join(slow)} put the model on MJX's own stages, which are many times slower")
    if (slots := state.data._impl.contact.dist.shape[1]) > _SLOTS:
        yield Finding(False, f"speed: {slots:,} possible contacts; rule pairs out with contype and conaffinity")


def scans(scene: Scene, data: mujoco.MjData) -> Iterator[Finding]:
    """Whether each scan has a believable size, and lies on the hidden geoms that collide for it."""
    model = scene.model
    for site, splats in scene.splats.items():
        if len(splats) == 0:
            yield Finding(False, f"scale: scan {site!r} holds no splats")
            continue
        body = 0 if site == "world" else int(model.site(site).bodyid[0])
        yield _scale(site, splats)
        solid = splats.means[splats.opacities >= min(0.3, np.median(splats.opacities))]
        if site != "world":
            solid = solid @ data.site(site).xmat.reshape(3, 3).T + data.site(site).xpos[None]
        # A link with meshes of its own does not stand for the scan that it is bolted to.
        bare = ~np.isin(model.geom_bodyid, model.geom_bodyid[drawn_geoms(model)]) | (model.geom_bodyid == body)
        proxies = np.flatnonzero(bare & (model.body_weldid[model.geom_bodyid] == model.body_weldid[body]))
        tree, reach = KDTree(solid), extent(splats)[1]
        if not len(hidden := np.setdiff1d(np.intersect1d(proxies, colliders(model)), drawn_geoms(model))):
            yield Finding(True, f"gap: none, since no hidden geom collides for scan {site!r}; a scan never does")
        for geom in hidden:
            yield _gap(model, data, geom, site, tree, reach)


def _scale(site: str, splats: render.Splats) -> Finding:
    survey = Survey(splats)
    kind, (least, most) = ("a room", _ROOM) if survey.inside else ("an object", _THING)
    text = f"scale: scan {site!r} looks like {kind}, {2 * survey.radius:.3g} m across"
    fine = least <= 2 * survey.radius <= most
    return Finding(fine, text if fine else f"{text}, which is implausible; set its scale with `mjxsim align`")


def _gap(model: mujoco.MjModel, data: mujoco.MjData, geom: int, site: str, scan: KDTree, reach: float) -> Finding:
    corners = triangles(model, geom, reach, hull=True) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
    normals = face_normals(corners)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    if model.body_weldid[model.geom_bodyid[geom]] == 0 and (normals[:, 2] > 0.7).any():
        areas *= normals[:, 2] > 0.7  # things rest on its top, and a scan seldom holds its underside
    rng = np.random.default_rng(0)
    faces = rng.choice(len(areas), 2000, p=areas / areas.sum())
    points = np.einsum("nc,ncd->nd", rng.dirichlet(np.ones(3), len(faces)), corners[faces])
    distances, nearest = scan.query(points, list(range(1, min(16, scan.n) + 1)))
    heights = np.median(np.einsum("nkd,nd->nk", scan.data[nearest] - points[:, None], normals[faces]), 1)
    name, near = element(model, "geom", geom), distances[:, 0] < _NEARBY
    if near.mean() < 0.02:
        return Finding(False, f"gap: scan {site!r} has no surface within {_NEARBY} m of hidden {name}")
    low, gap, high = 1e3 * np.percentile(heights[near], [25, 50, 75])
    text = f"gap: scan {site!r} lies {abs(gap):.1f} mm {'outside' if gap > 0 else 'inside'} hidden {name}"
    return Finding(
        abs(gap) <= 1e3 * _GAP, f"{text} (quartiles {low:+.1f} and {high:+.1f}; near {near.mean():.0%} of it)"
    )
