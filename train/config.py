"""Settings of a training run, in groups. Each field is a flag of `mjxsim train`, and an entry of config.json."""

import dataclasses
import difflib
import math
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from render.common.errors import UserError
from render.common.user_code import names_code
from train.algorithms import OFF_POLICY, ON_POLICY
from train.networks.choice import BUILT_IN
from train.networks.encoders import MIN_IMAGE_SIDE

T = TypeVar("T")
Settings = dict[str, Any]
"""Some or all of the groups' fields, by name."""

MOST_SEED = 2**31 - 1
_ON_POLICY = tuple(ON_POLICY)
_OFF_POLICY = tuple(OFF_POLICY)
_ALGOS = _ON_POLICY + _OFF_POLICY
_MIN_ATOMS = 11

Count = Annotated[int, Meta(ge=1)]
CountOrZero = Annotated[int, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_NotNegative = Annotated[float, Meta(ge=0)]


def _flag(default: T, text: str, algos: tuple[str, ...] = _ALGOS) -> T:
    """Declare a field with its help text, and the algorithms that read it."""
    return dataclasses.field(default=default, metadata={"help": text, "algos": algos})


@dataclasses.dataclass(frozen=True)
class WorldConfig:
    """What to learn, and where."""

    task: str = _flag("reach", "A built-in task, or file.py:Class.")
    scene: str = _flag("", "An MJCF file or a built-in name, in place of the task's own; or several, as A,B,C.")
    option: tuple[str, ...] = _flag((), "NAME=VALUE for the task, such as target=mug, real=true or action_delay=0.05.")
    physics: str = _flag("auto", "The physics engine: auto, mjx, warp, mujoco or mjx-stock.")
    other_scenes: tuple[str, ...] = _flag((), "")  # With no help it is no flag: it holds all of --scene but the first.

    @property
    def each_scene(self) -> list["WorldConfig"]:
        """The same world for each scene alone."""
        return [dataclasses.replace(self, scene=one, other_scenes=()) for one in (self.scene, *self.other_scenes)]


@dataclasses.dataclass(frozen=True)
class LearnerConfig:
    """How to learn, and for how long."""

    algo: str = _flag("ppo", f"The learner: {', '.join(_ALGOS)}.")
    worlds: Count = _flag(64, "Worlds stepped together, over all devices; on-policy, 1,024 for each GPU.")
    steps: Count = _flag(24_576, "The most transitions over all worlds, rounded up to whole iterations.")
    stop_at: _Share = _flag(0.0, "Stop once fresh episodes confirm this success rate; 0 for never.")
    seed: Annotated[int, Meta(ge=0, le=MOST_SEED)] = _flag(0, "Seeds the network and the worlds.")
    init: str = _flag("", "A run to fine-tune: its networks, and its task and scene unless others are given.")
    rollout: Count = _flag(8, "Steps in each world between updates.")
    learning_rate: Annotated[float, Meta(gt=0, lt=1)] = _flag(2e-3, "Adam's learning rate, which falls over the run.")
    gamma: _Share = _flag(0.99, "The discount; less for a task with short episodes.")
    epochs: Count = _flag(4, "Passes over each rollout.", _ON_POLICY)
    minibatches: Count = _flag(8, "Updates in each pass.", _ON_POLICY)
    gae_lambda: _Share = _flag(0.8, "GAE's lambda.", ("ppo", "a2c"))
    clip: Annotated[float, Meta(gt=0)] = _flag(0.3, "The clip range.", ("ppo",))
    entropy: _NotNegative = _flag(0.0, "The weight of the entropy bonus.", ("ppo", "a2c"))
    teacher: _NotNegative = _flag(0.0, "The weight of imitating the task's expert.", ("ppo",))
    true_on_policy: bool = _flag(False, "Recompute log-probabilities bit for bit as the rollout did.", _ON_POLICY)
    target_entropy: float = _flag(-1.0, "The entropy to keep, for each entry of an action.", ("sac",))
    critics: Literal["min", "mean"] = _flag("min", "How the two critics are combined.", ("sac",))
    atoms: CountOrZero = _flag(
        0, "Make the critics distributional, over this many returns; 0 for plain ones.", ("sac",)
    )

    @property
    def iterations(self) -> int:
        """Rollouts that it takes to reach `steps`."""
        return math.ceil(self.steps / (self.worlds * self.rollout))


@dataclasses.dataclass(frozen=True)
class NetworkConfig:
    """What the policy is, and what it sees."""

    network: str = _flag("keypoints", f"The encoder: {', '.join(BUILT_IN)}, or file.py:Class for a Flax module.")
    weights: str = _flag("", "resnet18's weights: a .safetensors file or its folder, in place of a download.")
    freeze: bool = _flag(False, "Do not train resnet18, or your own encoder.")
    memory: Literal["none", "gru"] = _flag("none", "The policy's memory.", _ON_POLICY)
    frame_stack: Count = _flag(1, "Frames that the policy sees at once.")
    image_size: CountOrZero = _flag(0, "Average pictures down until no side is longer than this; 0 for never.")
    shift: CountOrZero = _flag(
        0, "In training, move each picture at random by up to this many of the network's pixels."
    )
    normalize: bool = _flag(False, "Standardise all observations but pictures by their running mean and variance.")


@dataclasses.dataclass(frozen=True)
class ReplayConfig:
    """What a learner with replay keeps, and how it draws from that."""

    updates: Count = _flag(64, "Updates after each rollout.", _OFF_POLICY)
    batch: Count = _flag(64, "Transitions in each update.", _OFF_POLICY)
    capacity: Count = _flag(100_000, "Transitions in the replay buffer.", _OFF_POLICY)
    sampler: Literal["uniform", "epochs", "prioritized", "slices"] = _flag("uniform", "How to draw them.", _OFF_POLICY)
    slice_length: Count = _flag(4, "Steps in each slice of --sampler slices.", _OFF_POLICY)
    memmap: bool = _flag(False, "Keep the replay buffer in memory-mapped files.", _OFF_POLICY)
    data: str = _flag("", "A recording to learn from, in place of the run's own steps.", _OFF_POLICY)


@dataclasses.dataclass(frozen=True)
class OutputConfig:
    """What is written on the way. None of it changes what is learned."""

    save_every: _NotNegative = _flag(30.0, "Seconds between checkpoints, at most.")
    video_every: _NotNegative = _flag(120.0, "Seconds between videos of the policy so far; 0 for none.")


@dataclasses.dataclass(frozen=True)
class Config:
    """Everything that decides a run. The defaults are PPO's; `train.defaults` has those of tasks and other learners."""

    world: WorldConfig
    learner: LearnerConfig
    network: NetworkConfig
    replay: ReplayConfig
    output: OutputConfig

    @classmethod
    def of(cls, **flags: object) -> "Config":
        """Sort flags into their groups."""
        settings = checked_settings(flags)
        groups = {}
        for name, group in GROUPS.items():
            own = {field.name for field in dataclasses.fields(group)}
            groups[name] = group(**{flag: value for flag, value in settings.items() if flag in own})
        return cls(**groups)

    @property
    def flags(self) -> Settings:
        """Every field of every group, by name."""
        return {name: value for group in GROUPS for name, value in vars(getattr(self, group)).items()}

    def replace(self, **flags: object) -> "Config":
        return Config.of(**self.flags | flags)

    def __post_init__(self) -> None:
        learner = self.learner
        self._require("algo", learner.algo in _ALGOS, f"one of {', '.join(_ALGOS)}")
        self._require("target_entropy", learner.target_entropy < math.log(2), "under 0.69, that of uniform actions")
        self._require("atoms", learner.atoms == 0 or learner.atoms >= _MIN_ATOMS, f"0, or at least {_MIN_ATOMS}")
        if learner.atoms:
            self._require("critics", learner.critics == "mean", "mean with --atoms")
        self._check_network()
        scenes = len(self.world.each_scene)
        self._require("worlds", learner.worlds % scenes == 0, f"a multiple of the {scenes} scenes")
        self._require("true_on_policy", scenes == 1 or not learner.true_on_policy, "off with several scenes")
        if learner.algo in _OFF_POLICY:
            steps_in_a_sample = self.replay.slice_length if self.replay.sampler == "slices" else 1
            least = learner.worlds * (self.network.frame_stack + steps_in_a_sample)
            self._require("capacity", self.replay.capacity >= least, f"at least {least} for these worlds")
        else:
            # A minibatch is some steps of every world, or with memory every step of some worlds.
            whole = "rollout" if self.network.memory == "none" else "worlds"
            divides = self.flags[whole] % learner.minibatches == 0
            self._require("minibatches", divides, f"a divisor of --{whole} ({self.flags[whole]})")

    def _check_network(self) -> None:
        encoder = self.network.network
        known = encoder in BUILT_IN or names_code(encoder) or is_pickled(encoder)
        self._require("network", known, f"one of {', '.join(BUILT_IN)}, or file.py:Class")
        size = self.network.image_size
        self._require("image_size", size == 0 or size >= MIN_IMAGE_SIDE, f"0, or at least {MIN_IMAGE_SIDE}")
        if self.network.weights and encoder != "resnet18":
            raise UserError("--weights has no effect without --network resnet18")
        if self.network.freeze and encoder in ("keypoints", "cnn"):
            raise UserError(f"--freeze is for resnet18 or your own encoder; {encoder} begins untrained")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise UserError(f"{flag_of(name)} must be {rule}, not {self.flags[name]}")


GROUPS: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Config)}
FIELDS = {field.name: field for group in GROUPS.values() for field in dataclasses.fields(group)}


