"""An Env behind other trainers' interfaces, against the real libraries."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import slider

import mjxsim

RUSH_ONE = np.array([[1], [0], [0], [0]], np.float32)  # World 0 passes the fence in its third step.


@pytest.fixture(scope="module")
def env():
    return mjxsim.make(slider.Slider(fence=0.5), 4, slider.scene())


def test_stable_baselines3(env, stable_baselines3):
    worlds = mjxsim.adapters.sb3(env)
    worlds.seed(3)
    first = worlds.reset()
    for count in range(1, 7):
        obs, _, done, infos = worlds.step(RUSH_ONE)
        assert done.tolist() == [count % 3 == 0] + [count == 6] * 3
        assert ["terminal_observation" in info for info in infos] == done.tolist()
    assert [info["TimeLimit.truncated"] for info in infos] == [False, True, True, True]
    assert [info["episode"]["l"] for info in infos] == [3, 6, 6, 6]
    assert infos[0]["terminal_observation"]["proprio"] > 0.5 and obs["proprio"][0] == 0
    worlds.seed(3)
    np.testing.assert_array_equal(worlds.reset()["top"], first["top"])
    assert worlds.render().shape == (480, 640, 3)

    flat = stable_baselines3.common.vec_env.VecExtractDictObs(worlds, "proprio")
    model = stable_baselines3.PPO("MlpPolicy", flat, n_steps=16)
    assert len(model.learn(64).ep_success_buffer) >= 8


def test_rsl_rl(env, rsl_rl, torch):
    from rsl_rl.runners import OnPolicyRunner

    worlds = mjxsim.adapters.rsl_rl(env)
    _, expected = env.reset(jax.random.key(0))
    np.testing.assert_allclose(worlds.get_observations()["top"].permute(0, 2, 3, 1), expected["top"] / 255)
    worlds.episode_length_buf = torch.tensor([0, 3, 0, 0])
    for _ in range(3):
        obs, _, done, extras = worlds.step(torch.from_numpy(RUSH_ONE))
    assert done.tolist() == [1, 1, 0, 0] and extras["time_outs"].tolist() == [False, True, False, False]
    assert worlds.episode_length_buf.tolist() == [0, 0, 3, 3] and obs["proprio"][0] == 0
    assert len(extras["log"]["/episode/success"]) == 2

    actor = {"cnn_cfg": {"output_channels": [4], "kernel_size": 4}, "class_name": "CNNModel"}
    config = {
        "num_steps_per_env": 8,
        "obs_groups": {"actor": ["top", "proprio"], "critic": ["privileged"]},
        "algorithm": {"class_name": "PPO"},
        "actor": actor | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": {"class_name": "MLPModel"},
    }
    runner = OnPolicyRunner(worlds, config)
    before = runner.get_inference_policy()(obs).detach()
    runner.learn(2, init_at_random_ep_len=True)
    assert 0 < (runner.get_inference_policy()(obs) - before).abs().max() < 10


def test_brax(env, brax):
    from brax.envs.wrappers import training
    from brax.training import acting

    worlds = mjxsim.adapters.brax(env)
    assert worlds.observation_size == {"pixels/view_0": (16, 16, 3), "state": (1,), "privileged_state": (2,)}
    evaluated = training.EvalWrapper(worlds)
    state = evaluated.reset(jax.random.split(jax.random.PRNGKey(0), 4))
    fields = ("truncation", "episode_metrics", "episode_done")
    state, steps = acting.generate_unroll(evaluated, state, lambda *_: (RUSH_ONE, {}), jax.random.key(0), 7, fields)

    extras = steps.extras["state_extras"]
    assert np.argwhere(steps.discount == 0).tolist() == [[2, 0], [5, 0], [5, 1], [5, 2], [5, 3]]
    assert np.argwhere(extras["truncation"]).tolist() == [[5, 1], [5, 2], [5, 3]]
    assert extras["episode_metrics"]["length"][:, 0].tolist() == [1, 2, 3, 1, 2, 3, 1]
    scores = state.info["eval_metrics"]
    assert scores.episode_steps.tolist() == [3, 6, 6, 6]
    np.testing.assert_allclose(scores.episode_metrics["reward"][1:], steps.reward[:6, 1:].sum(0), rtol=1e-5)


@pytest.mark.slow
def test_brax_chooses_the_devices():
    """Its trainers give each device its own worlds, and score on one. The number of devices needs a new process."""
    script = """
import jax, mjxsim, slider
env = mjxsim.make(slider.Slider(), 4, slider.scene(), physics="mujoco")
keys = jax.random.split(jax.random.key(0), 4)
assert len(jax.jit(env.reset)(keys)[1]["top"].devices()) == 2
worlds = mjxsim.adapters.brax(env)
play = lambda keys: worlds.step(worlds.reset(keys), jax.numpy.ones((len(keys), 1))).reward
on_one = jax.jit(play)(jax.device_put(keys, jax.devices()[0]))
assert on_one.devices() == {jax.devices()[0]}
assert jax.pmap(play)(keys.reshape(2, 2)).ravel().tolist() == on_one.tolist()
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=Path(slider.__file__).parent, check=True)


def test_lerobots_names_and_same_step_resets(env):
    worlds = mjxsim.adapters.lerobot(env, prompt="Slide.")
    obs, _ = worlds.reset(seed=[5, 6, 5, 7])
    assert obs["agent_pos"].shape == (4, 1) and worlds.call("task_description") == ("Slide.",) * 4
    assert (obs["pixels"]["top"][0] == obs["pixels"]["top"][2]).all() and np.ptp(obs["pixels"]["top"], axis=0).any()
    for _ in range(3):
        obs, _, terminated, _, info = worlds.step(RUSH_ONE)
    assert terminated.tolist() == info["final_info"]["_is_success"].tolist() == [True, False, False, False]
    assert obs["agent_pos"][0] == 0 and info["final_obs"][0]["agent_pos"] > 0.5
