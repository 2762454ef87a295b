"""Everything that decides a run. Each field is a flag of `python -m train`."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from mjxsim.tasks import find_task

_ON_A_GPU = 1024  # worlds


_ON_POLICY, _REPLAY = ("ppo", "a2c", "reinforce"), ("dqn", "ddpg", "td3", "sac", "redq", "cql", "iql")
_SAMPLERS = ("uniform", "epochs", "prioritised", "slices")
# What each learner changes of the defaults, which are PPO's.
_OWN: dict[str, dict[str, Any]] = {algo: {"worlds": 16, "learning_rate": 2e-3} for algo in _REPLAY}
_OWN["a2c"] = {"worlds": 16, "epochs": 1, "minibatches": 1, "learning_rate": 1e-3}
_OWN["reinforce"] = _OWN["a2c"] | {"learning_rate": 7e-4}
_FEWER_STEPS = 6  # times, for a learner that reuses them


def _flag(default: Any, text: str, algos: tuple[str, ...] = ()) -> Any:
    """`algos` are those that read it, if not all do."""
    text += f"; for {'learners with replay' if algos == _REPLAY else ', '.join(algos)}" * bool(algos)
    return dataclasses.field(default=default, metadata={"help": text, "algos": algos})


@dataclasses.dataclass(frozen=True)
class Config:
    task: str = _flag("reach", "a built-in task, or file.py:Class")
    scene: str = _flag("", "an MJCF file or a built-in name, in place of the task's own")
    option: tuple[str, ...] = _flag((), "NAME=VALUE for the task's constructor, such as target=mug; may be repeated")
    physics: str = _flag("mjx", "mjx, warp or mujoco")
    algo: str = _flag("ppo", ", ".join(_ON_POLICY + _REPLAY))
    worlds: int = _flag(64, "worlds stepped together, over all devices; on-policy, 1,024 for each GPU")
    steps: int = _flag(24_576, "transitions over all worlds, rounded up to whole iterations")
    seed: int = _flag(0, "seeds the network and the worlds")
    frame_stack: int = _flag(1, "frames that the policy sees at once")
    rollout: int = _flag(8, "steps in each world between updates")
    epochs: int = _flag(4, "passes over each rollout", _ON_POLICY)
    minibatches: int = _flag(8, "updates in each pass", _ON_POLICY)
    learning_rate: float = _flag(2e-3, "Adam's, which falls over the run")
    gamma: float = _flag(0.7, "discount")
    gae_lambda: float = _flag(0.8, "GAE's lambda", ("ppo", "a2c"))
    clip: float = _flag(0.3, "the clip range", ("ppo",))
    entropy: float = _flag(0.0, "weight of the entropy bonus", ("ppo", "a2c"))
    teacher: float = _flag(0.0, "weight of imitating the task's expert", ("ppo",))
    true_on_policy: bool = _flag(False, "recompute log-probabilities bit for bit as the rollout did", _ON_POLICY)
    updates: int = _flag(64, "after each rollout", _REPLAY)
    batch: int = _flag(64, "transitions in each update", _REPLAY)
    capacity: int = _flag(100_000, "transitions that are kept", _REPLAY)
    sampler: str = _flag("uniform", ", ".join(_SAMPLERS), _REPLAY)
    slice_length: int = _flag(4, "steps in each of --sampler slices", _REPLAY)
    memmap: bool = _flag(False, "keep transitions in memory-mapped files", _REPLAY)
    data: str = _flag("", "a recording to learn from, in place of the run's own steps", _REPLAY)
    save_every: float = _flag(30.0, "seconds between checkpoints, at most")

    def __post_init__(self) -> None:
        least = self.worlds * (self.frame_stack + (self.slice_length if self.sampler == "slices" else 1))
        rules = {
            "algo": (self.algo in _ON_POLICY + _REPLAY, f"one of {', '.join(_ON_POLICY + _REPLAY)}"),
            "sampler": (self.sampler in _SAMPLERS, f"one of {', '.join(_SAMPLERS)}"),
            "capacity": (self.algo in _ON_POLICY or self.capacity >= least, f"at least {least} for these worlds"),
            "seed": (0 <= self.seed < 2**31, "from 0 to 2^31 - 1"),
            "learning_rate": (0 < self.learning_rate < 1, "between 0 and 1"),
            "gamma": (0 <= self.gamma <= 1, "from 0 to 1"),
            "gae_lambda": (0 <= self.gae_lambda <= 1, "from 0 to 1"),
            "clip": (self.clip > 0, "above 0"),
            "entropy": (self.entropy >= 0, "0 or more"),
            "teacher": (self.teacher >= 0, "0 or more"),
            "save_every": (self.save_every >= 0, "0 or more"),
            "minibatches": (
                self.algo in _REPLAY or self.rollout % self.minibatches == 0,
                f"a divisor of --rollout ({self.rollout})",
            ),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise ValueError(f"--{name.replace('_', '-')} must be {rule}, not {getattr(self, name)}")

    @property
    def iterations(self) -> int:
        return -(-self.steps // (self.worlds * self.rollout))

    @classmethod
    def of(cls, flags: dict[str, Any]) -> "Config":
        """The flags, over the defaults of the task and the learner, over those above."""
        defaults = find_task(task := flags.get("task", cls.task)).training
        types = {field.name: field.type for field in dataclasses.fields(cls)}
        if unknown := sorted(defaults.keys() - types.keys()):
            raise ValueError(f"{task}: `training` has {unknown[0]!r}, which is not a flag; see `mjxsim train --help`")
        defaults = {name: _typed(task, name, x, types[name]) for name, x in defaults.items()}
        algo = flags.get("algo", tuned_for := defaults.get("algo", cls.algo))
        read = {f.name for f in dataclasses.fields(cls) if algo in (f.metadata["algos"] or (algo,))}
        if algo in _ON_POLICY + _REPLAY and (unread := sorted(flags.keys() - read)):
            raise ValueError(f"--{unread[0].replace('_', '-')} has no effect with --algo {algo}; leave it out")
        if "slice_length" in flags and flags.get("sampler") != "slices":
            raise ValueError("--slice-length has no effect without --sampler slices")
        if "capacity" in flags and flags.get("data"):
            raise ValueError("--capacity has no effect with --data, all of which is used")
        own = _OWN.get(algo, {})
        defaults = own | defaults if algo == tuned_for else {k: x for k, x in defaults.items() if k in read} | own
        if algo in _REPLAY and tuned_for not in _REPLAY:
            defaults["steps"] = -(-defaults.get("steps", cls.steps) // _FEWER_STEPS)
        if "worlds" not in flags:
            defaults |= _for_the_devices(defaults.get("worlds", cls.worlds), defaults.get("steps", cls.steps), algo)
        return cls(**_absolute(defaults | flags))

    def require(self, flags: dict[str, Any]) -> None:
        for name, value in _absolute(flags).items():
            if value != (stored := getattr(self, name)):
                raise ValueError(f"--{name.replace('_', '-')} was {stored!r} when the run began, and cannot change")


def _for_the_devices(worlds: int, steps: int, algo: str) -> dict[str, int]:
    """Enough worlds to keep every device busy, and steps for as many updates as before."""
    count = jax.device_count()
    if jax.default_backend() == "cpu" and jax.process_count() == 1:
        return {}
    each = max(-(-worlds // count), 1 if jax.default_backend() == "cpu" or algo in _REPLAY else _ON_A_GPU)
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
    if flags.get("data"):
        paths["data"] = str(Path(flags["data"]).absolute())
    return flags | paths
