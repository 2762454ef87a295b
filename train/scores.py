"""Scoring anyone's policy from Python."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mjxsim
from render.support.errors import UserError
from render.support.user_code import names_a_class
from train.config import Config, is_pickled
from train.exchange.episodes import Actor
from train.exchange.policies import Function, Player, open_policy
from train.exchange.trials import check_folder, run_trials
from train.exchange.views import Views, prompt_for
from train.loops.build import make_env
from train.loops.scoring import EPISODES, Scores
from train.run import PathLike, Run, configure_task, for_playing, open_run, require_count


def score(
    policy: Function | Run | PathLike,
    task: str | mjxsim.Task | None = None,
    episodes: int = EPISODES,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    seed: int = 0,
    prompt: str | None = None,
    rename: Mapping[str, str] | None = None,
    cameras: Sequence[str] = (),
    size: Sequence[int] | None = None,
    horizon: int | None = None,
    timeout: float = 60.0,
    videos: int = 8,
    **flags: Any,
) -> Scores:
    """Score any policy. With the same task, scene and seed, every policy gets the same episodes.

    Args:
        policy: A function; "file.py:function"; "ws://HOST:PORT", a server of openpi's protocol; an export's folder; or
            a run or its folder. A function is given one observation, as a dict of NumPy arrays with a "prompt". It
            returns an action in [-1, 1], or a chunk (steps, action_size). Its `reset()`, if any, begins each episode.
        task: By default, that of a run or an export.
        episodes: How many.
        out: A new folder, for each episode's result and videos of failures. By default, scores/TASK-N.
        resume: Go on with the episodes that `out` lacks.
        seed: Decides the episodes.
        prompt: In place of the task's `instruction`.
        rename: The policy's names for entries of the observation, by ours, as in {"wrist": "observation/image"}.
        cameras: Any of the scene's cameras, in place of the task's.
        size: Their width and height in pixels, in place of the task's.
        horizon: How many actions of each chunk are taken; by default all.
        timeout: The seconds that a server has for each answer.
        videos: The most failures that are filmed.
        **flags: The task's `scene`, `physics` and `option`, as for `fit`.

    Returns:
        "success_rate", its 95% confidence interval "success_interval", "reward", "episode_length", "episodes",
        "invalid", "info/NAME" for each scalar of the task's info, and the "folder".
    """
    for name, count in {"episodes": episodes, "horizon": 1 if horizon is None else horizon}.items():
        require_count(name, count)
    if not timeout > 0:
        raise UserError(f"--timeout must be above 0 seconds, not {timeout}")
    for name in flags.keys() - {"scene", "physics", "option"}:
        raise UserError(f"score does not take {name!r}")
    if resume or out is not None:
        check_folder(Path(out or ""), resume)
    if isinstance(policy, str | os.PathLike) and Path(policy, "config.json").is_file():
        policy = open_run(policy, task=task, **flags)
    elif isinstance(policy, Run) and (task is not None or flags):
        raise UserError("a Run has its task, scene, physics and options from open_run")

    with contextlib.ExitStack() as stack:
        if isinstance(policy, Run):
            if prompt or rename or cameras or size or horizon:
                raise UserError("--prompt, --rename, --camera, --size and --horizon have no effect on a run's policy")
            config, env, trained = policy._in_worlds(min(policy._config.worlds, episodes), seed)
            actor = Actor.of_policy(trained, config.worlds)
        else:
            function = stack.enter_context(open_policy(policy, timeout))
            config, env = _one_world(getattr(function, "about", {}), task, flags, seed)
            if cameras or size:
                chosen = Views(cameras, size).options(env)
                env = env.replace(cameras={name: env.sim.camera(name, **own) for name, own in chosen.items()})
            actor = Actor(Player(function, env, prompt_for(env, prompt), rename or {}, horizon))

        folder = _unused_folder(env) if out is None else Path(out)
        settings = {
            "policy": _label(policy),
            "task": config.task,
            "scene": config.scene,
            "option": config.option,
            "seed": seed,
            "prompt": prompt,
            "rename": rename,
            "cameras": cameras,
            "size": size,
            "horizon": horizon,
        }
        return run_trials(env, actor, folder, settings, episodes, videos) | {"folder": str(folder)}


def _one_world(
    about: Mapping[str, Any], task: str | mjxsim.Task | None, flags: dict[str, Any], seed: int
) -> tuple[Config, mjxsim.Env]:
    """`about` is an export's policy.json. A server may have sent it, so it never chooses a file."""
    inherited: list[str] = []
    if task is None:
        task = about.get("task")
        if not isinstance(task, str) or names_a_class(task) or is_pickled(task):
            raise UserError("say which task to score the policy on, with --task")
        inherited = list(map(str, about.get("option", [])))
    config, given = configure_task(task, flags)
    config = dataclasses.replace(for_playing(config, 1, seed), option=(*inherited, *config.option), frame_stack=1)
    return config, make_env(config, given)


def _label(policy: object) -> str:
    if isinstance(policy, Run):
        return str(policy.folder)
    return (
        os.fspath(policy)
        if isinstance(policy, str | os.PathLike)
        else getattr(policy, "__name__", type(policy).__name__)
    )


def _unused_folder(env: mjxsim.Env) -> Path:
    folders = (Path("scores", f"{type(env.task).__name__.lower()}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
