"""Plugin that gives `lerobot-eval` the choice `--env.type=mjxsim`. LeRobot loads only packages, so this is one."""

import dataclasses
import functools
from typing import Any

import gymnasium
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.envs.configs import EnvConfig

from mjxsim import Env
from mjxsim.adapters.for_lerobot import LeRobotEnv
from mjxsim.gym import make_from_options
from render.options import chosen_cameras

_GYM_ID = "mjxsim/LeRobot-v0"


@EnvConfig.register_subclass("mjxsim")
@dataclasses.dataclass
class MjxsimEnv(EnvConfig):
    """Each field is a flag, as in `--env.task=lift`. The cameras must be as they were when the dataset was recorded."""

    task: str = "reach"
    scene: str | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)  # for the task's class
    cameras: list[str] = dataclasses.field(default_factory=list)  # in place of the task's own
    size: list[int] = dataclasses.field(default_factory=list)  # their width and height
    prompt: str | None = None

    def __post_init__(self) -> None:
        env = _make(**self._arguments)
        one_world = LeRobotEnv(env, self.prompt)
        spaces: Any = one_world.observation_space
        self._instruction = one_world.task_description
        self.fps = round(1 / env.dt)
        self.features = {"action": PolicyFeature(FeatureType.ACTION, (env.action_size,))}
        self.features_map = {"action": "action"}
        for name in sorted(spaces.keys() - {"pixels"}):
            kind = FeatureType.ENV if name == "environment_state" else FeatureType.STATE
            self.features[name] = PolicyFeature(kind, spaces[name].shape)
            self.features_map[name] = "observation.state" if name == "agent_pos" else f"observation.{name}"
        for name, space in spaces["pixels"].items():
            self.features[f"pixels/{name}"] = PolicyFeature(FeatureType.VISUAL, space.shape)
            self.features_map[f"pixels/{name}"] = f"observation.images.{name}"

    def sim_settings(self) -> dict[str, Any]:
        """Add the prompt, which LeRobot 0.7 looks for on Gymnasium's wrapper, and puts there only if it is told."""
        settings = super().sim_settings()
        settings["kwargs"]["instruction"] = self._instruction
        return settings

    @property
    def gym_id(self) -> str:
        return _GYM_ID

    @property
    def gym_kwargs(self) -> dict[str, Any]:
        return self._arguments | {"prompt": self.prompt}

    @property
    def _arguments(self) -> dict[str, Any]:
        """With tuples in place of lists, since they are the key of a cache."""
        given = {"task": self.task, "scene": self.scene, "cameras": self.cameras, "size": self.size} | self.options
        return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


@functools.cache
def _make(task: str, cameras: tuple[str, ...], size: tuple[int, ...], **options: Any) -> Env:
    """Make the Env once, so that all of LeRobot's copies share one scene and compile once."""
    env = make_from_options(task, 1, **options)
    chosen = chosen_cameras(env.sim.scene.model, env.task.cameras, cameras, size or None)
    return env.seen_through(chosen).replace(lean=True)


def _one_world(prompt: str | None, **arguments: Any) -> LeRobotEnv:
    return LeRobotEnv(_make(**arguments), prompt)


gymnasium.register(_GYM_ID, entry_point=f"{__name__}:_one_world")
