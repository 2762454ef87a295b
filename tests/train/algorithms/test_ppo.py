import jax
import numpy as np
import onnxruntime

from train.algorithms.ppo import PPO, Transition
from train.config import Config
from train.networks import Agent, actor_inputs
from train.networks.onnx_actor import to_onnx


def observations(rng, *shape):
    return {
        "eye": rng.integers(256, size=(*shape, 10, 14, 3), dtype=np.uint8),
        "privileged": rng.normal(size=(*shape, 5)).astype(np.float32),
    }


def test_the_actor_sees_pixels_and_nothing_privileged():
    rng, ppo = np.random.default_rng(0), PPO(Agent(2), Config())
    obs, other = observations(rng, 3), observations(rng, 3)
    params = ppo.init(jax.random.key(0), obs).params
    same, told, shown = (
        ppo.policy(params, obs | {k: other[k] for k in keys})[0] for keys in ([], ["privileged"], ["eye"])
    )
    assert (same == told).all() and (same != shown).all()


def test_a_diverged_step_teaches_nothing():
    rng, ppo = np.random.default_rng(0), PPO(Agent(2), Config(worlds=4, minibatches=1, epochs=2))
    obs, never = observations(rng, 8, 4), np.zeros((8, 4), bool)
    learner, bad = ppo.init(jax.random.key(0), observations(rng, 4)), np.arange(32).reshape(8, 4) == 13
    update = jax.jit(lambda steps: ppo.update(learner, steps, jax.random.key(1), ())[0].params)
    action, reward = rng.normal(size=(8, 4, 2)), rng.normal(size=(8, 4))
    steps = Transition(obs, action, never - 2.0, reward, never, bad, ~bad, {"privileged": obs["privileged"]})
    spoiled = steps._replace(reward=np.where(bad, np.nan, reward), action=np.where(bad[..., None], np.nan, action))
    jax.tree.map(np.testing.assert_array_equal, update(steps), update(spoiled))
    assert not np.array_equal(*(update(s)["params"]["log_std"] for s in (steps, steps._replace(valid=~never))))


def test_onnx_takes_odd_sizes_depth_and_several_cameras():
    rng = np.random.default_rng(0)
    obs = observations(rng, 3) | {"depth": rng.random((3, 9, 8), np.float32), "proprio": np.ones((3, 2, 2), np.float32)}
    ppo = PPO(Agent(2), Config())
    params = jax.tree.map(
        lambda x: x + 0.05 * rng.normal(size=x.shape).astype("f4"), ppo.init(jax.random.key(0), obs).params
    )
    graph = to_onnx(params["params"]["actor"], "clip", {name: x[0] for name, x in actor_inputs(obs).items()}, 2)
    (action,) = onnxruntime.InferenceSession(graph).run(None, actor_inputs(obs))
    np.testing.assert_allclose(action, np.clip(ppo.policy(params, obs)[0], -1, 1), atol=1e-5)
    assert (np.abs(action) < 1).any()
