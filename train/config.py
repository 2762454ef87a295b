"""Everything that decides a run. Each field is a flag of `python -m train`."""

import ast
import dataclasses
import inspect
from pathlib import Path
from typing import Any

import jax

import mjxsim
from mjxsim.tasks import find_task

_ON_A_GPU = 1024  # worlds


def _flag(default: Any, text: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": text})


@dataclasses.dataclass(frozen=True)
class Config:
    task: str = _flag("reach", "a built-in task, or file.py:Class")
    scene: str = _flag("", "an MJCF file or a built-in name, in place of the task's own")
    option: tuple[str, ...] = _flag((), "NAME=VALUE for the task's constructor, such as target=mug; may be repeated")
    physics: str = _flag("mjx", "mjx, warp or mujoco")
    algo: str = _flag("ppo", "the learner")
    worlds: int = _flag(64, "worlds stepped together, over all devices; each GPU adds 1,024")
    steps: int = _flag(24_576, "transitions over all worlds, rounded up to whole iterations")
    seed: int = _flag(0, "seeds the network and the worlds")
    frame_stack: int = _flag(1, "frames that the policy sees at once")
    rollout: int = _flag(8, "steps in each world between updates")
    epochs: int = _flag(4, "passes over each rollout")
    minibatches: int = _flag(8, "updates in each pass")
    learning_rate: float = _flag(2e-3, "Adam's, which falls linearly to zero")
    gamma: float = _flag(0.7, "discount")
    gae_lambda: float = _flag(0.8, "GAE's lambda")
    clip: float = _flag(0.3, "PPO's clip range")
    entropy: float = _flag(0.0, "weight of the entropy bonus")
    teacher: float = _flag(0.0, "weight of imitating the task's expert")
    true_on_policy: bool = _flag(False, "recompute log-probabilities bit for bit as the rollout did")
    save_every: float = _flag(30.0, "seconds between checkpoints, at most")

    def __post_init__(self) -> None:
        rules = {
            "algo": (self.algo == "ppo", "ppo"),
            "seed": (0 <= self.seed < 2**31, "from 0 to 2^31 - 1"),
            "learning_rate": (0 < self.learning_rate < 1, "between 0 and 1"),
            "gamma": (0 <= self.gamma <= 1, "from 0 to 1"),
            "gae_lambda": (0 <= self.gae_lambda <= 1, "from 0 to 1"),
            "clip": (self.clip > 0, "above 0"),
            "entropy": (self.entropy >= 0, "0 or more"),
            "teacher": (self.teacher >= 0, "0 or more"),
            "save_every": (self.save_every >= 0, "0 or more"),
            "minibatches": (self.rollout % self.minibatches == 0, f"a divisor of --rollout ({self.rollout})"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise ValueError(f"--{name.replace('_', '-')} must be {rule}, not {getattr(self, name)}")

    @property
    def iterations(self) -> int:
        return -(-self.steps // (self.worlds * self.rollout))

    @classmethod
    def of(cls, flags: dict[str, Any]) -> "Config":
        """The flags, over the task's defaults, over those above."""
        defaults = find_task(task := flags.get("task", cls.task)).training
        types = {field.name: field.type for field in dataclasses.fields(cls)}
        if unknown := sorted(defaults.keys() - types.keys()):
            raise ValueError(f"{task}: `training` has {unknown[0]!r}, which is not a flag; see `mjxsim train --help`")
        defaults = {name: _typed(task, name, x, types[name]) for name, x in defaults.items()}
        if "worlds" not in flags:
            defaults |= _for_the_devices(defaults.get("worlds", cls.worlds), defaults.get("steps", cls.steps))
        return cls(**_absolute(defaults | flags))

    def require(self, flags: dict[str, Any]) -> None:
        for name, value in _absolute(flags).items():
            if value != (stored := getattr(self, name)):
                raise ValueError(f"--{name.replace('_', '-')} was {stored!r} when the run began, and cannot change")

    def make_env(self) -> mjxsim.Env:
        kind, options = find_task(self.task), {}
        parameters = inspect.signature(kind).parameters
        for option in self.option:
            name, equals, text = option.partition("=")
            if not equals or not (name in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())):
                raise ValueError(f"--option {option}: use NAME=VALUE with one of {', '.join(parameters) or 'no names'}")
            options[name] = _like(parameters[name].default if name in parameters else None, text, option)
        if missing := [
            n for n, p in parameters.items() if p.default is p.empty and n not in options and p.kind < p.VAR_POSITIONAL
        ]:
            raise ValueError(f"{kind.__name__} needs --option {missing[0]}=VALUE")
        scene, stack = self.scene or None, self.frame_stack
        return mjxsim.make(kind(**options), self.worlds, scene, stack, physics=self.physics)


def _for_the_devices(worlds: int, steps: int) -> dict[str, int]:
    """Enough worlds to keep every device busy, and steps for as many updates as before."""
    count = jax.device_count()
    if jax.default_backend() == "cpu" and jax.process_count() == 1:
        return {}
    each = max(-(-worlds // count), 1 if jax.default_backend() == "cpu" else _ON_A_GPU)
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
    raise ValueError(f"{task}: `training` has {name}={value!r}, which --{name.replace('_', '-')} would not take")


def _absolute(flags: dict[str, Any]) -> dict[str, Any]:
    """So that the run can be opened from any folder."""
    paths, (file, _, name) = {}, flags.get("task", "").rpartition(":")
    if file.endswith(".py"):
        paths["task"] = f"{Path(file).absolute()}:{name}"
    if Path(flags.get("scene", "")).is_file():
        paths["scene"] = str(Path(flags["scene"]).absolute())
    return flags | paths


def _like(default: Any, text: str, option: str) -> Any:
    """`text` as the type of the parameter's default, or with no such type as the Python literal that it looks like."""
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(default, int | float | str):
            return type(default)(text)
    except (ValueError, KeyError):
        raise ValueError(f"--option {option}: expected a value like {default!r}") from None
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
