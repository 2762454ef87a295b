"""RSL-RL's PPO learns `reach` from pixels. It needs `pip install rsl-rl-lib`."""

import sys

from rsl_rl.runners import OnPolicyRunner

import mjxsim

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 40_000
env = mjxsim.adapters.rsl_rl(mjxsim.make(mjxsim.tasks.Reach(size=32), worlds=32))
cnn = {"output_channels": [16, 32], "kernel_size": 4, "stride": 2}
noise = {"class_name": "GaussianDistribution", "init_std": 0.5}
config = {
    "num_steps_per_env": 16,
    "obs_groups": {"actor": ["wrist", "proprio"], "critic": ["privileged"]},
    "algorithm": {"class_name": "PPO", "gamma": 0.7, "lam": 0.8, "schedule": "fixed", "entropy_coef": 0.0},
    "actor": {"class_name": "CNNModel", "hidden_dims": [128, 128], "cnn_cfg": cnn, "distribution_cfg": noise},
    "critic": {"class_name": "MLPModel", "hidden_dims": [128, 128]},
}
runner = OnPolicyRunner(env, config, device=str(env.device))
runner.learn(steps // (16 * env.num_envs), init_at_random_ep_len=True)

policy = runner.get_inference_policy()
logs = [env.step(policy(env.get_observations()))[3].get("log") for _ in range(5 * env.max_episode_length)]
successes = [success for log in logs[env.max_episode_length :] if log for success in log["/episode/success"]]
print(f"success {sum(successes) / len(successes):.0%}")
