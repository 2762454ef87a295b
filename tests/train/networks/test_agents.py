"""The networks: what the actor sees, the names that checkpoints depend on, memory and a shared encoder."""

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from train.algorithms import sac
from train.algorithms.common import Batch, Noise
from train.networks import Agent, Encoder, Nets, actor_inputs, memory
from train.networks.choice import choose_encoder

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
    assert names(Nets.for_pixels(2, 0, Encoder())) == under("actor", MLP)
    with_critics = under("actor", MLP) | under("critic", Q_NETWORK) | under("value", MLP) | {"log_alpha"}
    assert names(Nets.for_pixels(2, 2, Encoder())) == with_critics


def test_the_actor_sees_pixels_and_nothing_privileged(params):
    obs = observations(0)
    other = observations(1)
    action = mean_action(params, obs)
    assert (mean_action(params, obs | {"privileged": other["privileged"]}) == action).all()
    assert (mean_action(params, obs | {"eye": other["eye"]}) != action).all()


def test_a_sequence_is_its_steps_and_an_episode_remembers_nothing_of_the_last():
    agent = Agent(2, recurrent=True)
    steps = [actor_inputs(observations(seed)) for seed in range(5)]
    first = np.zeros((5, 3), bool)
    first[2, 1] = True
    carry = np.random.default_rng(0).normal(size=(3, memory.SIZE)).astype("f4")
    params = jax.jit(agent.init)(jax.random.key(0), memory.with_memory(steps[0], carry, first[0]))
    act = jax.jit(lambda obs: (agent.run(params, Agent.act, obs), agent.run(params, Agent.value, obs)))

    seen, means, values = [], [], []
    for obs, is_first in zip(steps, first, strict=True):
        seen.append(memory.with_memory(obs, carry, is_first))
        (mean, _, carry), value = act(seen[-1])
        means.append(mean)
        values.append(value)
    sequences = jax.tree.map(lambda *x: np.stack(x, 1), *seen)
    whole, value = act(sequences)
    np.testing.assert_allclose(whole.mean, np.stack(means, 1), atol=1e-6)
    np.testing.assert_allclose(value, np.stack(values, 1), atol=1e-5)

    sequences["proprio"][:, 0] += 1
    changed = (act(sequences)[0].mean != whole.mean).any(2)
    np.testing.assert_array_equal(changed, [[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [1, 1, 1, 1, 1]])


def test_only_the_critics_train_a_shared_encoder():
    obs = actor_inputs(observations(0))
    nets = Nets.for_pixels(2, 2, choose_encoder("cnn", False, {}, seed=0))
    batch = Batch(obs, np.zeros((3, 2)), np.ones(3), np.zeros(3, bool), obs, np.ones(3))

    @jax.jit
    def trained_by_each_term():
        params = nets.init(jax.random.key(0), obs)

        def total(own, term):
            return sac.loss(nets, own, params, batch, Noise(jax.random.key(0)), 0.9).terms[term].sum()

        gradients = {term: jax.grad(total)(params, term) for term in ("q_loss", "actor_loss")}
        return {term: {name: optax.tree.norm(x) for name, x in tree.items()} for term, tree in gradients.items()}

    trained = {term: {name for name, norm in norms.items() if norm} for term, norms in trained_by_each_term().items()}
    assert trained == {"q_loss": {"shared", "critic"}, "actor_loss": {"actor"}}
