"""The settings of a training run. Each is a flag of `mjxsim train`, and an entry of config.json."""

import dataclasses
import math
from typing import TypeVar

from render.support.errors import UserError
from render.support.user_code import names_a_class
from train.algorithms import OFF_POLICY, ON_POLICY
from train.networks.choice import BUILT_IN
from train.networks.encoders import MIN_IMAGE_SIDE

T = TypeVar("T")

_ON_POLICY = tuple(ON_POLICY)
_OFF_POLICY = tuple(OFF_POLICY)
_ALGOS = _ON_POLICY + _OFF_POLICY
_SAMPLERS = ("uniform", "epochs", "prioritized", "slices")
_MIN_ATOMS = 11
MOST_SEED = 2**31 - 1


def flag_of(field: str) -> str:
    """The flag that sets a field of Config, such as "--frame-stack" for "frame_stack"."""
    return "--" + field.replace("_", "-")


def is_pickled(value: str) -> bool:
    """Whether a task, scene or network was given as a Python object. Its value then names a file in the run."""
    return value.partition(":")[0] in ("task.pkl", "scene.pkl", "network.pkl")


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
    video_every: float = _flag(120.0, "Seconds between videos of the policy so far; 0 for none.")
    network: str = _flag("keypoints", f"The encoder: {', '.join(BUILT_IN)}, or file.py:Class for a Flax module.")
    weights: str = _flag("", "resnet18's weights: a .safetensors file or its folder, in place of a download.")
    freeze: bool = _flag(False, "Do not train resnet18, or your own encoder.")
    memory: str = _flag("none", "The policy's memory: none or gru.", _ON_POLICY)
    image_size: int = _flag(0, "Average pictures down until no side is longer than this; 0 for never.")
    shift: int = _flag(0, "In training, move each picture at random by up to this many of the network's pixels.")
    normalize: bool = _flag(False, "Standardise all observations but pictures by their running mean and variance.")
    init: str = _flag("", "A run to fine-tune: its networks, and its task and scene unless others are given.")
    target_entropy: float = _flag(-1.0, "The entropy to keep, for each entry of an action.", ("sac",))
    critics: str = _flag("min", "How the two critics are combined: min or mean.", ("sac",))
    atoms: int = _flag(0, "Make the critics distributional, over this many returns; 0 for plain ones.", ("sac",))

    def __post_init__(self) -> None:
        self._require("algo", self.algo in _ALGOS, f"one of {', '.join(_ALGOS)}")
        self._require("sampler", self.sampler in _SAMPLERS, f"one of {', '.join(_SAMPLERS)}")
        if self.algo in _OFF_POLICY:
            steps_in_a_sample = self.slice_length if self.sampler == "slices" else 1
            least = self.worlds * (self.frame_stack + steps_in_a_sample)
            self._require("capacity", self.capacity >= least, f"at least {least} for these worlds")
        self._require("seed", 0 <= self.seed <= MOST_SEED, "from 0 to 2^31 - 1")
        self._require("learning_rate", 0 < self.learning_rate < 1, "between 0 and 1")
        self._require("gamma", 0 <= self.gamma <= 1, "from 0 to 1")
        self._require("gae_lambda", 0 <= self.gae_lambda <= 1, "from 0 to 1")
        self._require("clip", self.clip > 0, "above 0")
        self._require("entropy", self.entropy >= 0, "0 or more")
        self._require("teacher", self.teacher >= 0, "0 or more")
        self._require("save_every", self.save_every >= 0, "0 or more")
        self._require("video_every", self.video_every >= 0, "0 or more")
        self._require("critics", self.critics in ("min", "mean"), "min or mean")
        self._require("target_entropy", self.target_entropy < math.log(2), "under 0.69, that of uniform actions")
        self._require("atoms", self.atoms == 0 or self.atoms >= _MIN_ATOMS, f"0, or at least {_MIN_ATOMS}")
        if self.atoms:
            self._require("critics", self.critics == "mean", "mean with --atoms")
        self._check_network()
        if self.algo in _ON_POLICY:
            # A minibatch is some steps of every world, or with memory every step of some worlds.
            whole = "rollout" if self.memory == "none" else "worlds"
            divides = getattr(self, whole) % self.minibatches == 0
            self._require("minibatches", divides, f"a divisor of --{whole} ({getattr(self, whole)})")

    def _check_network(self) -> None:
        known = self.network in BUILT_IN or names_a_class(self.network) or is_pickled(self.network)
        self._require("network", known, f"one of {', '.join(BUILT_IN)}, or file.py:Class")
        self._require("memory", self.memory in ("none", "gru"), "none or gru")
        least = MIN_IMAGE_SIDE
        self._require("image_size", self.image_size == 0 or self.image_size >= least, f"0, or at least {least}")
        self._require("shift", self.shift >= 0, "0 or more")
        if self.weights and self.network != "resnet18":
            raise UserError("--weights has no effect without --network resnet18")
        if self.freeze and self.network in ("keypoints", "cnn"):
            raise UserError(f"--freeze is for resnet18 or your own encoder; {self.network} begins untrained")

    def _require(self, field: str, holds: bool, rule: str) -> None:
        if not holds:
            raise UserError(f"{flag_of(field)} must be {rule}, not {getattr(self, field)}")

    @property
    def iterations(self) -> int:
        """The rollouts that it takes to reach `steps`."""
        return math.ceil(self.steps / (self.worlds * self.rollout))
