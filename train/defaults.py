"""Defaults: from the flags that were given to a whole Config."""

import dataclasses
import math
from typing import Any

import jax

from mjxsim.tasks import find_task
from render.support.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY
from train.config import Config, flag_of
from train.runs import paths

Settings = dict[str, Any]
"""Some of Config's fields by name, each with a value of that field's type."""

_FIELDS = {field.name: field for field in dataclasses.fields(Config)}

_HORIZONS_PER_EPISODE = 4  # the discount's horizon is 1 / (1 - gamma) steps
_MIN_GAMMA = 0.7
_WORLDS_PER_GPU = 1024
_REPLAY_SAVING = 6  # a learner that reuses its steps takes this many times fewer

# What each learner changes of Config's defaults, which are PPO's.
_LEARNER_DEFAULTS: dict[str, Settings] = {
    "a2c": {"worlds": 16, "epochs": 1, "minibatches": 1, "learning_rate": 1e-3},
    "reinforce": {"worlds": 16, "epochs": 1, "minibatches": 1, "learning_rate": 7e-4},
    **{algo: {"worlds": 16, "learning_rate": 2e-3} for algo in OFF_POLICY},
}


def configure(flags: Settings) -> Config:
    """A new run's config: the flags, over the defaults of the task and the learner, over Config's own."""
    of_task = _task_defaults(flags.get("task", Config.task))
    tuned_for: str = of_task.get("algo", Config.algo)
    algo: str = flags.get("algo", tuned_for)
    _refuse_unread(flags, algo)

    # A task's defaults come before a learner's only if they were tuned for that learner.
    of_learner = _LEARNER_DEFAULTS.get(algo, {})
    if algo == tuned_for:
        defaults = of_learner | of_task
    else:
        defaults = {name: value for name, value in of_task.items() if _reads(algo, name)} | of_learner
    if algo in OFF_POLICY and tuned_for not in OFF_POLICY:
        defaults["steps"] = math.ceil(defaults.get("steps", Config.steps) / _REPLAY_SAVING)
    if "worlds" not in flags:
        defaults |= _scale_to_devices(defaults.get("worlds", Config.worlds), defaults.get("steps", Config.steps), algo)
    return Config(**paths.absolute(defaults | flags))


def resumed(config: Config, flags: Settings) -> Config:
    """A resumed run's config. Flags may only repeat it, or say where its files are; those are compared later."""
    stored = dataclasses.asdict(config)
    flags = paths.absolute(flags)
    if flags.get("physics") == "auto":  # The run keeps the engine that it got.
        flags["physics"] = config.physics
    movable = {"scene"} | (paths.files(stored).keys() & paths.files(flags).keys())
    if paths.class_name(flags.get("task", "")) != paths.class_name(config.task):
        movable.discard("task")
    for name, value in flags.items():
        if value != stored[name] and name not in movable:
            raise UserError(f"{flag_of(name)} was {stored[name]!r} when the run began, and cannot change")
    paths.require_present(stored | flags, ("task", "scene", "data"))
    return dataclasses.replace(config, **flags)


def _task_defaults(task: str) -> Settings:
    """The task's `training`, over a discount that suits the length of its episodes."""
    task_class = find_task(task)
    defaults: Settings = {}
    max_steps = getattr(task_class, "max_steps", None)
    if isinstance(max_steps, int) and max_steps > 0:
        gamma = round(1 - _HORIZONS_PER_EPISODE / max_steps, 3)
        defaults["gamma"] = min(max(gamma, _MIN_GAMMA), Config.gamma)
    for name, value in task_class.training.items():
        if name not in _FIELDS:
            raise UserError(f"{task}: `training` has {name!r}, which is not a flag; see `mjxsim train --help`")
        defaults[name] = _as_flag_value(task, name, value)
    return defaults


def _as_flag_value(task: str, name: str, value: object) -> int | float | str | tuple[str, ...]:
    """An entry of a task's `training`, as its flag would give it."""
    kind = _FIELDS[name].type
    if isinstance(value, bool | str):
        if kind in (bool, str) and isinstance(value, kind):
            return value
    elif isinstance(value, int | float):
        least = 0 if name == "seed" else 1
        if kind is int and float(value).is_integer() and value >= least:
            return int(value)
        if kind is float:
            return float(value)
    elif isinstance(value, list | tuple) and name == "option":
        return tuple(value)
    raise UserError(f"{task}: `training` has {name}={value!r}, which {flag_of(name)} would not take")


def _reads(algo: str, name: str) -> bool:
    return name in _FIELDS and algo in _FIELDS[name].metadata["algos"]


def _refuse_unread(flags: Settings, algo: str) -> None:
    """Refuse a flag that would have no effect. An unknown `algo` is left for Config to refuse."""
    unread = sorted(name for name in flags if not _reads(algo, name))
    if unread and algo in (*ON_POLICY, *OFF_POLICY):
        raise UserError(f"{flag_of(unread[0])} has no effect with --algo {algo}; leave it out")
    if "slice_length" in flags and flags.get("sampler") != "slices":
        raise UserError("--slice-length has no effect without --sampler slices")
    if "capacity" in flags and flags.get("data"):
        raise UserError("--capacity has no effect with --data, all of which is used")


def _scale_to_devices(worlds: int, steps: int, algo: str) -> Settings:
    """Enough worlds to keep every device busy, and enough steps for the same number of updates."""
    on_cpu = jax.default_backend() == "cpu"
    if on_cpu and jax.process_count() == 1:
        return {}
    per_device = math.ceil(worlds / jax.device_count())
    if not on_cpu and algo not in OFF_POLICY:
        per_device = max(per_device, _WORLDS_PER_GPU)
    total = per_device * jax.device_count()
    return {"worlds": total, "steps": steps * total // worlds}
