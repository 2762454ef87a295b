"""Datasets from Python: recording episodes, and drawing demonstrations again."""

import dataclasses
import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

import mjxsim
from render.options import whole_number
from render.support import memory
from render.support.cli import interruptible
from render.support.errors import UserError
from train.config import Config
from train.defaults import configure_task, for_playing
from train.exchange import recorder, rows
from train.exchange.episodes import actor_of, expert_of
from train.exchange.views import Views
from train.loops.build import make_env
from train.policy import Policy
from train.run import PathLike, Run
from train.runs.folders import is_free

_FORMATS = ("mjxsim", "lerobot")
_HELD_BYTES = 1 << 30  # by default, of the observations of all episodes that are being played


@interruptible()
def record(
    source: Run | str | mjxsim.Task,
    out: PathLike,
    episodes: int = 256,
    *,
    noise: float = 0.3,
    worlds: int | None = None,
    seed: int = 0,
    format: str = "mjxsim",
    cameras: Sequence[str] = (),
    size: Sequence[int] | None = None,
    prompt: str | None = None,
    successes_only: bool = False,
    **flags: Any,
) -> dict[str, Any]:
    """Save episodes for offline learning, which `fit(data=out)` reads, or as a LeRobot dataset for imitation.

    Args:
        source: A run, whose policy acts; or a task, whose expert does.
        out: A new or empty folder.
        episodes: How many are recorded.
        noise: The standard deviation of the Gaussian noise that is added to actions. LeRobot's labels are without it.
        worlds: How many are stepped together; by default as in training, but no more than `episodes`, nor than hold
            a GiB of observations.
        seed: Seeds the worlds and the noise.
        format: "mjxsim", or "lerobot", which needs that extra. The next four are for "lerobot".
        cameras: Any of the scene's cameras, in place of the task's.
        size: Their width and height in pixels, in place of the task's.
        prompt: The task in words, in place of its `instruction`.
        successes_only: Leave out the episodes that fail.
        **flags: With a task, its `scene`, `physics` and `option`, as for `fit`. A run has them from `open_run`.

    Returns:
        "episodes" and "success_rate"; and for "mjxsim", the rest of what the recording's dataset.json holds.
    """
    episodes = whole_number("episodes", episodes)
    if not noise >= 0:
        raise UserError(f"--noise must be 0 or more, not {noise}")
    if format not in _FORMATS:
        raise UserError(f"--format must be {' or '.join(_FORMATS)}, not {format!r}")
    if format == "mjxsim" and (cameras or size or prompt or successes_only):
        raise UserError("--camera, --size, --prompt and --successes-only have no effect without --format lerobot")
    folder = _new_folder(out, format)
    config, env, policy = _players(source, flags, worlds, episodes, seed)
    if policy is None and type(env.task).expert is mjxsim.Task.expert:
        raise UserError(f"{config.task} has no expert; train a policy, and give its run")
    name = source.folder.resolve().name if isinstance(source, Run) else "expert"
    views = Views(cameras, size)
    played_in = _within_memory(views.of(env) if policy is None else env, may_shrink=worlds is None)
    redraw_episode = None
    writer: recorder.Writer
    if format == "mjxsim":
        played_in = played_in.replace(final_obs=True)
        writer = rows.Writer(folder, config, env, name, noise)
    else:
        from train.exchange import layouts, lerobot, redrawing  # they import pyarrow

        writer = lerobot.Writer(folder, layouts.origin_of(config, env, name, views, prompt))
        if policy is not None and (cameras or size):  # It must go on seeing its own.
            redraw_episode = redrawing.Observer(env, views.options(env), seed)

    if policy is not None and played_in.sim.worlds != env.sim.worlds:  # which may be on other devices
        policy = jax.device_put(jax.device_get(policy))
    actor = expert_of(played_in) if policy is None else actor_of(policy, played_in.sim.worlds)
    with recorder.writing(folder, writer):
        recorder.record(writer, played_in, actor, seed, episodes, noise, successes_only, redraw_episode)
    return dataclasses.asdict(writer.dataset) if isinstance(writer, rows.Writer) else _summary(writer)


