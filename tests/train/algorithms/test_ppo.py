"""PPO's update."""

import jax
import numpy as np

from train.algorithms.ppo import PPO, Transition
from train.config import LearnerConfig
from train.networks import Agent


def observations(rng, *shape):
    return {
        "eye": rng.integers(256, size=(*shape, 10, 14, 3), dtype=np.uint8),
        "privileged": rng.normal(size=(*shape, 5)).astype(np.float32),
    }


def test_a_diverged_step_teaches_nothing():
    rng = np.random.default_rng(0)
    ppo = PPO(Agent(2), LearnerConfig(worlds=4, minibatches=1, epochs=2))
    obs = observations(rng, 8, 4)
    learner = ppo.init(jax.random.key(0), observations(rng, 4))
    diverged = np.arange(32).reshape(8, 4) == 13
    steps = Transition(
        obs=obs,
        action=rng.normal(size=(8, 4, 2)),
        log_prob=np.full((8, 4), -2.0),
        reward=rng.normal(size=(8, 4)),
        terminated=np.zeros((8, 4), bool),
        truncated=diverged,
        valid=~diverged,
        next_obs={"privileged": obs["privileged"]},
    )
    spoiled = steps._replace(
        reward=np.where(diverged, np.nan, steps.reward), action=np.where(diverged[..., None], np.nan, steps.action)
    )
    all_valid = steps._replace(valid=np.ones((8, 4), bool))

    update = jax.jit(lambda steps: ppo.update(learner, steps, jax.random.key(1), axes=())[0].params["params"])
    jax.tree.map(np.testing.assert_array_equal, update(steps), update(spoiled))
    assert not np.array_equal(update(steps)["log_std"], update(all_valid)["log_std"])
