"""Run by test_scale.py with four CPU devices."""

import re

import jax
import numpy as np
import slider

import mjxsim
from train.algorithms.ppo import PPO
from train.config import Config
from train.loop.metrics import Timers
from train.loop.on_policy import OnPolicy
from train.loop.rollout import Exploration
from train.networks import Agent

env = mjxsim.make(slider.Slider(), 12, slider.scene())
key = jax.random.key(0)
config = Config.of(worlds=12, rollout=4, minibatches=2, epochs=2)
loop = OnPolicy([env], config)
worlds = loop.rollout.reset(jax.random.split(key, 12))
first = loop._init(key, worlds.obs)
worlds, steps = loop.rollout(first.params, worlds, jax.random.split(key, 4), Exploration(True), Timers())
program = loop.rollout._scan.compile_soon().result().as_text()
assert re.findall(r"\(u8\[(\d+),16,16,3\].*custom_call_target=\"mjxsim_draw", program) == ["3"], "a device's own worlds"
assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", program)
assert [shard.data.shape[0] for shard in worlds.obs["top"].addressable_shards] == [3] * 4

four = loop._learn(first, steps.experience, key, 0)
update_on_one_device = jax.jit(
    lambda learner, steps: PPO(Agent(1), config.learner).update(learner, steps, key, axes=())
)
one = update_on_one_device(jax.device_get(first), jax.device_get(steps.experience))
assert len(jax.tree.leaves(four)[0].devices()) == 4 and len(jax.tree.leaves(one)[0].devices()) == 1
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-5), four, one)
assert np.abs(four[0].params["params"]["log_std"] - first.params["params"]["log_std"]).max() > 1e-4
