"""The settings of a training run. Each is a flag of `mjxsim train`, and an entry of config.json."""

import dataclasses
import math
from typing import TypeVar

from render.support.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY

T = TypeVar("T")

_ON_POLICY = tuple(ON_POLICY)
_OFF_POLICY = tuple(OFF_POLICY)
_ALGOS = _ON_POLICY + _OFF_POLICY
_SAMPLERS = ("uniform", "epochs", "prioritized", "slices")


def flag_of(field: str) -> str:
    """The flag that sets a field of Config, such as "--frame-stack" for "frame_stack"."""
    return "--" + field.replace("_", "-")


def _flag(default: T, text: str, algos: tuple[str, ...] = _ALGOS) -> T:
    """A field with its help text, and the algorithms that read it."""
    if algos == _OFF_POLICY:
        text += " For learners with replay."
    elif algos != _ALGOS:
        text += f" For {', '.join(algos)}."
    return dataclasses.field(default=default, metadata={"help": text, "algos": algos})


@dataclasses.dataclass(frozen=True)
class Config:
    """Everything that decides a run. The defaults are PPO's; `train.defaults` has those of tasks and other learners."""

    task: str = _flag("reach", "A built-in task, or file.py:Class.")
    scene: str = _flag("", "An MJCF file or a built-in name, in place of the task's own.")
    option: tuple[str, ...] = _flag((), "NAME=VALUE for the task's constructor, such as target=mug.")
    physics: str = _flag("auto", "The physics engine: auto, mjx, warp, mujoco or mjx-stock.")
    algo: str = _flag("ppo", f"The learner: {', '.join(_ALGOS)}.")
    worlds: int = _flag(64, "Worlds stepped together, over all devices; on-policy, 1,024 for each GPU.")
    steps: int = _flag(24_576, "Transitions over all worlds, rounded up to whole iterations.")
    seed: int = _flag(0, "Seeds the network and the worlds.")
    frame_stack: int = _flag(1, "Frames that the policy sees at once.")
    rollout: int = _flag(8, "Steps in each world between updates.")
    epochs: int = _flag(4, "Passes over each rollout.", _ON_POLICY)
    minibatches: int = _flag(8, "Updates in each pass.", _ON_POLICY)
    learning_rate: float = _flag(2e-3, "Adam's learning rate, which falls over the run.")
    gamma: float = _flag(0.99, "The discount; less for a task with short episodes.")
    gae_lambda: float = _flag(0.8, "GAE's lambda.", ("ppo", "a2c"))
    clip: float = _flag(0.3, "The clip range.", ("ppo",))
    entropy: float = _flag(0.0, "The weight of the entropy bonus.", ("ppo", "a2c"))
    teacher: float = _flag(0.0, "The weight of imitating the task's expert.", ("ppo",))
    true_on_policy: bool = _flag(False, "Recompute log-probabilities bit for bit as the rollout did.", _ON_POLICY)
    updates: int = _flag(64, "Updates after each rollout.", _OFF_POLICY)
    batch: int = _flag(64, "Transitions in each update.", _OFF_POLICY)
    capacity: int = _flag(100_000, "Transitions in the replay buffer.", _OFF_POLICY)
    sampler: str = _flag("uniform", f"How transitions are drawn: {', '.join(_SAMPLERS)}.", _OFF_POLICY)
    slice_length: int = _flag(4, "Steps in each slice of --sampler slices.", _OFF_POLICY)
    memmap: bool = _flag(False, "Keep the replay buffer in memory-mapped files.", _OFF_POLICY)
    data: str = _flag("", "A recording to learn from, in place of the run's own steps.", _OFF_POLICY)
    save_every: float = _flag(30.0, "Seconds between checkpoints, at most.")

    def __post_init__(self) -> None:
        self._require("algo", self.algo in _ALGOS, f"one of {', '.join(_ALGOS)}")
        self._require("sampler", self.sampler in _SAMPLERS, f"one of {', '.join(_SAMPLERS)}")
        if self.algo in _OFF_POLICY:
            steps_in_a_sample = self.slice_length if self.sampler == "slices" else 1
            least = self.worlds * (self.frame_stack + steps_in_a_sample)
            self._require("capacity", self.capacity >= least, f"at least {least} for these worlds")
        self._require("seed", 0 <= self.seed < 2**31, "from 0 to 2^31 - 1")
        self._require("learning_rate", 0 < self.learning_rate < 1, "between 0 and 1")
        self._require("gamma", 0 <= self.gamma <= 1, "from 0 to 1")
        self._require("gae_lambda", 0 <= self.gae_lambda <= 1, "from 0 to 1")
        self._require("clip", self.clip > 0, "above 0")
        self._require("entropy", self.entropy >= 0, "0 or more")
        self._require("teacher", self.teacher >= 0, "0 or more")
        self._require("save_every", self.save_every >= 0, "0 or more")
        if self.algo in _ON_POLICY:
            divides = self.rollout % self.minibatches == 0
            self._require("minibatches", divides, f"a divisor of --rollout ({self.rollout})")

    def _require(self, field: str, holds: bool, rule: str) -> None:
        if not holds:
            raise UserError(f"{flag_of(field)} must be {rule}, not {getattr(self, field)}")

    @property
    def iterations(self) -> int:
        """The rollouts that it takes to reach `steps`."""
        return math.ceil(self.steps / (self.worlds * self.rollout))
