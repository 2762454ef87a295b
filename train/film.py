"""A video of a policy in a few worlds."""

import collections
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import mjxsim
import render
from mjxsim.physics import devices
from mjxsim.video import grid, write_video
from render.names import names
from train import cluster
from train.evaluate import episode
from train.loop import Loop

_WORLDS, _TAKES, _HEIGHT = 4, 3, 256


def film(env: mjxsim.Env, learner: Loop, params: Any, seed: int, path: Path) -> None:
    """From a camera that the policy does not use, if there is one, beside up to three that it does."""
    used = list(env._renderers)
    others = [i for i, name in enumerate(names(env.sim.scene.model, "camera")) if name not in used]
    drawn = min(_WORLDS if jax.process_count() == 1 else math.lcm(_WORLDS, jax.device_count()), env.sim.worlds)
    # Placed once, or every frame would copy the scene to each device.
    renderers = devices.place([_camera(env, name) for name in (*others[:1], *used[:3])], drawn, shared=True)
    first_few = jax.jit(lambda tree: jax.tree.map(lambda x: x[:drawn], tree))

    def pictures() -> Iterator[np.ndarray]:
        for take in range(_TAKES):
            for state, _ in episode(env, learner, params, seed, take):
                few = first_few((state.sim, state.look))
                frames = devices.fetch([env.sim.render(renderer, *few).rgb for renderer in renderers])
                yield np.concatenate([grid(images[:_WORLDS]) for images in frames], 1)

    if renderers and cluster.leads():
        path.parent.mkdir(exist_ok=True)
        write_video(path, pictures(), 1 / env.dt)
    elif renderers:
        collections.deque(pictures(), 0)  # the other processes draw their share


def _camera(env: mjxsim.Env, name: Any) -> render.Renderer:
    """Showing what the policy sees, in proportions that keep a circle round."""
    model, own = env.sim.scene.model, env._renderers.get(name)
    crop, index = env._task.cameras.get(name, {}).get("crop"), model.camera(name).id
    if crop is not None:
        across, down = crop[2:]
    elif model.cam_sensorsize[index].all():
        across, down = model.cam_resolution[index]
    else:
        across, down = (own._plan.width, own._plan.height) if own else (1, 1)
    width = min(math.ceil(_HEIGHT * across / down), 4 * _HEIGHT)
    return render.Renderer(model, env.sim.scene.splats, name, width=width, height=_HEIGHT, crop=crop)
