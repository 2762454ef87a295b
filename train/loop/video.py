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

    def __init__(self, *envs: mjxsim.Env) -> None:
        self._envs = envs  # one for each scene

    def write(self, episodes: Sequence[Episode], path: Path) -> None:
        """Write an .mp4 of these episodes, a few at a time, unless the scene has no camera."""
        with waiting(f"drawing {path}"):
            if self._renderers[0]:
                path.parent.mkdir(exist_ok=True)
                write_video(path, self._frames(episodes), 1 / self._envs[0].dt)

    @functools.cached_property
    def _renderers(self) -> list[list[render.Renderer]]:
        """Each scene's, in the sizes of the first's."""
        by_scene: list[list[render.Renderer]] = []
        has_spectator = all(map(_spectators, self._envs))
        for env in self._envs:
            scene = env.sim.scene
            cameras: list[int | str] = [*_spectators(env)[:has_spectator], *list(env.cameras)[:_POLICY_CAMERAS]]
            options = [_options(env, camera) for camera in cameras]
            for own, first in zip(options, by_scene[0] if by_scene else (), strict=False):
                own["width"] = first.width
            pairs = zip(cameras, options, strict=True)
            by_scene.append([render.Renderer(scene.model, scene.splats, camera, **own) for camera, own in pairs])
        return by_scene

    def _frames(self, episodes: Sequence[Episode]) -> Iterator[np.ndarray]:
        """Draw a grid of worlds for each camera, side by side. An episode that has ended holds its last pose."""

        def begin(episode: Episode) -> EpisodeRenderer:
            world = EpisodeRenderer(self._envs[episode.scene or 0].sim.scene)
            world.begin(episode.conditions)
            return world

        def draw(world: EpisodeRenderer, episode: Episode, time: int) -> list[np.ndarray]:
            world.pose(episode.steps, min(time, episode.length - 1))
            return [np.asarray(world.frame(renderer).rgb) for renderer in self._renderers[episode.scene or 0]]

        at_once = min(len(episodes), WORLDS_SHOWN)
        with ThreadPoolExecutor(at_once) as threads:
            for first in range(0, len(episodes) - at_once + 1, at_once):
                shown = episodes[first : first + at_once]
                worlds = list(map(begin, shown))
                for time in range(max(episode.length for episode in shown)):
                    by_world = threads.map(draw, worlds, shown, itertools.repeat(time))
                    yield np.hstack([grid(np.stack(pictures)) for pictures in zip(*by_world, strict=True)])


def _spectators(env: mjxsim.Env) -> list[int]:
    """List the cameras that the policy does not use."""
    return [index for index, name in enumerate(names(env.sim.scene.model, "camera")) if name not in env.cameras]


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
