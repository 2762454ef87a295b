"""Colliders of a robot: convex pieces for the fingers, by CoACD, and which geoms touch which."""

import importlib.metadata
from collections.abc import Iterable

import coacd
import mujoco
import numpy as np
import trimesh

from mjxsim.robots.hand import Surface, approach_of, geoms_of_hand, is_finger
from mjxsim.robots.parts import Parts
from mjxsim.scans.geoms import HIDDEN_GROUP, colliders, corners, world_triangles
from render.common.cache import cached

_CONVEX_ENOUGH = 0.75  # of its hull's volume
_MOST_PIECES = 8
_HULL_VERTICES = 48
_SEARCH = {"threshold": 0.06, "resolution": 1000, "mcts_nodes": 10, "mcts_iterations": 40, "mcts_max_depth": 2}
_RESTING_GAP = 0.005  # metres over the table, within which a link that only turns about the upright never touches it
_FINGER_PRIORITY = 2  # over the object's


def split_fingers(spec: mujoco.MjSpec, parts: Parts) -> int:
    """Replace each concave collider of the fingers, fixed or moving, by convex pieces. Returns how many pieces."""
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    geoms = list(spec.geoms)
    pieces = 0
    for geom in _finger_geoms(model, data, parts):
        body = model.geom_bodyid[geom]
        faces = (world_triangles(model, data, geom) - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
        mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(faces))
        is_mesh = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH
        is_concave = is_mesh and abs(mesh.volume) < _CONVEX_ENOUGH * mesh.convex_hull.volume
        owner = spec.body(model.body(body).name)
        if is_concave or geom not in colliders(model):
            geoms[geom].contype = geoms[geom].conaffinity = 0  # It stays, since it may be what gives the body its mass.
            hulls = _convex_pieces(mesh) if is_concave else [mesh.convex_hull.vertices]
            for number, hull in enumerate(hulls):
                _add_piece(spec, owner, f"{owner.name}_piece_{geom}_{number}".replace("/", "_"), hull)
            pieces += len(hulls)
    return pieces


def _finger_geoms(model: mujoco.MjModel, data: mujoco.MjData, parts: Parts) -> list[int]:
    """List the geoms that an object may lie between: each such body's colliders, or without any, its visual geoms."""
    geoms = geoms_of_hand(model, parts)
    surface = Surface.of(model, data, geoms, hull=False)
    points = surface.seen_from(data, model.body(parts.hand).id)
    depths = points @ approach_of(model, parts, surface, points)
    moving = depths[is_finger(model, parts, surface.bodies)]
    forward = np.unique(surface.geoms[depths > (moving.min() + moving.max()) / 2])
    solid = colliders(model)
    return [geom for geom in forward if geom in solid or model.geom_bodyid[geom] not in model.geom_bodyid[solid]]


def _convex_pieces(mesh: trimesh.Trimesh) -> list[np.ndarray]:
    """Give each piece's vertices. They are cached, since a robot is placed many times and a finger takes seconds."""

    def split() -> list[np.ndarray]:
        coacd.set_log_level("error")
        pieces = coacd.run_coacd(coacd.Mesh(mesh.vertices, mesh.faces), max_convex_hull=_MOST_PIECES, **_SEARCH)
        return [vertices for vertices, _ in pieces]

    method = repr((importlib.metadata.version("coacd"), _MOST_PIECES, _SEARCH))
    return cached("fingers", [method.encode(), mesh.triangles.tobytes()], split)


def _add_piece(spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, vertices: np.ndarray) -> None:
    mesh = spec.add_mesh(name=name, file=f"{name}.stl", scale=[1, 1, 1])
    spec.assets = spec.assets | {mesh.file: trimesh.exchange.stl.export_stl(trimesh.convex.convex_hull(vertices))}
    piece = body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, group=HIDDEN_GROUP, mass=0)
    piece.pos = 0, 0, 0
    piece.quat = 1, 0, 0, 0
    piece.contype = 1


def set_contacts(spec: mujoco.MjSpec, parts: Parts) -> None:
    """Let the robot touch the table and loose things, with a firm grip, but not itself, which is slow to test."""
    model = spec.compile()
    root = model.body_rootid[model.body(parts.hand).id]
    of_hand = geoms_of_hand(model, parts)
    geoms = list(spec.geoms)
    for index in colliders(model):
        if model.body_rootid[model.geom_bodyid[index]] != root:
            continue
        geom = geoms[index]
        geom.contype = 1
        geom.conaffinity = 0
        if geom.meshname:
            spec.mesh(geom.meshname).maxhullvert = _HULL_VERTICES
        if index in of_hand:
            geom.priority = _FINGER_PRIORITY
            geom.condim = 4
            geom.friction = 1.0, 0.005, 0.0001
            geom.solref = 0.005, 1
            geom.solimp[:3] = 0.99, 0.999, 0.001
            geom.margin = 0


def free_from_table(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData, root: int, height: float) -> None:
    """Turn off the colliders of the links that lie on the table at the pose in `data`."""
    geoms = list(spec.geoms)
    own: Iterable[int] = (geom for geom in colliders(model) if model.body_rootid[model.geom_bodyid[geom]] == root)
    for geom in own:
        if corners(model, data, geom)[:, 2].min() < height + _RESTING_GAP:
            geoms[geom].contype = 0
