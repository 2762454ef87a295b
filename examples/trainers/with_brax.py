"""Brax's PPO learns `reach` from pixels, as in MuJoCo Playground. It needs `pip install brax`."""

import functools
import sys

import jax
from brax.training.agents.ppo import networks_vision, train

import mjxsim

# Brax 0.14 calls this, which JAX 0.10 has removed.
jax.device_put_replicated = lambda tree, devices: jax.pmap(lambda _: tree)(jax.numpy.zeros(len(devices)))

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 40_000
env = mjxsim.adapters.brax(mjxsim.make(mjxsim.tasks.Reach(size=32)))
# One small convolution, since on a CPU their gradients are slow inside Brax's loops.
cnn = {"cnn_output_channels": (8,), "cnn_kernel_size": (4,), "cnn_stride": (4,), "cnn_global_pool": "none"}
inputs = {"policy_obs_key": "state", "value_obs_key": "privileged_state", "normalise_channels": True}
networks = functools.partial(networks_vision.make_ppo_networks_vision, **cnn, **inputs)
batches = {"num_envs": 32, "unroll_length": 16, "batch_size": 8, "num_minibatches": 4, "num_updates_per_batch": 4}
learning = {"learning_rate": 5e-4, "discounting": 0.7, "gae_lambda": 0.8, "max_grad_norm": 1.0}
scoring = {"episode_length": env.episode_length, "deterministic_eval": True}
_, _, metrics = train.train(env, steps, wrap_env=False, network_factory=networks, **batches, **learning, **scoring)
print(f"success {metrics['eval/episode_success']:.0%}")
