"""Viewer's page. Callbacks only queue their work, so one thread owns the model."""

import copy
import functools
import queue
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import viser
from scipy.spatial.transform import Rotation

import render
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.geoms import colliders
from mjxsim.scene import Scene
from mjxsim.tools.placement import Placement, placement, save_placements
from mjxsim.tools.sheets import picture_size
from render.common.names import names
from render.maths import rotations
from render.scene.parts import drawn_geoms
from render.tools import stage, upright

_Event = viser.GuiEvent | viser.TransformControlsEvent | viser.SceneClickEvent
_AS_PLACED = "as placed"
_PICTURE_SIDE = 320  # pixels


def _surface_depth(splats: render.Splats, origin: np.ndarray, direction: np.ndarray) -> float | None:
    """Find how far along a ray the splats have blocked half its light; None if they never do."""
    offsets = splats.means - origin[None]
    near = np.linalg.norm(np.cross(offsets, direction[None]), axis=1) < 3 * splats.scales.max(1)
    # In each splat's own frame, where it is a unit sphere.
    axes = rotations.to_matrix(splats.quats[near])
    scales = np.maximum(splats.scales[near], 1e-7)
    offset = rotations.apply_inverse(axes, offsets[near]) / scales
    step = rotations.apply_inverse(axes, direction[None]) / scales
    depth = rotations.dot(offset, step) / rotations.dot(step, step)
    miss_squared = ((offset - depth[:, None] * step) ** 2).sum(1)
    alpha = np.where(depth > 0, splats.opacities[near] * np.exp(-0.5 * miss_squared), 0)
    front_to_back = np.argsort(depth)
    transmittance = np.cumprod(1 - alpha[front_to_back])
    return next(iter(depth[front_to_back][transmittance < 0.5]), None)


