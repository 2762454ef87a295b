"""The networks: what the actor sees, the names that checkpoints depend on, and the ONNX twin."""

import jax
import numpy as np
import onnxruntime
import pytest
from flax.traverse_util import flatten_dict

from train.networks import Agent, Nets, actor_inputs
from train.networks.onnx_actor import to_onnx

AGENT = Agent(action_size=2)

ENCODER = [
    f"{image}/{weights}"
    for image in ("Keypoints_0", "Keypoints_1")
    for weights in ("Dense_0/kernel", "Dense_0/bias", "Dense_1/kernel")
]
MLP = [*ENCODER, "Dense_0/kernel", "Dense_0/bias", "Dense_1/kernel", "Dense_1/bias", "Dense_2/kernel", "Dense_2/bias"]
Q_NETWORK = [
    *ENCODER,
    *("Dense_0/kernel", "Dense_0/bias", "Dense_1/kernel", "Dense_2/kernel", "Dense_2/bias"),
    *("LayerNorm_0/scale", "LayerNorm_0/bias", "Dense_3/kernel", "Dense_3/bias"),
]


def observations(seed):
    """Of three worlds, with two images whose sides are no multiples of a patch."""
    rng = np.random.default_rng(seed)
    return {
        "eye": rng.integers(256, size=(3, 10, 14, 3), dtype=np.uint8),
        "depth": rng.random((3, 9, 8), np.float32),
        "proprio": np.ones((3, 2, 2), np.float32),
        "privileged": rng.normal(size=(3, 5)).astype(np.float32),
    }


@pytest.fixture(scope="module")
def params():
    return jax.jit(AGENT.init)(jax.random.key(0), observations(0))


@jax.jit
def mean_action(params, obs):
    return AGENT.run(params, Agent.policy, obs)[0]


def under(network, names):
    return {f"{network}/{name}" for name in names}


def test_parameters_have_the_names_that_checkpoints_store():
    def names(networks):
        obs = actor_inputs(observations(0))  # with nothing privileged, the critics have encoders too
        return set(flatten_dict(jax.eval_shape(networks.init, jax.random.key(0), obs), sep="/"))

    assert names(AGENT) == under("params/actor", MLP) | under("params/critic", MLP) | {"params/log_std"}
    assert names(Nets.for_pixels(2, critics=0)) == under("actor", MLP)
    with_critics = under("actor", MLP) | under("critic", Q_NETWORK) | under("value", MLP) | {"log_alpha"}
    assert names(Nets.for_pixels(2, critics=2)) == with_critics


def test_the_actor_sees_pixels_and_nothing_privileged(params):
    obs = observations(0)
    other = observations(1)
    action = mean_action(params, obs)
    assert (mean_action(params, obs | {"privileged": other["privileged"]}) == action).all()
    assert (mean_action(params, obs | {"eye": other["eye"]}) != action).all()


def test_onnx_takes_odd_sizes_depth_and_several_cameras(params):
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda x: np.asarray(x) + 0.05 * rng.normal(size=x.shape).astype("f4"), params)
    obs = observations(0)
    one_world = {name: entry[0] for name, entry in actor_inputs(obs).items()}
    graph = to_onnx(params["params"]["actor"], "clip", one_world, action_size=2)
    (action,) = onnxruntime.InferenceSession(graph).run(None, actor_inputs(obs))
    np.testing.assert_allclose(action, np.clip(mean_action(params, obs), -1, 1), atol=1e-5)
    assert (np.abs(action) < 1).any()
