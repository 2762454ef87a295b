"""`mjxsim demo`: a video of a grid of worlds."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import mujoco
import numpy as np

from mjxsim.keyframes import home_keyframe
from mjxsim.scene import load_scene
from mjxsim.sim import Sim
from mjxsim.tools.wander import Wander
from render.common.errors import UserError
from render.common.files import check_output
from render.common.flags import Positive
from render.common.names import names
from render.video import grid, write_video

_FRAME_SECONDS = 0.05


def demo(
    scene_file: str = "tabletop",
    /,
    *,
    out: Path = Path("demo.mp4"),
    worlds: Positive = 16,
    frames: Positive = 80,
    size: Positive = 160,
    camera: Sequence[str] = (),
    physics: str = "auto",
) -> None:
    """Move the robot at random in a grid of worlds, and write a video.

    Args:
        scene_file: An MJCF file or a built-in name.
        out: The video, an .mp4.
        worlds: Worlds in the grid.
        frames: The video's length, at 20 frames a second.
        size: Pixels a side, for each world and camera.
        camera: A camera to show. If none is given, the first two.
        physics: The physics engine: auto, mjx, warp, mujoco or mjx-stock.
    """
    check_output(out, (".mp4",))

    began = time.perf_counter()
    scene = load_scene(scene_file)
    cameras = camera or _first_two_cameras(scene.model)
    if not cameras:
        raise UserError(f"{scene_file}: the scene has no camera; add a <camera>")
    keyframe = home_keyframe(scene.model)
    substeps = max(round(_FRAME_SECONDS / scene.model.opt.timestep), 1)
    sim = Sim(scene, worlds, substeps, keyframe, physics, expected_steps=worlds * frames)
    renderers = [sim.camera(name, width=size, height=size) for name in cameras]
    wander = Wander(scene.model, keyframe, worlds)

    def pictures() -> Iterator[np.ndarray]:
        state = sim.reset(jax.random.key(0))
        for frame in range(frames):
            yield np.hstack([grid(sim.render(renderer, state).rgb) for renderer in renderers])
            if frame == 0:
                print(f"first frame {time.perf_counter() - began:.1f} s after loading began", flush=True)
            state = sim.step(state, wander(frame * sim.dt))

    write_video(out, pictures(), 1 / sim.dt)
    print(f"wrote {out}")


def _first_two_cameras(model: mujoco.MjModel) -> list[str | int]:
    """Return their names, or the index of one that has no name."""
    return [name or index for index, name in enumerate(names(model, "camera")[:2])]
