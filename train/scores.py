"""Scoring anyone's policy from Python."""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import mjxsim
from render.options import whole_number
from render.support.errors import UserError
from render.support.user_code import names_a_class
from train.config import Config, is_pickled
from train.defaults import checked_settings, configure_task, for_playing
from train.exchange.episodes import Actor, picture_names
from train.exchange.policies import Function, Player, open_policy
from train.exchange.trials import check_folder, run_trials
from train.exchange.views import Views, prompt_for
from train.loops.build import make_env
from train.loops.scoring import EPISODES, Scores
from train.networks import actor_inputs
from train.policy import Policy
from train.run import PathLike, Run, open_run
from train.runs.folders import unused_folder
from train.runs.identity import source_digest

_DIGITS = 16  # of a policy's digest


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
        videos: The most failures that get a video.
        **flags: The task's `scene`, `physics` and `option`, as for `fit`.

    Returns:
        "success_rate", its 95% confidence interval "success_interval", "reward", "episode_length", "episodes",
        "invalid", "info/NAME" for each scalar of the task's info, and the "folder".
    """
    episodes = whole_number("episodes", episodes)
    videos = whole_number("videos", videos, least=0)
    if horizon is not None:
        horizon = whole_number("horizon", horizon)
    if not timeout > 0:
        raise UserError(f"--timeout must be above 0 seconds, not {timeout}")
    for name in flags.keys() - {"scene", "physics", "option"}:
        raise UserError(f"score does not take {name!r}")
    if out is not None:
        check_folder(Path(out), resume)
    elif resume:
        raise UserError("--resume needs --out DIR")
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
            digest: str | None = _weights_digest(trained)
        else:
            function = stack.enter_context(open_policy(policy, timeout))
            config, env = _one_world(getattr(function, "about", {}), task, flags, seed)
            env, entries = _seen_through(env, Views(cameras, size))
            actor = Actor(Player(function, entries, env.action_size, prompt_for(env, prompt), rename or {}, horizon))
            digest = _file_digest(policy)

        folder = unused_folder("scores", type(env.task).__name__.lower()) if out is None else Path(out)
        settings = {
            "policy": _label(policy),
            "the policy's digest": digest,
            "checkpoint": policy._checkpoint if isinstance(policy, Run) else None,
            "task": config.task,
            "scene": config.scene,
            "option": config.option,
            "physics": env.sim.physics,
            "seed": config.seed,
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
    if task is None:
        task = about.get("task")
        if not isinstance(task, str) or names_a_class(task) or is_pickled(task):
            raise UserError("say which task to score the policy on, with --task")
        own = checked_settings({"option": flags.get("option") or ()})
        flags = flags | {"option": (*map(str, about.get("option", [])), *own["option"])}
    config, given = configure_task(task, flags)
    config = dataclasses.replace(for_playing(config, 1, seed), frame_stack=1)
    return config, make_env(config, given)


def _seen_through(env: mjxsim.Env, views: Views) -> tuple[mjxsim.Env, list[str]]:
    """The environment with the chosen cameras, and the entries that a dataset from those would hold.

    The task keeps its other cameras, since its `observe` may read them.
    """
    chosen = views.options(env)
    if views.cameras or views.size:
        env = env.replace(cameras=env.cameras | {name: env.sim.camera(name, **own) for name, own in chosen.items()})
    spec = actor_inputs(env.observation_spec)
    hidden = picture_names(env, spec) - chosen.keys()
    return env, [name for name in spec if name not in hidden]


def _label(policy: object) -> str:
    if isinstance(policy, Run):
        return str(policy.folder)
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy).rstrip("/")
    return getattr(policy, "__name__", type(policy).__name__)


def _weights_digest(policy: Policy) -> str:
    digest = hashlib.sha256()
    for weights in jax.tree.leaves(policy):
        digest.update(np.asarray(weights).tobytes())
    return digest.hexdigest()[:_DIGITS]


def _file_digest(policy: Function | PathLike) -> str | None:
    """Of a function's file or an export's network. Nothing tells what a server or an object holds."""
    if callable(policy):
        return None
    name = os.fspath(policy)
    if names_a_class(name):
        return source_digest(Path(name.rpartition(":")[0]))[:_DIGITS]
    if Path(name).is_dir():
        return hashlib.sha256(Path(name, "policy.onnx").read_bytes()).hexdigest()[:_DIGITS]
    return None
