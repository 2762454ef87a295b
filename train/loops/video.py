"""A video of a policy in a few worlds, drawn from the poses that scoring it left."""

import collections
import dataclasses
import math
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import mjxsim
import render
from render.support import devices
from render.support.names import names
from render.support.video import grid, write_video
from render.view.inputs import DATA_FIELDS
from train import cluster
from train.loops.programs import BY_WORLD, WHOLE, Program

_WORLDS, _TAKES, _HEIGHT = 4, 3, 256


class Poses(NamedTuple):
    """All that a picture needs of some worlds."""

    state: mjxsim.State  # with None for every field of its data that no picture depends on
    look: render.Look


def poses_of(state: mjxsim.EnvState) -> Poses:
    """Those of the first few worlds on each device, so that no device waits for another."""
    data = state.sim.data
    drawn = jax.tree.map(lambda _: None, data).replace(**{name: getattr(data, name) for name in DATA_FIELDS})
    poses = Poses(dataclasses.replace(state.sim, data=drawn), state.look)
    return devices.spread(lambda poses: jax.tree.map(lambda x: x[: _TAKES * _WORLDS], poses), poses)


def write(env: mjxsim.Env, poses: Poses, path: Path) -> None:
    """From a camera that the policy does not use, if there is one, beside up to three that it does.

    Args:
        env: The worlds.
        poses: NumPy arrays (time, worlds, ...). Each take shows four more of those worlds.
        path: The .mp4 to write.
    """
    used = list(env.cameras)
    others = [i for i, name in enumerate(names(env.sim.scene.model, "camera")) if name not in used]
    length, kept = poses.state.diverged.shape
    drawn = min(_WORLDS if jax.process_count() == 1 else math.lcm(_WORLDS, jax.device_count()), kept)
    # Placed once, or every frame would copy the scene to each device.
    renderers = devices.place([_camera(env, name) for name in (*others[:1], *used[:3])], drawn, shared=True)

    def draw_video(renderers: list[render.Renderer], poses: Poses) -> list[jax.Array]:
        return [env.sim.render(renderer, *poses).rgb for renderer in renderers]

    draw = Program(draw_video, drawn, (WHOLE, BY_WORLD), BY_WORLD, seldom=True)

    def pictures() -> Iterator[np.ndarray]:
        for take in range(min(_TAKES, kept // drawn)):
            for time in range(length):
                index = np.s_[time, take * drawn : (take + 1) * drawn]
                some = devices.place(jax.tree.map(operator.itemgetter(index), poses), drawn)
                frames = devices.fetch(draw(renderers, some))
                yield np.concatenate([grid(images[:_WORLDS]) for images in frames], 1)

    if renderers and cluster.leads():
        path.parent.mkdir(exist_ok=True)
        write_video(path, pictures(), 1 / env.dt)
    elif renderers:
        collections.deque(pictures(), 0)  # the other processes draw their share


def _camera(env: mjxsim.Env, name: Any) -> render.Renderer:
    """Showing what the policy sees, in proportions that keep a circle round."""
    model, own = env.sim.scene.model, env.cameras.get(name)
    crop, index = env.task.cameras.get(name, {}).get("crop"), model.camera(name).id
    if crop is not None:
        across, down = crop[2:]
    elif model.cam_sensorsize[index].all():
        across, down = model.cam_resolution[index]
    else:
        across, down = (own.width, own.height) if own else (1, 1)
    width = min(math.ceil(_HEIGHT * across / down), 4 * _HEIGHT)
    return render.Renderer(model, env.sim.scene.splats, name, width=width, height=_HEIGHT, crop=crop)
