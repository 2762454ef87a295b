"""What `check` reports about a scene."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import mujoco
import numpy as np
from scipy.spatial import KDTree

import render
from mjxsim.keyframes import posed
from mjxsim.physics.model.elements import element
from mjxsim.physics.state import State
from mjxsim.scans.geoms import NEAR, colliders, face_areas, near_colliders, sample_triangles, world_triangles
from mjxsim.scene import Scene
from mjxsim.sim import Sim
from mjxsim.tools.wander import Wander
from render.scene.parts import drawn_geoms
from render.scene.shapes import face_normals
from render.tools.planes import extent
from render.tools.survey import Survey

_STEPS = 10
_SUBSTEPS = 50
_PARITY = 1e-3  # metres or radians
_MOST_ITERATIONS = 20
_ROOM_SIZES = (1.5, 60.0)  # plausible metres across
_OBJECT_SIZES = (0.02, 5.0)
_LARGEST_GAP_MM = 10
_MOST_LISTED = 6  # hidden geoms of one scan; more are summed up
_NEARBY = 0.15  # metres from a collider, within which a scan's surface belongs to it
_SURFACE_SAMPLES = 2000
_NEIGHBOURS = 16  # splats that give the scan's height at a sample
_UPWARD = 0.7  # the least z of the normal of a face that things rest on


class Finding(NamedTuple):
    fine: bool
    text: str


def physics(scene: Scene, keyframe: str | None) -> Iterator[Finding]:
    """Yield the engine, its parity with C MuJoCo while the actuators move, and settings that cost time."""
    model = scene.model
    if model.nv == 0:
        yield Finding(True, "physics: nothing in the scene moves")
        return
    try:
        sim = Sim(scene, 1, _SUBSTEPS, keyframe)
    except ValueError as error:
        yield Finding(False, f"physics: {error}")
        return
    engine = f'engine: physics="auto" takes "{sim.physics}" here, since {sim._physics.reason}'
    if sim.physics == "mjx" and jax.default_backend() == "cpu":
        engine += '. A brief job takes "mujoco", which starts sooner'
    yield Finding(True, engine)
    data = posed(model, keyframe)
    state = sim.reset(jax.random.key(0))
    wander = Wander(model, keyframe, 1)
    iterations_needed = 1
    for step in range(_STEPS):
        ctrl = wander(step * sim.dt)
        state = sim.step(state, ctrl)
        data.ctrl = ctrl[0]
        for _ in range(_SUBSTEPS):
            mujoco.mj_step(model, data)
            iterations_needed = max(iterations_needed, int(data.solver_niter.max()))
    yield _parity(model, data, state)
    if sim.physics != "mujoco":  # which solves each world by itself
        yield _solver_limits(model, iterations_needed)


def _parity(model: mujoco.MjModel, data: mujoco.MjData, state: State) -> Finding:
    if state.diverged[0]:
        return Finding(False, "parity: the scene diverged; lower the timestep, or move apart the geoms that overlap")
    errors = np.zeros(model.nv)
    mujoco.mj_differentiatePos(model, errors, 1, data.qpos, np.array(state.data.qpos[0], float))
    worst = int(np.abs(errors).argmax())
    error = abs(errors[worst])
    text = f"parity: {error:.1e} (m or rad) from C MuJoCo after {_STEPS * _SUBSTEPS} steps"
    return Finding(error < _PARITY, f"{text}, at {element(model, 'dof', worst)}")


def _solver_limits(model: mujoco.MjModel, needed: int) -> Finding:
    limits = f"solver: iterations={model.opt.iterations}, ls_iterations={model.opt.ls_iterations}"
    if max(model.opt.iterations, model.opt.ls_iterations) <= _MOST_ITERATIONS:
        return Finding(True, f"{limits}; C needed {needed}")
    option = f'<option iterations="{np.clip(2 * needed, 8, _MOST_ITERATIONS)}" ls_iterations="8"/>'
    return Finding(False, f"{limits} let one hard world hold up the batch; C needed {needed}, so try {option}")


def scans(scene: Scene, data: mujoco.MjData) -> Iterator[Finding]:
    """Tell whether each scan has a believable size, and lies on the hidden geoms that collide for it."""
    for site, splats in scene.splats.items():
        if len(splats) == 0:
            yield Finding(False, f"scale: scan {site!r} holds no splats")
            continue
        yield _scale(site, splats)
        hidden = _hidden_colliders(scene.model, site)
        if len(hidden) == 0:
            yield Finding(True, f"gap: scan {site!r} has no colliders, so it is only drawn; see `mjxsim collide`")
            continue
        solid = splats.means[splats.opacities >= min(0.3, np.median(splats.opacities))]
        if site != "world":
            solid = solid @ data.site(site).xmat.reshape(3, 3).T + data.site(site).xpos[None]
        tree = KDTree(solid)
        _, radius = extent(splats)
        if len(hidden) > _MOST_LISTED:
            share = near_colliders(scene.model, data, hidden, solid)
            text = f"{len(hidden)} hidden geoms stand for scan {site!r}; {share:.0%} of it lies within {NEAR} m of one"
            yield Finding(True, f"colliders: {text}")
            hidden = _lowest(data, hidden)
        for geom in hidden:
            yield _gap(scene.model, data, geom, site, tree, radius)


def _hidden_colliders(model: mujoco.MjModel, site: str) -> np.ndarray:
    """List the geoms that collide in place of the scan on this site."""
    body = 0 if site == "world" else int(model.site(site).bodyid[0])
    drawn = drawn_geoms(model)
    moves_with_scan = model.body_weldid[model.geom_bodyid] == model.body_weldid[body]
    # A link with meshes of its own does not stand for the scan that it is bolted to.
    on_drawn_link = np.isin(model.geom_bodyid, model.geom_bodyid[drawn]) & (model.geom_bodyid != body)
    candidates = np.flatnonzero(moves_with_scan & ~on_drawn_link)
    return np.setdiff1d(np.intersect1d(candidates, colliders(model)), drawn)


def _lowest(data: mujoco.MjData, geoms: np.ndarray) -> np.ndarray:
    """Return the floor of a room's colliders, whose gap shows whether they still lie where the scan does."""
    return geoms[data.geom_xpos[geoms, 2].argmin(keepdims=True)]


