"""From a run's flags to its worlds and its loop."""

import mjxsim
from render.support.errors import UserError
from train.algorithms import ON_POLICY
from train.config import Config
from train.loops.base import Loop
from train.loops.environment import make_env
from train.loops.off_policy import OffPolicy
from train.loops.on_policy import OnPolicy


def prepare(config: Config, time_phases: bool = False) -> tuple[mjxsim.Env, Loop]:
    env = make_env(config)
    if not set(env.observation_spec) - {"privileged"}:
        raise UserError(f"task {config.task} observes nothing that an actor may see; add a camera or proprio")
    return env, (OnPolicy if config.algo in ON_POLICY else OffPolicy)(env, config, time_phases)
