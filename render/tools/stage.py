"""Model's geoms and scans in a viser page. Nodes are named by number, since users' names may hold "/"."""

import mujoco
import numpy as np
import viser
from scipy.spatial.transform import Rotation

from render.maths import harmonics, rotations
from render.scene.parts import geom_rgba
from render.scene.solids import triangles
from render.splats import Splats
from render.tools.own_pages import only_for_own_pages

_COLLIDER_COLOUR = (1.0, 0.0, 1.0)


def open_page(host: str, port: int, model: mujoco.MjModel, data: mujoco.MjData) -> viser.ViserServer:
    """Open a server whose browser looks from the scene's first fixed camera, if it has one."""
    with only_for_own_pages(host):
        server = viser.ViserServer(host, port, "mjxsim", verbose=False)
    server.gui.configure_theme(show_share_button=False, show_logo=False)
    camera = server.initial_camera
    camera.look_at = model.stat.center
    fixed = np.flatnonzero(model.cam_bodyid == 0)
    if len(fixed):
        camera.position = data.cam_xpos[fixed[0]]
    else:
        camera.position = model.stat.center + model.stat.extent * np.array([0.5, -0.5, 0.3])
    return server


def add_geom(
    server: viser.ViserServer, layer: str, model: mujoco.MjModel, geom: int, as_collider: bool = False
) -> viser.MeshHandle:
    corners = triangles(model, geom, model.stat.extent, hull=as_collider).reshape(-1, 3)
    vertices, faces = np.unique(corners.astype(np.float32), axis=0, return_inverse=True)
    return server.scene.add_mesh_simple(
        f"/{layer}/{geom}",
        vertices,
        faces.reshape(-1, 3),
        color=_COLLIDER_COLOUR if as_collider else geom_rgba(model)[geom, :3],
        wireframe=as_collider,
        opacity=0.35 if as_collider else None,
        flat_shading=not as_collider,
        cast_shadow=False,
    )


def add_scan(server: viser.ViserServer, node: str, splats: Splats, scale: float = 1.0) -> viser.GaussianSplatHandle:
    """Add a scan in its base colours alone."""
    axes = rotations.to_matrix(splats.quats) * splats.scales[:, None]
    return server.scene.add_gaussian_splats(
        node,
        centers=splats.means,
        covariances=axes @ axes.swapaxes(1, 2),
        rgbs=np.clip(splats.sh[:, 0] * harmonics.C0 + 0.5, 0, 1),
        opacities=splats.opacities[:, None],
        scale=scale,
    )


def wxyz(matrix: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(np.array(matrix).reshape(3, 3)).as_quat(scalar_first=True)


def move(node: viser.SceneNodeHandle, position: np.ndarray, matrix: np.ndarray) -> None:
    node.position = np.array(position)
    node.wxyz = wxyz(matrix)
