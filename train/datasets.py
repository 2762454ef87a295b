"""Datasets from Python: recording episodes, and drawing demonstrations again."""

import dataclasses
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mjxsim
from render.options import whole_number
from render.support.errors import UserError, noting
from train import recording
from train.config import Config, is_pickled
from train.defaults import configure_task, for_playing
from train.exchange.episodes import Actor
from train.exchange.views import Views
from train.loops.build import make_env
from train.policy import Policy
from train.run import PathLike, Run
from train.runs import paths
from train.runs.folders import is_free, locked

_FORMATS = ("mjxsim", "lerobot")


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
        episodes: At least this many are recorded; for LeRobot, exactly this many.
        noise: The standard deviation of the Gaussian noise that is added to actions. LeRobot's labels are without it.
        worlds: How many are stepped together; by default as in training, but no more than `episodes`.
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
    if format == "mjxsim":
        return dataclasses.asdict(recording.record(config, env, name, policy, folder, episodes, noise))

    from train.exchange import demonstrations  # it imports pyarrow

    recorder = demonstrations.Recorder(folder, config, env, name, Views(cameras, size), prompt)
    actor = Actor.expert(env) if policy is None else Actor.of_policy(policy, config.worlds)
    with locked(folder), noting(recorder.writer.what_is_left):
        demonstrations.record(recorder, env, actor, seed, episodes, noise, successes_only)
    return recorder.summary()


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
    from train.exchange import by_hand, demonstrations

    config, env, _ = _players(task, flags, 1, episodes, seed)
    recorder = demonstrations.Recorder(folder, config, env, "hand", views, prompt)
    with locked(folder), noting(recorder.writer.what_is_left):
        by_hand.Page(env, recorder, seed, *address).serve(episodes)
    return recorder.summary()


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
) -> int:
    """Draw a LeRobot dataset from `record` again, with the same motions and labels. It runs the dataset's task's code.

    Args:
        dataset: Its folder.
        out: A new or empty folder.
        scenes: Each episode is drawn in each of these; by default in its own. They need its moving parts, and its
            robot in the same place.
        cameras: Any of the scenes' cameras; by default the dataset's.
        size: Their width and height in pixels; by default the dataset's.
        vary: Draw each this many times, with random lights, camera mountings and tints of the scans.
        seed: Seeds those.
        task: The dataset's task, if its file has moved or it was given as an object.

    Returns:
        The number of episodes that were written.
    """
    folder = _new_folder(out, "lerobot")
    vary = whole_number("vary", vary, least=0)
    from train.exchange import demonstrations, lerobot

    reader = lerobot.Reader(Path(dataset))
    origin = reader.origin
    if isinstance(scenes, str | os.PathLike | mjxsim.Scene):
        scenes = [scenes]
    for name, is_given in (("task", task is not None), ("scene", bool(scenes))):
        if is_given:
            continue
        if is_pickled(getattr(origin, name)):
            raise UserError(f"{dataset} was recorded with a {name} that was an object; give it again")
        paths.require_present(origin._asdict(), (name,))

    envs = {}
    for number, scene in enumerate(scenes or [origin.scene or None], 1):
        option = () if isinstance(task, mjxsim.Task) else origin.option
        config, given = configure_task(task or origin.task, {"scene": scene, "option": option, "physics": "mujoco"})
        label = f"scene {number} ({config.scene})" if scenes else "the scene"
        envs[label] = make_env(for_playing(config, 1, seed), given)
    return demonstrations.redraw(reader, envs, folder, Views(cameras, size), vary, seed)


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
    config = for_playing(config, worlds or min(config.worlds, episodes), seed)
    return config, make_env(config, given), None
