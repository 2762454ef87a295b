"""`python -m mjxsim demo`: a video of a grid of worlds."""

import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from mjxsim.keyframes import home_keyframe
from mjxsim.scene import load_scene
from mjxsim.sim import Sim
from mjxsim.tools.wander import Wander
from render.support import cli
from render.support.errors import UserError
from render.support.names import names
from render.support.video import grid, write_video


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim demo", "Move the robot at random in a grid of worlds, and write a video.")
    parser.add_argument("scene", nargs="?", default="tabletop", help="an MJCF file or a built-in name")
    parser.add_argument("--out", type=cli.output_file, default=Path("demo.mp4"), help="default: demo.mp4")
    parser.add_argument("--worlds", type=cli.positive, default=16)
    parser.add_argument("--frames", type=cli.positive, default=80, help="at 20 a second")
    parser.add_argument("--size", type=cli.positive, default=160, help="pixels a side")
    parser.add_argument("--camera", action="append", help="may be repeated; by default the first two")
    parser.add_argument("--physics", default="mjx", help="mjx or mujoco")
    options = parser.parse_args(arguments)
    cli.check_output(options.out, (".mp4",))

    began, scene = time.perf_counter(), load_scene(options.scene)
    if not (cameras := options.camera or [name or i for i, name in enumerate(names(scene.model, "camera"))][:2]):
        raise UserError(f"{options.scene}: the scene has no camera; add a <camera>")
    keyframe, substeps = home_keyframe(scene.model), max(round(0.05 / scene.model.opt.timestep), 1)
    sim = Sim(scene, options.worlds, substeps, keyframe, options.physics)
    renderers = [sim.camera(name, width=options.size, height=options.size) for name in cameras]
    wander = Wander(scene.model, keyframe, options.worlds)

    def pictures() -> Iterator[np.ndarray]:
        state = sim.reset(jax.random.key(0))
        for frame in range(options.frames):
            yield np.concatenate([grid(sim.render(renderer, state).rgb) for renderer in renderers], 1)
            if frame == 0:
                print(f"first frame {time.perf_counter() - began:.1f} s after loading began", flush=True)
            state = sim.step(state, wander(frame * sim.dt))

    write_video(options.out, pictures(), 1 / sim.dt)
    print(f"wrote {options.out}")
