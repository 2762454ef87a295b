"""Videos of episodes, drawn from their stored states."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import mjxsim
import render
from render.common.names import names
from render.common.progress import waiting
from render.video import grid, write_video
from train.loop.episode_renderer import EpisodeRenderer
from train.loop.episodes import Episode

WORLDS_SHOWN = 4  # at once, in a grid
EPISODES_SHOWN = 3 * WORLDS_SHOWN
_POLICY_CAMERAS = 3  # that are shown, at most
_HEIGHT = 256  # pixels, for one world
_MAX_WIDTH = 4 * _HEIGHT


class Videos:
    """Writer of videos from a camera that the policy does not use, if there is one, and from some that it does."""

    def __init__(self, env: mjxsim.Env) -> None:
        self._env = env

    def write(self, episodes: Sequence[Episode], path: Path) -> None:
        """Write an .mp4 of these episodes, a few at a time, unless the scene has no camera."""
        with waiting(f"drawing {path}"):
            if self._renderers:
                path.parent.mkdir(exist_ok=True)
                write_video(path, self._frames(episodes), 1 / self._env.dt)

    @functools.cached_property
    def _renderers(self) -> list[render.Renderer]:
        env = self._env
        scene = env.sim.scene
        spectators = [index for index, name in enumerate(names(scene.model, "camera")) if name not in env.cameras]
        cameras: list[int | str] = [*spectators[:1], *list(env.cameras)[:_POLICY_CAMERAS]]
        return [render.Renderer(scene.model, scene.splats, camera, **_options(env, camera)) for camera in cameras]

    def _frames(self, episodes: Sequence[Episode]) -> Iterator[np.ndarray]:
        """Draw a grid of worlds for each camera, side by side. An episode that has ended holds its last pose."""
        worlds = [EpisodeRenderer(self._env.sim.scene) for _ in episodes[:WORLDS_SHOWN]]

        def draw(world: EpisodeRenderer, episode: Episode, time: int) -> list[np.ndarray]:
            if time == 0:
                world.begin(episode.conditions)
            world.pose(episode.steps, min(time, episode.length - 1))
            return [np.asarray(world.frame(renderer).rgb) for renderer in self._renderers]

        with ThreadPoolExecutor(len(worlds)) as threads:
            for first in range(0, len(episodes) - len(worlds) + 1, len(worlds)):
                shown = episodes[first : first + len(worlds)]
                for time in range(max(episode.length for episode in shown)):
                    by_world = threads.map(draw, worlds, shown, itertools.repeat(time))
                    yield np.hstack([grid(np.stack(pictures)) for pictures in zip(*by_world, strict=True)])


def _options(env: mjxsim.Env, camera: int | str) -> dict[str, Any]:
    """Size a larger picture of the policy's own view, in proportions that keep a circle round."""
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
