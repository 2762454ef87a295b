"""Demonstrations as LeRobot datasets: recording them, and drawing them again in other scenes."""

import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import mjxsim
from render.options import chosen_cameras
from render.support.errors import UserError, noting
from train.config import Config
from train.exchange import layouts
from train.exchange.episodes import Actor, Episode, play
from train.exchange.lerobot import Origin, Reader, Writer
from train.exchange.painter import Painter, varied
from train.exchange.views import Views, prompt_for
from train.loops.progress import counter
from train.runs.folders import locked

STREAM = 1 << 29  # added to the seed, so that no demonstration is an episode that policies are scored on
_PATIENCE = 200  # episodes in a row that are not kept, after which recording gives up


class Recorder:
    """A new dataset of one environment's episodes.

    Attributes:
        successes: How many of the dataset's episodes succeeded.
    """

    def __init__(
        self, folder: Path, config: Config, env: mjxsim.Env, source: str, views: Views, prompt: str | None
    ) -> None:
        self.prompt = prompt_for(env, prompt)
        origin = Origin(
            task=config.task,
            option=list(config.option),
            scene=config.scene,
            source=source,
            prompt=self.prompt,
            cameras=views.options(env),
            seconds_per_step=float(env.dt),
            names=layouts.entry_names(env),
            anchors=layouts.anchors(env.sim.scene.model),
            cameras_and_lights=layouts.cameras_and_lights(env.sim.scene.model),
            parts=layouts.part_names(env.sim.scene.model),
            defaults=layouts.defaults(env),
        )
        self.painter = Painter(env.sim.scene, origin.cameras)
        self.writer = Writer(folder, origin)
        self.successes = 0

    def add(self, episode: Episode) -> None:
        self.writer.add(episode, self.painter, episode)
        self.successes += bool(episode.info["success"])

    def summary(self) -> dict[str, Any]:
        return {"episodes": self.writer.episodes, "success_rate": self.successes / max(self.writer.episodes, 1)}


def record(
    recorder: Recorder, env: mjxsim.Env, actor: Actor, seed: int, episodes: int, noise: float, successes_only: bool
) -> None:
    """Play until the dataset has this many episodes."""
    played = 0
    diverged = 0
    unwanted = 0  # in a row
    advance = counter(episodes, "episodes")
    # In rounds of as many as are still owed, so that short episodes do not crowd out long ones.
    while owed := episodes - recorder.writer.episodes:
        count = max(owed, env.sim.worlds) if played else owed
        numbers = range(played, played + count)
        played = numbers.stop
        for episode in play(env, actor, STREAM + seed, numbers, noise):
            diverged += bool(episode.info["invalid"])
            is_wanted = not episode.info["invalid"] and (episode.info["success"] or not successes_only)
            unwanted = 0 if is_wanted else unwanted + 1
            if unwanted == _PATIENCE:
                raise UserError(
                    f"{_PATIENCE} episodes in a row failed, so recording stops with {recorder.writer.episodes}; "
                    "lower --noise, or leave out --successes-only"
                )
            if is_wanted:
                recorder.add(episode)
                advance()
            if recorder.writer.episodes == episodes:
                break
    if diverged:
        warnings.warn(f"the physics diverged in {diverged} episodes, which were left out", stacklevel=1)


def redraw(reader: Reader, envs: dict[str, mjxsim.Env], folder: Path, views: Views, vary: int, seed: int) -> int:
    """Write each episode for each environment's scene, as `train.redraw` says, and return how many that makes."""
    origin = reader.origin
    copies = max(vary, 1)
    carriers = [layouts.Carrier(origin, env.sim.scene, label) for label, env in envs.items()]
    chosen = [chosen_cameras(env.sim.scene.model, origin.cameras, views.cameras, views.size) for env in envs.values()]
    painters = [Painter(env.sim.scene, cameras) for env, cameras in zip(envs.values(), chosen, strict=True)]
    shapes = [{name: (drawn.width, drawn.height) for name, drawn in painter.renderers.items()} for painter in painters]
    if any(other != shapes[0] for other in shapes):
        raise UserError(f"every scene must have the same cameras, and these have {shapes}")

    writer = Writer(folder, origin._replace(cameras=chosen[0]))
    rng = np.random.default_rng(seed)
    advance = counter(reader.episodes * len(envs) * copies, "episodes")
    with locked(folder), noting(writer.what_is_left):
        for episode in reader:
            for (carrier, painter), _ in itertools.product(zip(carriers, painters, strict=True), range(copies)):
                shown = carrier(episode)
                if vary:
                    shown = shown._replace(conditions=varied(painter.scene, shown.conditions, rng))
                writer.add(episode, painter, shown)
                advance()
    return writer.episodes
