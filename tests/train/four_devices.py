"""Run by test_scale.py with four CPU devices."""

import re

import jax
import numpy as np
import slider

import mjxsim
from train.algorithms.ppo import PPO, Transition
from train.config import Config
from train.networks import Agent
from train.sharded import Sharded

env, key = mjxsim.make(slider.Slider(), 12, slider.scene()), jax.random.key(0)
state, obs = env.reset(key)
program = jax.jit(mjxsim.Env.step).lower(env, state, np.zeros((12, 1), "f4")).compile().as_text()
assert re.findall(r"\(u8\[(\d+),16,16,3\].*custom_call_target=\"mjxsim_draw", program) == ["3"], "a device's own worlds"
assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", program)
assert [shard.data.shape[0] for shard in obs["top"].addressable_shards] == [3] * 4

ppo = PPO(Agent(1), Config(worlds=12, rollout=4, minibatches=2, epochs=2))
sharded, first, steps = Sharded(ppo, 12), ppo.init(key, jax.device_get(obs)), []
for own in jax.random.split(key, 4):
    action, log_prob = sharded.act(first.params, obs, own)
    state, step = env.step(state, action)
    ending = (step.terminated, step.truncated, ~step.info["invalid"], {"privileged": step.info["privileged"]})
    steps.append(Transition(obs, action, log_prob, step.reward, *ending))
    obs = step.obs
together = jax.tree.map(lambda *x: np.stack(x), *steps)
four, one = sharded.update(first, steps, key), jax.jit(lambda steps: ppo.update(first, steps, key, ()))(together)
assert len(jax.tree.leaves(four)[0].devices()) == 4 and len(jax.tree.leaves(one)[0].devices()) == 1
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-5), four, one)
assert np.abs(four[0].params["params"]["log_std"] - first.params["params"]["log_std"]).max() > 1e-4
