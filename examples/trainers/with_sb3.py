"""Stable-Baselines3's PPO learns `reach` from pixels. It needs `pip install stable-baselines3`."""

import sys

import numpy as np
from stable_baselines3 import PPO

import mjxsim

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 40_000
env = mjxsim.adapters.sb3(mjxsim.make(mjxsim.tasks.Reach(size=40), worlds=32))
network = {"features_extractor_kwargs": {"cnn_output_dim": 64}, "log_std_init": -0.7}
batches = {"n_steps": 16, "batch_size": 128, "n_epochs": 4}
learning = {"learning_rate": 1e-3, "gamma": 0.7, "gae_lambda": 0.8}
model = PPO("MultiInputPolicy", env, policy_kwargs=network, seed=0, **batches, **learning)
model.learn(steps)

successes = []
obs = env.reset()
while len(successes) < 128:
    obs, _, _, infos = env.step(model.predict(obs, deterministic=True)[0])
    successes += [info["is_success"] for info in infos if "is_success" in info]
print(f"success {np.mean(successes):.0%}")