def checked_settings(flags: Mapping[str, object]) -> Settings:
    """Check each flag's name, type and range. A path, a NumPy number and a dict of options are taken too."""
    for name in flags.keys() - FIELDS.keys():
        close = difflib.get_close_matches(name, FIELDS, n=1)
        advice = f"did you mean {close[0]!r}?" if close else "see `mjxsim train --help`"
        raise UserError(f"{name!r} is not a flag; {advice}")
    return {name: _checked(name, value) for name, value in flags.items()}


def _checked(name: str, value: object) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Mapping) and name == "option":
        value = [f"{key}={entry}" for key, entry in value.items()]
    try:
        checked = msgspec.convert(value, FIELDS[name].type, strict=False)
        if isinstance(checked, float) and not math.isfinite(checked):
            raise ValueError("Expected a finite number")
    except ValueError as error:
        raise UserError(f"{flag_of(name)} cannot be {value!r}. {error}") from None
    return checked


def flag_of(name: str) -> str:
    """Spell a field as its flag, such as "--frame-stack" for "frame_stack"."""
    return "--" + name.replace("_", "-")


def is_pickled(value: str) -> bool:
    """Tell whether a task, scene or network was given as a Python object. Its value then names a file in the run."""
    return value.partition(":")[0] in ("task.pkl", "scene.pkl", "network.pkl")
