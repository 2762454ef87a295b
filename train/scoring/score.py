"""Scoring anyone's policy from Python."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

import mjxsim
from render.common.commands import interruptible
from render.common.errors import UserError
from render.common.files import reading, unused_folder
from render.common.progress import waiting
from render.common.user_code import names_code
from render.options import whole_number
from train.config import MOST_SEED, WorldConfig, is_pickled
from train.loop.episodes import play, play_in_each
from train.loop.rollout import Rollout
from train.networks import actor_inputs
from train.policy import Policy
from train.run import PathLike, Run, open_run
from train.runs import paths
from train.runs.identity import differences
from train.scoring.folder import Play, check_folder, score_into
from train.scoring.pictures import with_pictures
from train.scoring.policies import Function, Player, open_policy
from train.scoring.report import EPISODES, Scores, row_of, scores_of
from train.world import Cameras, found_in, prompt_for, rebuild

_DIGITS = 16  # of a policy's digest
_WORLDS = 32  # in which an export plays at once


@interruptible()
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
    blind: bool = False,
    lod: bool = True,
    **flags: Any,
) -> Scores:
    """Score any policy. With the same task, scene and seed, every policy gets the same episodes.

    Args:
        policy: A function; "file.py:function"; "ws://HOST:PORT", a server of openpi's protocol; an export's folder; or
            a run or its folder. A function is given one observation, as a dict of NumPy arrays with a "prompt". It
            returns an action in [-1, 1], or a chunk (steps, action_size). Its `reset()`, if any, begins each episode.
        task: By default, that of a run, or an export's if that is built in. An export never runs code that it names.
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
        blind: As for `Run.evaluate`.
        lod: Likewise.
        **flags: The task's `scene`, `physics` and `option`, as for `fit`; by default those of a run or an export.

    Returns:
        What `Run.evaluate` gives, and the "folder". "step" is None for a policy that mjxsim did not train.
    """
    episodes = whole_number("episodes", episodes)
    videos = whole_number("videos", videos, least=0)
    seed = whole_number("seed", seed, MOST_SEED, least=0)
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
    if isinstance(policy, str | os.PathLike) and _holds_a_run(Path(policy)):
        policy = _open_run(Path(policy), task, flags)
    elif isinstance(policy, Run) and (task is not None or flags):
        raise UserError("a Run has its task, scene, physics and options from open_run")

    step: int | None
    with contextlib.ExitStack() as stack:
        if isinstance(policy, Run):
            if prompt or rename or cameras or size or horizon:
                raise UserError("--prompt, --rename, --camera, --size and --horizon have no effect on a run's policy")
            step, playing = _play_run(policy, seed, blind, lod)
            world = policy._config.world
            envs = policy._loop.envs
            env = envs[0]
            digest: str | None = _weights_digest(policy.policy())
        else:
            function, digest, about, is_export = stack.enter_context(open_policy(policy, timeout))
            step = about.get("step")
            world, env = _one_world(policy, about, task, flags)
            envs = [env]
            functions = [copy.copy(function) for _ in range(min(episodes, _WORLDS))] if is_export else [function]
            shown = Cameras(cameras, size).of(env).replace(worlds=len(functions), lean=True)
            shown = with_pictures(shown, blind, lod)
            entries = list(actor_inputs(shown.observation_spec))
            player = Player(functions, entries, env.action_size, prompt_for(env, prompt), rename or {}, horizon)
            playing = functools.partial(play, Rollout(shown, player, length=1, stepwise=True), None, seed)

        folder = unused_folder("scores", type(env.task).__name__.lower()) if out is None else Path(out)
        settings = {
            "policy": _label(policy),
            "the policy's digest": digest and digest[:_DIGITS],
            "checkpoint": policy._checkpoint if isinstance(policy, Run) else None,
            "task": world.task,
            "scene": ",".join((world.scene, *world.other_scenes)),
            "option": world.option,
            "physics": env.sim.physics,
            "seed": seed,
            "step": step,
            "blind": blind,
            "lod": lod,
            "prompt": prompt,
            "rename": rename,
            "cameras": cameras,
            "size": size,
            "horizon": horizon,
        }
        return score_into(envs, playing, folder, settings, episodes, videos) | {"folder": str(folder)}


def score_run(run: Run, episodes: int, seed: int, blind: bool, lod: bool) -> Scores:
    """Score a run, and write nothing."""
    episodes = whole_number("episodes", episodes)
    step, playing = _play_run(run, whole_number("seed", seed, MOST_SEED, least=0), blind, lod)
    rows = []
    with waiting("scoring") as wait:
        for episode in playing(range(episodes)):
            rows.append(row_of(episode))
            wait.count(len(rows), episodes, "episodes")
    return scores_of(rows, blind, step)


def _play_run(run: Run, seed: int, blind: bool, lod: bool) -> tuple[int, Play]:
    """Give the checkpoint's step, and a function that plays its policy in the rollout that trained it."""
    step, params = run._parameters()
    rollouts = [run._loop.rollout_in(with_pictures(env, blind, lod)) for env in run._loop.envs]
    return step, functools.partial(play_in_each, rollouts, params, seed)