class Viewer:
    """Scene in the browser. Nodes are named by number, since users' names may hold "/".

    Args:
        scene: What is shown.
        files: The scene's MJCF, and where Save writes it; None if it cannot be saved.
        host: The address to listen on.
        port: Likewise.
    """

    def __init__(self, scene: Scene, files: tuple[Path, Path] | None, host: str, port: int) -> None:
        self.files = files
        self.model = copy.copy(scene.model)
        self.model.site_sameframe = 0  # or MuJoCo would ignore a new pose
        self.data = posed(self.model, home_keyframe(self.model))
        self.scales = {site: placement(self.model, site).scale for site in scene.splats if site != "world"}
        self.scans = {site: s.transform(scale=1 / self.scales.get(site, 1)) for site, s in scene.splats.items()}
        self.moved: set[str] = set()
        self.dragged: str | None = None
        self.geoms: list[tuple[int, viser.MeshHandle]] = []
        self.clouds: dict[str, viser.GaussianSplatHandle] = {}
        self.handles: dict[str, viser.TransformControlsHandle] = {}
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.server = stage.open_page(host, port, self.model, self.data)
        self._add_geoms()
        self._add_scans()
        self._add_cameras()
        self._add_joints()
        self.url = f"http://{host}:{self.server.get_port()}"

    def serve(self) -> None:
        self._refresh()
        print(f"open {self.url}; Ctrl-C stops", flush=True)
        try:
            while True:
                self.jobs.get()()
                if self.jobs.empty():
                    self._refresh()
        finally:
            self.server.stop()

    def _later(self, job: Callable[..., None], *arguments: object) -> Callable[[_Event], None]:
        """Make a callback that queues job(event, *arguments)."""
        return lambda event: self.jobs.put(functools.partial(job, event, *arguments))

    def _add_geoms(self) -> None:
        self._add_layer("Robot and objects", drawn_geoms(self.model), as_colliders=False)
        self._add_layer("Colliders", colliders(self.model), as_colliders=True)

    def _add_layer(self, label: str, geoms: np.ndarray, as_colliders: bool) -> None:
        self._checkbox(label, [self.server.scene.add_frame(f"/{label}", show_axes=False)])
        for geom in geoms:
            self.geoms.append((geom, stage.add_geom(self.server, label, self.model, geom, as_colliders)))

    def _checkbox(self, label: str, nodes: Sequence[viser.SceneNodeHandle]) -> None:
        def show(event: viser.GuiEvent) -> None:
            for node in nodes:
                node.visible = event.target.value

        self.server.gui.add_checkbox(label, True).on_update(show)

    def _add_scans(self) -> None:
        gui = self.server.gui
        group = "/scans"
        for index, (site, splats) in enumerate(self.scans.items()):
            if site != "world":
                self.handles[site] = handle = self.server.scene.add_transform_controls(
                    f"{group}/{index}", scale=0.2 * self.model.stat.extent
                )
                handle.on_update(self._later(self._drag, site))
                scale = gui.add_number(f"{site} scale", self.scales[site], min=1e-6, step=1e-6)
                scale.on_update(self._later(self._rescale, site))
                up = gui.add_dropdown(f"{site} up", [_AS_PLACED, *upright.AXES], hint="the scan's axis that points up")
                up.on_update(self._later(self._stand_up, site))
            self.clouds[site] = stage.add_scan(self.server, f"{group}/{index}/splats", splats, self.scales.get(site, 1))
        self._checkbox("Scans", list(self.clouds.values()))
        self.server.scene.on_click()(self._later(self._pick))
        self.picked: Any = gui.add_text("Clicked", "", hint="x y z in the scan's file, for `mjxsim align --pairs`")
        button = gui.add_button("Save", disabled=not (self.files and self.handles))
        button.on_click(self._later(self._save))
        self.status: Any = gui.add_text("Status", "drag a scan's arrows and rings", disabled=True)

    def _add_cameras(self) -> None:
        with self.server.gui.add_folder("Cameras"):
            labels = [name or f"camera {i}" for i, name in enumerate(names(self.model, "camera"))]
            self.pictures = [self.server.gui.add_image(np.zeros((1, 1, 3), np.uint8), label=label) for label in labels]
        self.renderers: list[render.Renderer] = []

    def _add_joints(self) -> None:
        model = self.model
        with self.server.gui.add_folder("Joints"):
            for joint in np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)):
                address = model.jnt_qposadr[joint]
                value = float(self.data.qpos[address])
                low, high = map(float, model.jnt_range[joint] if model.jnt_limited[joint] else (-np.pi, np.pi))
                label = model.joint(joint).name or f"joint {joint}"
                slider = self.server.gui.add_slider(label, min(low, value), max(high, value), 0.001, value)
                slider.on_update(self._later(self._move_joint, address))

    def _move_joint(self, event: viser.GuiEvent, address: int) -> None:
        self.data.qpos[address] = event.target.value
        self.dragged = None

    def _drag(self, event: viser.TransformControlsEvent, site: str) -> None:
        self._place(site, event.target.position, rotations.to_matrix(np.array(event.target.wxyz)))
        self.dragged = site

    def _stand_up(self, event: viser.GuiEvent, site: str) -> None:
        """Turn a scan about its site, as little as brings the chosen axis upright."""
        if event.target.value == _AS_PLACED:
            return
        position, rotation, _ = Placement.of(self.data, site, self.scales[site])
        turn = Rotation.align_vectors([[0, 0, 1]], [rotation.apply(upright.unit_vector(event.target.value))])[0]
        self._place(site, position, (turn * rotation).as_matrix())
        self.dragged = None

    def _place(self, site: str, position: np.ndarray, rotation: np.ndarray) -> None:
        body = self.data.body(self.model.site(site).bodyid[0])
        frame = body.xmat.reshape(3, 3)
        self.model.site(site).pos = (position - body.xpos) @ frame
        self.model.site(site).quat = stage.wxyz(frame.T @ rotation)
        self.moved.add(site)

    def _rescale(self, event: viser.GuiEvent, site: str) -> None:
        if 0 < event.target.value < 1e6:
            self.scales[site] = self.clouds[site].scale = float(event.target.value)
            self.moved.add(site)
            self.renderers = []

    def _pick(self, event: viser.SceneClickEvent) -> None:
        hits = []
        for site in self.handles:
            position, rotation, scale = Placement.of(self.data, site, self.scales[site])
            origin, direction = rotation.inv().apply([(event.ray_origin - position) / scale, event.ray_direction])
            depth = _surface_depth(self.scans[site], origin, direction)
            if depth is not None:
                hits.append((depth * scale, (origin + depth * direction).tolist()))
        self.picked.value = ",".join(f"{x:.5g}" for x in min(hits)[1]) if hits else ""
        if hits:
            point = np.array(event.ray_origin) + min(hits)[0] * np.array(event.ray_direction)
            self.status.value = "in the world, " + " ".join(f"{x:.3f}" for x in point)

    def _save(self, _: viser.GuiEvent) -> None:
        assert self.files is not None
        home = posed(self.model, home_keyframe(self.model))
        placements = {site: Placement.of(home, site, self.scales[site]) for site in self.moved or self.handles}
        try:
            save_placements(*self.files, placements)
            self.status.value = f"saved {self.files[1]}"
        except (ValueError, OSError) as error:
            self.status.value = f"not saved: {error}"
        print(self.status.value, flush=True)

    def _refresh(self) -> None:
        """Show the model as it now is. The handle under the user's mouse is left alone."""
        model = self.model
        data = self.data
        for update in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            update(model, data)
        with self.server.atomic():
            for geom, mesh in self.geoms:
                stage.move(mesh, data.geom_xpos[geom], data.geom_xmat[geom])
            for site, handle in self.handles.items():
                if site != self.dragged:
                    stage.move(handle, data.site(site).xpos, data.site(site).xmat)
        if not self.renderers:
            scans = {site: splats.transform(scale=self.scales.get(site, 1)) for site, splats in self.scans.items()}
            self.renderers = [
                render.Renderer(model, scans, i, **picture_size(model, i, _PICTURE_SIDE)) for i in range(model.ncam)
            ]
        for picture, renderer in zip(self.pictures, self.renderers, strict=True):
            picture.image = np.asarray(renderer(model, data).rgb)
