"""The worlds that suites measure. Every world has its own pose and camera position in every frame."""

import copy
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import jax
import mujoco
import numpy as np

import mjxsim
import render
from bench.measure import peer, unit
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.tools.wander import Wander
from render.support.errors import UserError
from render.support.names import names

SUBSTEPS = 50
_UNDRAWN = 3  # a geom group
_SHAKE = 0.02  # metres by which cameras are moved


@dataclasses.dataclass
class Workload:
    source: str
    pictures: str | None = None  # a folder

    def __post_init__(self) -> None:
        self.scene = mjxsim.load_scene(self.source)
        self.model, self.keyframe = self.scene.model, home_keyframe(self.scene.model)
        self.saved: list[str] = []  # the pictures since the last row

    def camera(self, role: str) -> str:
        """The camera "wrist" or "front"; in a scene without that name, its first or last."""
        if not (cameras := [name for name in names(self.model, "camera") if name]):
            raise UserError(f"{self.source}: the scene has no named camera")
        return next((name for name in cameras if name.split("/")[-1] == role), cameras[0 if role == "wrist" else -1])

    def drawn(self, mode: str) -> tuple[mujoco.MjModel, dict[str, render.Splats]]:
        """The model and splats that show "hybrid", "meshes" alone or "splats" alone."""
        model = copy.copy(self.model)
        if mode == "splats":
            model.geom_group = _UNDRAWN
        return model, {} if mode == "meshes" else dict(self.scene.splats)

    def sim(self, worlds: int, physics: str = "mjx", substeps: int = SUBSTEPS) -> tuple[mjxsim.Sim, Wander]:
        if physics == "warp":
            peer("warp")
        sim = mjxsim.Sim(self.scene, worlds, substeps, self.keyframe, physics)
        return sim, Wander(self.model, self.keyframe, worlds)

    def states(self, worlds: int, count: int, shake: bool = True) -> tuple[mjxsim.Sim, list[mjxsim.State]]:
        """Successive states, once the worlds have moved apart. C MuJoCo makes them, since it needs no compiling."""
        (sim, wander), rng, states = self.sim(worlds, "mujoco"), np.random.default_rng(0), []
        state = sim.reset(jax.random.key(0))
        for step in range(count + 8):
            state = sim.step(state, wander(step * sim.dt))
            states.append(shaken(state, rng) if shake else state)
        return sim, states[-count:]

    def poses(self, count: int) -> Iterator[mujoco.MjData]:
        """Plain MuJoCo data at the keyframe, then at later and later times of different motions."""
        wander = Wander(self.model, self.keyframe, count)
        for view in range(count):
            data = posed(self.model, self.keyframe)
            while data.time < 1.6 * view / count:
                data.ctrl = wander(data.time)[view]
                mujoco.mj_step(self.model, data, SUBSTEPS)
            mujoco.mj_forward(self.model, data)
            yield data

    def save(self, name: str, references: Any, ours: Any) -> None:
        """A sheet with a row for each view: the reference, ours, and four times their difference."""
        if self.pictures is not None:
            pairs = [(unit(a), unit(b)) for a, b in zip(references, ours, strict=True)]
            sheet = np.vstack([np.hstack([a, b, np.minimum(4 * np.abs(a - b), 1)]) for a, b in pairs])
            iio.imwrite(Path(self.pictures, f"{name}.png"), np.round(255 * sheet).astype(np.uint8))
            self.saved.append(f"{name}.png")


def splats_in_world(scene: mjxsim.Scene) -> render.Splats:
    """Every site's splats where they stand at first, for peers that know no sites."""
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
) -> dict[str, Any]:
    """The settings that a speed and a visual gate must share for the one to qualify the other."""
    return dict(width=width, height=height, mode=mode, lod=lod, shadows=shadows, backend=backend)


def shaken(state: mjxsim.State, rng: np.random.Generator, every: bool = False) -> mjxsim.State:
    """`state` with each camera that stands still, or `every` one, moved a little in each world."""
    places = np.asarray(state.data.cam_xpos)
    still = (places == places[:1]).all((0, 2), keepdims=True) | every
    moved = places + still * rng.uniform(-_SHAKE, _SHAKE, places.shape).astype(np.float32)
    return dataclasses.replace(
        state, data=state.data.replace(cam_xpos=jax.device_put(moved, state.data.cam_xpos.sharding))
    )