def _holds_a_run(folder: Path) -> bool:
    """Tell a run from an export. A run may run code, so whatever looks like both is an export."""
    return (folder / "config.json").is_file() and not any(folder.glob("policy.*"))


def _open_run(folder: Path, task: str | mjxsim.Task | None, flags: dict[str, Any]) -> Run:
    """Open a run. A user who names the task expects no other code to run."""
    run = open_run(folder, task=task, **flags)
    for name in ("scene", "network") if task is not None else ():
        value = run._config.flags[name]
        is_inside = names_code(value) and paths.files({name: value})[name].is_relative_to(folder.resolve())
        if name not in run._objects and (is_pickled(value) or is_inside):
            raise UserError(
                f"{folder} is a run whose {name} is code; if you trust it, use `mjxsim train eval {folder}`"
            )
    return run


def _one_world(
    policy: Function | PathLike, about: Mapping[str, Any], task: str | mjxsim.Task | None, flags: dict[str, Any]
) -> tuple[WorldConfig, mjxsim.Env]:
    """Build the world that the user names, or else the one in `about`, which is an export's policy.json or empty."""
    label = _label(policy)
    if not about:
        if task is None:
            raise UserError("say which task to score the policy on, with --task")
        return rebuild(WorldConfig(), label, task, flags)
    with reading(f"the policy.json of {label}", "policy"):
        stored = msgspec.convert({**about, "task": about["task"]}, WorldConfig)  # The task has no default here.
    if isinstance(policy, str | os.PathLike) and Path(policy).is_dir():
        stored = found_in(stored, Path(policy))
    else:  # A server never chooses a file.
        stored = dataclasses.replace(stored, scene=Path(stored.scene).name)

    @functools.cache
    def changed(env: mjxsim.Env) -> list[str]:
        with reading(f"the policy.json of {label}", "policy"):
            return differences(about["identity"], env) if "identity" in about else []

    world, env = rebuild(stored, label, task, flags, lambda env: bool(changed(env)))
    scene = world.scene or env.task.scene
    names_the_task = type(env.task).__name__.lower() == paths.class_name(stored.task).lower()
    is_asked = flags.get("scene") is not None or flags.get("option") or not names_the_task
    if "scene" in changed(env) and not is_asked:
        raise UserError(f"{scene} is not the scene that {label} was trained in; name that one, or this, with --scene")
    for what in changed(env):
        warnings.warn(f"the {what} is not as it was when {label} was trained", stacklevel=1)
    if "scene" not in about and flags.get("scene") is None:
        warnings.warn(f"{label} is too old to name its scene; it is scored in {scene}, or in --scene", stacklevel=1)
    return world, env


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
    return digest.hexdigest()