def record_by_hand(
    task: str,
    out: PathLike,
    episodes: int,
    seed: int,
    views: Views,
    prompt: str | None,
    address: tuple[str, int],
    **flags: Any,
) -> dict[str, Any]:
    """Serve a page in which a person records a LeRobot dataset."""
    folder = _new_folder(out, "lerobot")
    if importlib.util.find_spec("viser") is None:
        raise UserError('recording by hand needs viser; install it with: pip install "mjxsim[view]"')
    from train.exchange import by_hand, layouts, lerobot

    config, env, _ = _players(task, flags, 1, episodes, seed)
    origin = layouts.origin_of(config, env, "hand", views, prompt)
    writer = lerobot.Writer(folder, origin)
    with recorder.writing(folder, writer):
        by_hand.Page(views.of(env), writer, origin.prompt, seed, *address).serve(episodes)
    return _summary(writer)


@interruptible()
def redraw(
    dataset: PathLike,
    out: PathLike,
    *,
    scenes: Sequence[PathLike | mjxsim.Scene] = (),
    cameras: Sequence[str] = (),
    size: Sequence[int] | None = None,
    vary: int = 0,
    seed: int = 0,
    task: str | mjxsim.Task | None = None,
    option: Mapping[str, object] | Sequence[str] = (),
) -> int:
    """Draw a LeRobot dataset from `record` again, with the same motions and labels.

    Args:
        dataset: Its folder.
        out: A new or empty folder.
        scenes: Each episode is drawn in each of these; by default in its own. They need its moving parts, and its
            robot in the same place.
        cameras: Any of the scenes' cameras; by default the dataset's.
        size: Their width and height in pixels; by default the dataset's.
        vary: Draw each this many times, with random lights, camera mountings and tints of the scans.
        seed: Seeds those, and any noise that the task adds to its pictures.
        task: The dataset's task, unless that is built in. A dataset never runs code that it names.
        option: Arguments of the task's constructor, over the dataset's.

    Returns:
        The number of episodes that were written.
    """
    folder = _new_folder(out, "lerobot")
    vary = whole_number("vary", vary, least=0)
    from train.exchange import lerobot, redrawing

    reader = lerobot.Reader(Path(dataset))
    if isinstance(scenes, str | os.PathLike | mjxsim.Scene):
        scenes = [scenes]
    envs = {}
    for number, scene in enumerate(scenes or [None], 1):
        config, env = reader.origin.world.build(str(dataset), task, {"scene": scene, "option": option})
        envs[f"scene {number} ({config.scene})" if scenes else "the scene"] = env
    return redrawing.redraw(reader, envs, folder, Views(cameras, size), vary, seed)


def _new_folder(out: PathLike, format: str) -> Path:
    if format == "lerobot" and importlib.util.find_spec("pyarrow") is None:
        raise UserError('LeRobot datasets need pyarrow; install it with: pip install "mjxsim[lerobot]"')
    if not is_free(Path(out)):
        raise UserError(f"--out {out} is not empty, and a recording is never overwritten; choose another")
    return Path(out)


def _players(
    source: Run | str | mjxsim.Task, flags: dict[str, Any], worlds: int | None, episodes: int, seed: int
) -> tuple[Config, mjxsim.Env, Policy | None]:
    """The worlds to record in, and a run's policy."""
    unknown = flags.keys() - (set() if isinstance(source, Run) else {"scene", "physics", "option"})
    if unknown:
        raise UserError(f"record does not take {min(unknown)!r} with this source")
    if isinstance(source, Run):
        return source._in_worlds(worlds or min(source._config.worlds, episodes), seed)
    config, given = configure_task(source, flags)
    config = dataclasses.replace(for_playing(config, worlds or min(config.worlds, episodes), seed), frame_stack=1)
    return config, make_env(config, given).replace(lean=True), None


def _within_memory(env: mjxsim.Env, may_shrink: bool) -> mjxsim.Env:
    """An episode's observations are held until it ends, so large pictures leave room for fewer worlds."""
    episode_bytes = env.task.max_steps * sum(x.size * x.dtype.itemsize for x in env.observation_spec.values())
    if may_shrink:
        env = env.replace(worlds=min(env.sim.worlds, max(_HELD_BYTES // max(episode_bytes, 1), 1)))
    remedy = "use fewer --worlds, or smaller pictures"
    memory.require(env.sim.worlds * episode_bytes, "holding an episode of each world", remedy, memory.on_host())
    return env


def _summary(writer: recorder.Writer) -> dict[str, Any]:
    return {"episodes": writer.episodes, "success_rate": writer.successes / max(writer.episodes, 1)}
