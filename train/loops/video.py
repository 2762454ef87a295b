"""The video of a policy in a few worlds, drawn from the poses that its evaluation left."""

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
from render.support.waiting import waiting
from render.view.inputs import DATA_FIELDS
from train import cluster
from train.loops.programs import BY_WORLD, REPLICATED, Program

_WORLDS_SHOWN = 4  # at once, in a grid
_CLIPS = 3  # one after another, each of other worlds
_POLICY_CAMERAS = 3  # that are shown, at most
_HEIGHT = 256  # pixels, for one world
_MAX_WIDTH = 4 * _HEIGHT


class Poses(NamedTuple):
    """All that a picture needs of some worlds."""

    state: mjxsim.State  # with None for every field of its data that no picture depends on
    look: render.Look


def poses_of(state: mjxsim.EnvState) -> Poses:
    """The poses of the first few worlds on each device, so that no device waits for another."""
    data = state.sim.data
    empty = jax.tree.map(lambda _: None, data)
    drawn = empty.replace(**{name: getattr(data, name) for name in DATA_FIELDS})
    poses = Poses(dataclasses.replace(state.sim, data=drawn), state.look)
    return devices.spread(lambda poses: jax.tree.map(lambda x: x[: _CLIPS * _WORLDS_SHOWN], poses), poses)


class Videos:
    """Videos from the `shown_cameras`."""

    def __init__(self, env: mjxsim.Env) -> None:
        self._env = env
        self._cameras = shown_cameras(env)
        # A batch that spans processes must divide over all their devices.
        batch = _WORLDS_SHOWN if jax.process_count() == 1 else math.lcm(_WORLDS_SHOWN, jax.device_count())
        self._batch = min(batch, env.sim.worlds)

        def draw_video(renderers: list[render.Renderer], poses: Poses) -> list[jax.Array]:
            return [env.sim.render(renderer, poses.state, poses.look).rgb for renderer in renderers]

        self._draw = Program(draw_video, "the video", self._batch, (REPLICATED, BY_WORLD), BY_WORLD, optimisation=0)

    def write(self, poses: Poses, path: Path, clips: int = _CLIPS) -> None:
        """Write a video, unless the scene has no camera. Every process of a job must call this.

        Args:
            poses: NumPy arrays (time, worlds, ...).
            path: The .mp4 to write.
            clips: The most groups of worlds that are shown.
        """
        if not self._cameras:
            return
        frames = self._frames(poses, clips)
        with waiting(f"drawing {path}"):
            if cluster.leads():
                path.parent.mkdir(exist_ok=True)
                write_video(path, frames, 1 / self._env.dt)
            else:
                for _ in frames:  # the other processes draw their share
                    pass

    def _frames(self, poses: Poses, clips: int) -> Iterator[np.ndarray]:
        """For each camera a grid of worlds, side by side."""
        length, worlds = poses.state.diverged.shape
        batch = self._batch
        scene = self._env.sim.scene
        renderers = [render.Renderer(scene.model, scene.splats, camera, **own) for camera, own in self._cameras.items()]
        renderers = devices.place(renderers, batch, shared=True)  # once, or every frame would copy the scene
        for clip in range(min(clips, worlds // batch)):
            for time in range(length):
                index = np.s_[time, clip * batch : (clip + 1) * batch]
                moment = devices.place(jax.tree.map(operator.itemgetter(index), poses), batch)
                by_camera = devices.fetch(self._draw(renderers, moment))
                yield np.concatenate([grid(images[:_WORLDS_SHOWN]) for images in by_camera], axis=1)


def shown_cameras(env: mjxsim.Env) -> dict[int | str, dict[str, Any]]:
    """A renderer's options for a camera that the policy does not use, if there is one, and for some that it does."""
    every_camera = names(env.sim.scene.model, "camera")
    spectators = [index for index, name in enumerate(every_camera) if name not in env.cameras]  # perhaps unnamed
    cameras: list[int | str] = [*spectators[:1], *list(env.cameras)[:_POLICY_CAMERAS]]
    return {camera: _options(env, camera) for camera in cameras}


def _options(env: mjxsim.Env, camera: int | str) -> dict[str, Any]:
    """For a larger picture of the policy's own view, in proportions that keep a circle round."""
    model = env.sim.scene.model
    index = model.camera(camera).id
    crop = env.task.cameras.get(camera, {}).get("crop") if isinstance(camera, str) else None
    if crop is not None:
        across, down = crop[2:]
    elif model.cam_sensorsize[index].all():
        across, down = model.cam_resolution[index]
    elif isinstance(camera, str):
        across = env.cameras[camera].width
        down = env.cameras[camera].height
    else:
        across = down = 1
    width = min(math.ceil(_HEIGHT * across / down), _MAX_WIDTH)
    return {"width": width, "height": _HEIGHT, "crop": crop}
