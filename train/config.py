"""Everything that decides a run. Each field is a flag of `mjxsim train`."""

import dataclasses
from typing import Any

from render.support.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY

_ON_POLICY, _REPLAY = tuple(ON_POLICY), tuple(OFF_POLICY)
_SAMPLERS = ("uniform", "epochs", "prioritized", "slices")


def flag_of(field: str) -> str:
    return "--" + field.replace("_", "-")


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
    gamma: float = _flag(0.99, "discount; less for a task with short episodes")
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
                raise UserError(f"{flag_of(name)} must be {rule}, not {getattr(self, name)}")

    @property
    def iterations(self) -> int:
        return -(-self.steps // (self.worlds * self.rollout))
