"""From a run's flags to its worlds and its loop."""

import mjxsim
from train.algorithms import ON_POLICY
from train.config import Config
from train.environment import make_env
from train.loop import Loop
from train.off_policy import OffPolicy
from train.on_policy import OnPolicy


def prepare(config: Config, time_phases: bool = False) -> tuple[mjxsim.Env, Loop]:
    env = make_env(config)
    if not set(env.observation_spec) - {"privileged"}:
        raise ValueError(f"task {config.task} observes nothing that an actor may see; add a camera or proprio")
    return env, (OnPolicy if config.algo in ON_POLICY else OffPolicy)(env, config, time_phases)
