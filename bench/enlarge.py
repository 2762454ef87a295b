"""The same scene with ten times the splats, or at least ten times the triangles."""

import dataclasses

import mujoco
import numpy as np

import mjxsim
import render
from mjxsim.scenes import BUILT_IN
from render.maths.rotations import apply, to_matrix

FACTOR = 10


def more_splats(scene: mjxsim.Scene) -> mjxsim.Scene:
    """Each splat becomes ten smaller ones, drawn from it, with its colour give or take a little."""
    rng, shrink = np.random.default_rng(0), FACTOR ** (-1 / 3)

    def split(splats: render.Splats) -> render.Splats:
        s = splats[np.repeat(np.arange(len(splats)), FACTOR)]
        offsets = rng.standard_normal(s.scales.shape, np.float32) * s.scales * (1 - shrink**2) ** 0.5
        s.sh[:, 0] += 0.05 * rng.standard_normal((len(s), 3), np.float32)
        opacities = s.opacities / (FACTOR * shrink**2)
        return dataclasses.replace(
            s, means=s.means + apply(to_matrix(s.quats), offsets), scales=s.scales * shrink, opacities=opacities
        )

    return mjxsim.Scene(scene.model, {site: split(splats) for site, splats in scene.splats.items()})


def more_triangles(scene: mjxsim.Scene, source: str) -> mjxsim.Scene:
    """Each triangle of a mesh becomes eleven, and primitives get a grid over three times as fine each way."""
    spec, model = BUILT_IN[source]()[0] if source in BUILT_IN else mujoco.MjSpec.from_file(source), scene.model
    for name in ("numslices", "numstacks", "numquads"):
        setattr(spec.visual.quality, name, 2 * int(np.ceil(getattr(model.vis.quality, name) * FACTOR**0.5 / 2)))
    for index, mesh in enumerate(spec.meshes):
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]] + model.mesh_vertadr[index]
        corners = apply(to_matrix(model.mesh_quat[index]), model.mesh_vert[faces]) + model.mesh_pos[index]
        fine = np.einsum("pck,tkd->tpcd", _pieces(), corners).reshape(-1, 3).astype(np.float32)
        vertices, fine_faces = np.unique(fine.view("V12"), return_inverse=True)
        mesh.name, mesh.file, mesh.content_type, mesh.scale = model.mesh(index).name, "", "", np.ones(3)
        mesh.refpos, mesh.refquat = np.zeros(3), np.array([1.0, 0, 0, 0])
        mesh.uservert, mesh.userface = vertices.view(np.float32), fine_faces.ravel()
    return mjxsim.Scene(spec.compile(), scene.splats)


def _pieces() -> np.ndarray:
    """(11, 3, 3) barycentric corners: a triangle cut in nine, with one of those cut in three."""
    unit = np.eye(3)
    upright = [unit[i] + unit[j] + unit for i in range(3) for j in range(i, 3)]
    *inverted, last = [unit[i] + 1 - unit for i in range(3)]
    thirds = [np.array([last[i], last[(i + 1) % 3], last.mean(0)]) for i in range(3)]
    return np.array(upright + inverted + thirds) / 3
