"""`mjxsim demo`: a video of a grid of worlds."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import mujoco
import numpy as np
from tyro.conf import Positional, UseAppendAction

from mjxsim.keyframes import home_keyframe
from mjxsim.scene import load_scene
from mjxsim.sim import Sim
from mjxsim.tools.wander import Wander
from render.support.errors import UserError
from render.support.flags import Positive, check_output, parse_flags
from render.support.names import names
from render.support.video import grid, write_video

_FRAME_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class DemoFlags:
    """Move the robot at random in a grid of worlds, and write a video."""

    scene: Positional[str] = "tabletop"
    """An MJCF file or a built-in name."""
    out: Path = Path("demo.mp4")
    """The video, an .mp4."""
    worlds: Positive = 16
    """Worlds in the grid."""
    frames: Positive = 80
    """The video's length, at 20 frames a second."""
    size: Positive = 160
    """Pixels a side, for each world and camera."""
    camera: UseAppendAction[tuple[str, ...]] = ()
    """A camera to show. If none is given, the first two."""
    physics: str = "auto"
    """The physics engine: auto, mjx, warp, mujoco or mjx-stock."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(DemoFlags, "mjxsim demo", arguments)
    check_output(flags.out, (".mp4",))

    began = time.perf_counter()
    scene = load_scene(flags.scene)
    cameras = flags.camera or _first_two_cameras(scene.model)
    if not cameras:
        raise UserError(f"{flags.scene}: the scene has no camera; add a <camera>")
    keyframe = home_keyframe(scene.model)
    substeps = max(round(_FRAME_SECONDS / scene.model.opt.timestep), 1)
    sim = Sim(scene, flags.worlds, substeps, keyframe, flags.physics)
    renderers = [sim.camera(camera, width=flags.size, height=flags.size) for camera in cameras]
    wander = Wander(scene.model, keyframe, flags.worlds)

    def pictures() -> Iterator[np.ndarray]:
        state = sim.reset(jax.random.key(0))
        for frame in range(flags.frames):
            yield np.hstack([grid(sim.render(renderer, state).rgb) for renderer in renderers])
            if frame == 0:
                print(f"first frame {time.perf_counter() - began:.1f} s after loading began", flush=True)
            state = sim.step(state, wander(frame * sim.dt))

    try:
        write_video(flags.out, pictures(), 1 / sim.dt)
    except OSError as error:  # ffmpeg's failure names no cause, which is most often the disk or a permission
        raise UserError(str(error)) from None
    print(f"wrote {flags.out}")


def _first_two_cameras(model: mujoco.MjModel) -> list[str | int]:
    """Their names, or the index of one that has no name."""
    return [name or index for index, name in enumerate(names(model, "camera")[:2])]
