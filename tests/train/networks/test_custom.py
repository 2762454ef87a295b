"""The user's own encoders."""

import encoders
import jax
import numpy as np
import pytest
from flax import nnx
from flax.traverse_util import flatten_dict

from train.networks.agents import MLP, _SharedEncoder
from train.networks.choice import choose_encoder

SPEC = {"top": jax.ShapeDtypeStruct((16, 16, 3), np.uint8), "proprio": jax.ShapeDtypeStruct((1,), np.float32)}
OBS = {"top": np.random.default_rng(0).integers(256, size=(4, 16, 16, 3), dtype=np.uint8), "proprio": np.ones((4, 1))}


def test_an_nnx_module_keeps_its_weights_runs_in_evaluation_mode_and_is_left_as_it_was():
    module = encoders.Nnx(SPEC, nnx.Rngs(3))
    module.norm.mean[...] += 0.3
    adopted = _SharedEncoder(choose_encoder(module, False, SPEC, seed=0).trained)
    found, _ = jax.jit(adopted.init_with_output)(jax.random.key(0), OBS)
    assert not module.dropout.deterministic
    module.eval()
    np.testing.assert_allclose(found["features"], module(OBS), atol=1e-5)


@pytest.mark.parametrize("name", ["Linen", "Nnx"])
def test_gradients_reach_the_weights_and_not_the_batch_statistics(name):
    network = MLP(1, 1.0, choose_encoder(f"{encoders.__file__}:{name}", False, SPEC, seed=0).trained)
    gradient = jax.jit(lambda: jax.grad(lambda p: network.apply(p, OBS).sum())(network.init(jax.random.key(0), OBS)))()
    reached = {path: bool(np.any(x)) for path, x in flatten_dict(gradient["params"]["Custom"]["variables"]).items()}
    assert reached == {path: path[0] == "params" for path in reached} and len(set(reached.values())) == 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Maps", r"Maps must return features \(1, F\) for a dict of 'top' uint8\[1, 16, 16, 3\].*not \(1, 16, 16, 8\)"),
        ("ForAnotherCamera", r"fails on a dict of 'top' .*, at .*encoders\.py:\d+: KeyError: 'wrist'"),
        ("WithArguments", "missing a required argument: 'width'"),
        ("Absent", "has no Flax module named 'Absent'; it has Linen, Nnx"),
    ],
)
def test_a_wrong_network_gets_one_line(name, words):
    with pytest.raises(ValueError, match=words) as raised:
        choose_encoder(f"{encoders.__file__}:{name}", False, SPEC, seed=0)
    assert "\n" not in str(raised.value)
