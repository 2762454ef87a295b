"""Enlarged scenes: the same picture from ten times the splats, or from at least ten times the triangles."""

import dataclasses
from pathlib import Path

import mujoco
import numpy as np

import mjxsim
import render
from mjxsim.scenes import BUILT_IN
from render.common.mjcf import read_spec
from render.maths.rotations import apply, to_matrix

FACTOR = 10
_COLOR_NOISE = 0.05  # the standard deviation added to the constant term of a splat's harmonics


def more_splats(scene: mjxsim.Scene) -> mjxsim.Scene:
    """Return the scene with each splat split into ten smaller ones, of nearly its colour."""
    rng = np.random.default_rng(0)
    return mjxsim.Scene(scene.model, {site: _split(splats, rng) for site, splats in scene.splats.items()})


def more_triangles(scene: mjxsim.Scene, source: str) -> mjxsim.Scene:
    """Return the scene with each triangle of a mesh cut in eleven, and primitives over three times as fine each way.

    Args:
        scene: The scene to enlarge.
        source: The MJCF file or built-in name that it was loaded from.
    """
    spec = BUILT_IN[source]()[0] if source in BUILT_IN else read_spec(Path(source))
    for name in ("numslices", "numstacks", "numquads"):
        finer = getattr(scene.model.vis.quality, name) * FACTOR**0.5
        setattr(spec.visual.quality, name, 2 * int(np.ceil(finer / 2)))  # rounded up to an even number
    for index, mesh in enumerate(spec.meshes):
        _subdivide(mesh, scene.model, index)
    return mjxsim.Scene(spec.compile(), scene.splats)


def _split(splats: render.Splats, rng: np.random.Generator) -> render.Splats:
    """Split each splat into children that together have its covariance, and cover as much."""
    shrink = FACTOR ** (-1 / 3)
    children = splats[np.repeat(np.arange(len(splats)), FACTOR)]
    offsets = rng.standard_normal(children.scales.shape, np.float32) * children.scales * (1 - shrink**2) ** 0.5
    children.sh[:, 0] += _COLOR_NOISE * rng.standard_normal((len(children), 3), np.float32)
    return dataclasses.replace(
        children,
        means=children.means + apply(to_matrix(children.quats), offsets),
        scales=children.scales * shrink,
        opacities=children.opacities / (FACTOR * shrink**2),
    )


def _subdivide(mesh: mujoco.MjsMesh, model: mujoco.MjModel, index: int) -> None:
    """Replace `mesh` with a finer copy of the compiled mesh `index`."""
    first_face = model.mesh_faceadr[index]
    faces = model.mesh_face[first_face : first_face + model.mesh_facenum[index]] + model.mesh_vertadr[index]
    # The compiler moved the mesh to its own centre and axes, and this moves it back.
    corners = apply(to_matrix(model.mesh_quat[index]), model.mesh_vert[faces]) + model.mesh_pos[index]
    fine_corners = np.einsum("pck,tkd->tpcd", _eleven_pieces(), corners).reshape(-1, 3).astype(np.float32)
    # Seen as 12 bytes, a vertex is one value, so `unique` welds equal ones.
    vertices, fine_faces = np.unique(fine_corners.view("V12"), return_inverse=True)

    mesh.name = model.mesh(index).name
    mesh.uservert = vertices.view(np.float32)
    mesh.userface = fine_faces.ravel()
    # The file's scale and reference pose are in the vertices already.
    mesh.file = ""
    mesh.content_type = ""
    mesh.scale = np.ones(3)
    mesh.refpos = np.zeros(3)
    mesh.refquat = np.array([1.0, 0, 0, 0])


def _eleven_pieces() -> np.ndarray:
    """Return (11, 3, 3) barycentric corners: a triangle cut in nine, with one of those cut in three."""
    corner = np.eye(3)
    upright = [corner[i] + corner[j] + corner for i in range(3) for j in range(i, 3)]
    *inverted, last = [corner[i] + 1 - corner for i in range(3)]
    thirds = [np.array([last[i], last[(i + 1) % 3], last.mean(0)]) for i in range(3)]
    return np.array(upright + inverted + thirds) / 3
