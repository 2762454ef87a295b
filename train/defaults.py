"""From the flags that were given to a whole Config."""

import dataclasses
from typing import Any

import jax

from mjxsim.tasks import find_task
from render.support.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY
from train.config import Config, flag_of
from train.runs import paths

_HORIZONS, _LEAST_GAMMA = 4, 0.7  # an episode is this many of the discount's horizons long
_ON_A_GPU = 1024  # worlds
# What each learner changes of the defaults, which are PPO's.
_OWN: dict[str, dict[str, Any]] = {algo: {"worlds": 16, "learning_rate": 2e-3} for algo in OFF_POLICY}
_OWN["a2c"] = {"worlds": 16, "epochs": 1, "minibatches": 1, "learning_rate": 1e-3}
_OWN["reinforce"] = _OWN["a2c"] | {"learning_rate": 7e-4}
_FEWER_STEPS = 6  # times, for a learner that reuses them


def configure(flags: dict[str, Any]) -> Config:
    """The flags, over the defaults of the task and the learner, over Config's own."""
    defaults = _of_the_task(flags.get("task", Config.task))
    algo = flags.get("algo", tuned_for := defaults.get("algo", Config.algo))
    read = {f.name for f in dataclasses.fields(Config) if algo in (f.metadata["algos"] or (algo,))}
    _refuse_unread(flags, algo, read)
    own = _OWN.get(algo, {})
    defaults = own | defaults if algo == tuned_for else {k: x for k, x in defaults.items() if k in read} | own
    if algo in OFF_POLICY and tuned_for not in OFF_POLICY:
        defaults["steps"] = -(-defaults.get("steps", Config.steps) // _FEWER_STEPS)
    if "worlds" not in flags:
        defaults |= _for_the_devices(defaults.get("worlds", Config.worlds), defaults.get("steps", Config.steps), algo)
    return Config(**paths.absolute(defaults | flags))


def resumed(config: Config, flags: dict[str, Any]) -> Config:
    """A run's config. Flags may only repeat it, or say where its files are now; their contents are checked later."""
    stored, flags = dataclasses.asdict(config), paths.absolute(flags)
    movable = {"scene"} | (paths.files(stored).keys() & paths.files(flags).keys())
    if paths.class_name(flags.get("task", "")) != paths.class_name(config.task):
        movable.discard("task")
    for name, value in flags.items():
        if value != stored[name] and name not in movable:
            raise UserError(f"{flag_of(name)} was {stored[name]!r} when the run began, and cannot change")
    paths.require_present(stored | flags, ("task", "scene", "data"))
    return dataclasses.replace(config, **flags)


def _of_the_task(task: str) -> dict[str, Any]:
    defaults, types = (kind := find_task(task)).training, {f.name: f.type for f in dataclasses.fields(Config)}
    if isinstance(length := getattr(kind, "max_steps", None), int) and length > 0:
        defaults = {"gamma": min(max(round(1 - _HORIZONS / length, 3), _LEAST_GAMMA), Config.gamma)} | defaults
    if unknown := sorted(defaults.keys() - types.keys()):
        raise UserError(f"{task}: `training` has {unknown[0]!r}, which is not a flag; see `mjxsim train --help`")
    return {name: _typed(task, name, x, types[name]) for name, x in defaults.items()}


def _refuse_unread(flags: dict[str, Any], algo: str, read: set[str]) -> None:
    if algo in (*ON_POLICY, *OFF_POLICY) and (unread := sorted(flags.keys() - read)):
        raise UserError(f"{flag_of(unread[0])} has no effect with --algo {algo}; leave it out")
    if "slice_length" in flags and flags.get("sampler") != "slices":
        raise UserError("--slice-length has no effect without --sampler slices")
    if "capacity" in flags and flags.get("data"):
        raise UserError("--capacity has no effect with --data, all of which is used")


def _for_the_devices(worlds: int, steps: int, algo: str) -> dict[str, int]:
    """Enough worlds to keep every device busy, and steps for as many updates as before."""
    count = jax.device_count()
    if jax.default_backend() == "cpu" and jax.process_count() == 1:
        return {}
    each = max(-(-worlds // count), 1 if jax.default_backend() == "cpu" or algo in OFF_POLICY else _ON_A_GPU)
    return {"worlds": each * count, "steps": steps * each * count // worlds}


def _typed(task: str, name: str, value: Any, kind: Any) -> Any:
    """An entry of a task's `training`, as its flag would give it."""
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if kind is int and number and float(value).is_integer() and value >= (name != "seed"):
        return int(value)
    if (kind is float and number) or (kind in (str, bool) and isinstance(value, kind)):
        return kind(value)
    if name == "option" and isinstance(value, list | tuple):
        return tuple(value)
    raise UserError(f"{task}: `training` has {name}={value!r}, which {flag_of(name)} would not take")
