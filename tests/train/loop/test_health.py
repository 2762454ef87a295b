"""A run that cannot learn says so."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
import slider

import train
from train.loop.health import Health
from train.loop.metrics import EpisodeSteps


class Broken(slider.Slider):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.cameras = {}

    def control(self, model, data, memory, action):
        return action * (jnp.nan if self.fault == "ctrl" else 1), action

    def observe(self, *arguments):
        obs = super().observe(*arguments)
        return obs | {"proprio": obs["proprio"] / (0 if self.fault == "observation" else 1)}

    def evaluate(self, model, data, memory):
        reward, *rest = super().evaluate(model, data, memory)
        return reward * {"reward": jnp.nan, "overflow": 1e30}.get(self.fault, 1), *rest


@pytest.mark.parametrize(
    ("fault", "algo", "source"),
    [
        ("reward", "ppo", "the task's reward is not finite"),
        pytest.param("overflow", "ppo", "the task's reward is over 1e.15", marks=pytest.mark.slow),
        pytest.param("overflow", "sac", "the task's reward is over 1e.15", marks=pytest.mark.long),
        pytest.param("observation", "ppo", "the task's observation 'proprio' is not finite", marks=pytest.mark.long),
        pytest.param("ctrl", "td3", "the physics diverged, or the task's control", marks=pytest.mark.long),
    ],
)
def test_it_warns_at_the_first_step_and_then_stops(tmp_path, fault, algo, source):
    with pytest.warns(UserWarning) as warned, pytest.raises(ValueError, match="the run cannot learn") as raised:
        train.fit(Broken(fault), scene=slider.scene(), algo=algo, out=tmp_path, worlds=4, physics="mujoco")
    assert any(re.match(f"at step 1, {source}", str(warning.message)) for warning in warned)
    assert re.search(source, str(raised.value))
    assert 1 <= len(train.open_run(tmp_path).metrics()) <= 3


def iteration(invalid, ended):
    zeros = np.zeros_like(invalid)
    return EpisodeSteps(zeros, zeros, zeros, ended, ended, invalid, zeros, zeros, {}, {"a fault": invalid})


@pytest.mark.filterwarnings("ignore:at step")
def test_rare_faults_do_not_stop_a_run_unless_no_episode_escapes_them():
    rare = np.arange(32).reshape(8, 4) == 5
    health = Health()
    for _ in range(100):
        health.check(0, iteration(rare, ended=rare | rare[::-1]), {"loss": 1.0})
    with pytest.raises(ValueError, match="in each of the last 40 episodes, a fault"):
        for _ in range(100):
            health.check(0, iteration(rare, ended=rare), {"loss": 1.0})


def test_losses_that_are_not_finite_stop_a_run():
    fine = iteration(np.zeros((8, 4), bool), ended=np.ones((8, 4), bool))
    health = Health()
    with pytest.warns(UserWarning, match=r"at step 32, the learner's losses .* \(q_loss\)"):
        for loss in (np.inf, np.nan, 1.0, np.nan, np.nan):
            health.check(0, fine, {"q_loss": loss, "alpha": 1.0})
    with pytest.raises(ValueError, match="for 3 iterations in a row, the learner's losses"):
        health.check(0, fine, {"q_loss": np.nan})