def _scale(site: str, splats: render.Splats) -> Finding:
    survey = Survey(splats)
    kind = "a room" if survey.inside else "an object"
    smallest, largest = _ROOM_SIZES if survey.inside else _OBJECT_SIZES
    across = 2 * survey.radius
    text = f"scale: scan {site!r} looks like {kind}, {across:.3g} m across"
    if smallest <= across <= largest:
        return Finding(True, text)
    return Finding(False, f"{text}, which is implausible; set its scale with `mjxsim align`")


def _gap(model: mujoco.MjModel, data: mujoco.MjData, geom: int, site: str, scan: KDTree, radius: float) -> Finding:
    name = element(model, "geom", geom)
    points, normals = _sample_surface(model, data, geom, radius)
    distances, nearest = scan.query(points, list(range(1, min(_NEIGHBOURS, scan.n) + 1)))
    heights = np.median(np.einsum("nkd,nd->nk", scan.data[nearest] - points[:, None], normals), 1)
    near = distances[:, 0] < _NEARBY
    if near.mean() < 0.02:
        return Finding(False, f"gap: scan {site!r} has no surface within {_NEARBY} m of hidden {name}")
    low, gap, high = 1e3 * np.percentile(heights[near], [25, 50, 75])
    side = "outside" if gap > 0 else "inside"
    spread = f"quartiles {low:+.1f} and {high:+.1f}; near {near.mean():.0%} of it"
    text = f"gap: scan {site!r} lies {abs(gap):.1f} mm {side} hidden {name} ({spread})"
    return Finding(abs(gap) <= _LARGEST_GAP_MM, text)


def _sample_surface(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sample random points (N, 3) on a collider, and their normals."""
    faces = world_triangles(model, data, geom, radius, hull=True)
    areas = face_areas(faces)
    is_static = model.body_weldid[model.geom_bodyid[geom]] == 0
    upward = face_normals(faces)[:, 2] > _UPWARD
    if is_static and upward.any():
        areas = np.where(upward, areas, 0)  # things rest on its top, and a scan seldom holds its underside
    points, normals, _ = sample_triangles(faces, areas, _SURFACE_SAMPLES)
    return points, normals
