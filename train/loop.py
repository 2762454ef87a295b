"""The on-policy loop: collect a rollout, then update."""

import time
import warnings
from typing import Any, NamedTuple

import jax

import mjxsim
from train.config import Config
from train.meters import Episodes, Timers, memory_mib
from train.networks import Agent, Obs, critic_inputs
from train.ppo import PPO, Learner, Transition
from train.sharded import Sharded


class Progress(NamedTuple):
    """Everything that the next iteration depends on."""

    learner: Learner
    state: mjxsim.EnvState
    obs: Obs
    totals: Any  # of each world's episode so far


def prepare(config: Config) -> tuple[mjxsim.Env, Sharded]:
    env = config.make_env()
    if not set(env.observation_spec) - {"privileged"}:
        raise ValueError(f"task {config.task} observes nothing that an actor may see; add a camera or proprio")
    if config.teacher and type(env._rules.task).expert is mjxsim.Task.expert:
        raise ValueError(f"--teacher imitates the task's expert method, and {config.task} has none")
    return env, Sharded(PPO(Agent(env.action_size), config), config.worlds)


def _keys(config: Config) -> jax.Array:
    return jax.random.split(jax.random.key(config.seed), 3)


def start(env: mjxsim.Env, ppo: Sharded, config: Config) -> Progress:
    state, obs = env.reset(_keys(config)[0])
    return Progress(ppo.replicate(ppo.ppo.init(_keys(config)[1], obs)), state, obs, Episodes.blank(config.worlds))


def iterate(
    env: mjxsim.Env, ppo: Sharded, progress: Progress, iteration: int, timed: Timers
) -> tuple[Progress, dict[str, float]]:
    """One rollout and one update, and their row of metrics."""
    began, config, transitions = time.perf_counter(), ppo.ppo.config, []
    (learner, state, obs, _), episodes = progress, Episodes(progress.totals)
    update_key, *keys = jax.random.split(jax.random.fold_in(_keys(config)[2], iteration), config.rollout + 1)
    for key in keys:
        action, log_prob = timed("policy", ppo.act, learner.params, obs, key)
        advice = env._advice(state) if config.teacher else None
        state, before_reset, step = timed("physics", env._act, state, action)
        state, step = timed("render", env._look, state, before_reset, step)
        # Without privileged state, the critic bootstraps from the last picture.
        last = critic_inputs(step.info) if "privileged" in obs else timed("render", env._final_obs, before_reset)
        outcome = (step.reward, step.terminated, step.truncated, ~step.info["invalid"], last)
        transitions.append(Transition(obs, action, log_prob, *outcome, advice))
        obs = step.obs
        episodes.add(step)
    learner, stats = timed("update", ppo.update, learner, transitions, update_key)

    count = config.worlds * config.rollout
    row = {"step": (iteration + 1) * count} | {f"train/{name}": float(value) for name, value in stats.items()}
    row |= episodes.report() | timed.report()
    row |= {"perf/steps_per_second": count / (time.perf_counter() - began), "perf/memory_mib": memory_mib()}
    if row["rollout/overflow"]:
        warnings.warn("the renderer overflowed; give the task's cameras a larger capacity", stacklevel=1)
    if row["rollout/contact_overflow"]:
        warnings.warn("physics dropped contacts; raise nconmax and njmax in the scene's <size>", stacklevel=1)
    return Progress(learner, state, obs, episodes.totals), row
