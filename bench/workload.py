"""Workload: the scene, motions and cameras that the suites measure.

Every world has its own pose and camera position in every frame, so that no renderer gains by reusing work.
"""

import copy
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import imageio.v3 as iio
import jax
import mujoco
import numpy as np

import mjxsim
import render
from bench.measure import Image, Row, import_peer, to_float
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.tools.wander import Wander
from render.common.errors import UserError
from render.common.names import names

SUBSTEPS = 50
MID_MOTION = 0.7  # seconds: a time at which `Wander`'s controls are well away from the keyframe's
_POSES_SPAN = 1.6  # seconds over which `Workload.poses` are spread
_STEPS_TO_MOVE_APART = 8
_HIDDEN_GEOM_GROUP = 3
_CAMERA_JITTER = 0.02  # metres
_DIFFERENCE_GAIN = 4


class Workload:
    """Loaded scene, and ways to set it in motion.

    Attributes:
        source: An MJCF file or a built-in scene's name.
        pictures: The folder for the images that are compared, or None to save none.
        scene: The model and its splats.
        model: The scene's model.
        keyframe: The name of the keyframe that worlds start from, if there is one.
        saved: The names of the images saved since the last row was written.
    """

    def __init__(self, source: str, pictures: str | None = None) -> None:
        self.source = source
        self.pictures = pictures
        self.scene = mjxsim.load_scene(source)
        self.model = self.scene.model
        self.keyframe = home_keyframe(self.model)
        self.saved: list[str] = []

    def camera(self, role: str) -> str:
        """Return the name of the "wrist" or "front" camera. A scene without it gives its first or last camera."""
        cameras = [name for name in names(self.model, "camera") if name]
        if not cameras:
            raise UserError(f"{self.source}: the scene has no named camera")
        for name in cameras:
            if name.split("/")[-1] == role:
                return name
        return cameras[0] if role == "wrist" else cameras[-1]

    def drawn(self, mode: str) -> tuple[mujoco.MjModel, dict[str, render.Splats]]:
        """Return the model and splats that show both ("hybrid"), "meshes" alone or "splats" alone."""
        model = copy.copy(self.model)
        if mode == "splats":
            model.geom_group = _HIDDEN_GEOM_GROUP
        splats = {} if mode == "meshes" else dict(self.scene.splats)
        return model, splats

    def sim(self, worlds: int, physics: str = "auto", substeps: int = SUBSTEPS) -> tuple[mjxsim.Sim, Wander]:
        """Make a simulation, and a function from the time in seconds to its controls (worlds, nu)."""
        if physics == "warp":
            import_peer("warp")
        sim = mjxsim.Sim(self.scene, worlds, substeps, self.keyframe, physics)
        return sim, Wander(self.model, self.keyframe, worlds)

    def states(self, worlds: int, count: int, jitter: bool = True) -> tuple[mjxsim.Sim, list[mjxsim.State]]:
        """Make a simulation and `count` successive states of it, once the worlds have moved apart.

        C MuJoCo makes them, since it needs no compiling. With `jitter`, fixed cameras differ between worlds too.
        """
        sim, wander = self.sim(worlds, "mujoco")
        rng = np.random.default_rng(0)
        state = sim.reset(jax.random.key(0))
        states = []
        for step in range(_STEPS_TO_MOVE_APART + count):
            state = sim.step(state, wander(step * sim.dt))
            states.append(jitter_cameras(state, rng) if jitter else state)
        return sim, states[-count:]

    def poses(self, count: int) -> Iterator[mujoco.MjData]:
        """Yield plain MuJoCo data at the keyframe, then at later and later times of different motions."""
        wander = Wander(self.model, self.keyframe, count)
        for view in range(count):
            data = posed(self.model, self.keyframe)
            while data.time < _POSES_SPAN * view / count:
                data.ctrl = wander(data.time)[view]
                mujoco.mj_step(self.model, data, SUBSTEPS)
            mujoco.mj_forward(self.model, data)
            yield data

    def save(self, name: str, references: Iterable[Image], ours: Iterable[Image]) -> None:
        """Save a sheet with a line for each view: the reference, ours, and their difference amplified."""
        if self.pictures is None:
            return
        lines = []
        for reference, image in zip(map(to_float, references), map(to_float, ours), strict=True):
            difference = np.minimum(_DIFFERENCE_GAIN * np.abs(reference - image), 1)
            lines.append(np.hstack([reference, image, difference]))
        iio.imwrite(Path(self.pictures, f"{name}.png"), np.round(255 * np.vstack(lines)).astype(np.uint8))
        self.saved.append(f"{name}.png")


def splats_in_world(scene: mjxsim.Scene) -> render.Splats:
    """Return every site's splats in the world's frame, at the model's default pose, for peers that know no sites."""
    data = posed(scene.model, None)
    placed = []
    for site, splats in scene.splats.items():
        if site != "world":
            quat = np.empty(4)
            mujoco.mju_mat2Quat(quat, data.site(site).xmat)
            splats = splats.transform(data.site(site).xpos, quat)
        placed.append(splats)
    return render.concatenate(placed)


def picture_config(
    backend: str, width: int, height: int, mode: str = "hybrid", lod: bool = True, shadows: bool = True
) -> Row:
    """Return the settings that a visual gate must share with a speed in order to qualify it."""
    return dict(width=width, height=height, mode=mode, lod=lod, shadows=shadows, backend=backend)


def jitter_cameras(state: mjxsim.State, rng: np.random.Generator, every: bool = False) -> mjxsim.State:
    """Move each camera that all worlds share, or with `every` each camera, a little in each world."""
    positions = np.asarray(state.data.cam_xpos)  # (worlds, cameras, 3)
    is_shared = (positions == positions[:1]).all(axis=(0, 2), keepdims=True)
    offsets = rng.uniform(-_CAMERA_JITTER, _CAMERA_JITTER, positions.shape).astype(np.float32)
    moved = np.where(is_shared | every, positions + offsets, positions)
    data = state.data.replace(cam_xpos=jax.device_put(moved, state.data.cam_xpos.sharding))
    return dataclasses.replace(state, data=data)


def same_state(a: mjxsim.State, b: mjxsim.State, worlds: np.ndarray) -> bool:
    """Tell whether two states agree bit for bit in the worlds that a mask (worlds,) selects."""
    leaves_a = jax.tree.leaves(jax.device_get(a))
    leaves_b = jax.tree.leaves(jax.device_get(b))
    return all(x[worlds].tobytes() == y[worlds].tobytes() for x, y in zip(leaves_a, leaves_b, strict=True))


def count_contacts(state: mjxsim.State) -> int:
    """Count the active contacts of all worlds together."""
    contact = state.data._impl.contact
    return int((contact.dist < contact.includemargin).sum())
