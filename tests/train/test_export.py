"""Every kind of network, in onnxruntime."""

import dataclasses

import encoders
import jax
import numpy as np
import onnx.parser
import onnxruntime
import pytest
import slider

import mjxsim
from render.common.errors import UserError
from train import export
from train.config import WorldConfig
from train.defaults import configure
from train.export import Ports, to_onnx
from train.loop.build import prepare
from train.policy import Policy
from train.serve import Export


class Odd(slider.Slider):
    """A second camera with depth and odd sides, and entries with the names of the model's outputs."""

    def __init__(self):
        super().__init__()
        self.cameras |= {"side": dict(width=21, height=18, outputs=("depth",))}

    def observe(self, key, model, data, memory, frames):
        return super().observe(key, model, data, memory, frames) | {"action": memory, "carry": data.qvel[None]}


long = pytest.mark.long
NETWORKS = {
    "keypoints": pytest.param({"algo": "dqn", "frame_stack": 2}),
    "cnn": pytest.param({"network": "cnn", "algo": "sac", "image_size": 8, "normalize": True}),
    "linen with memory": pytest.param({"network": f"{encoders.__file__}:Linen", "memory": "gru"}),
    "nnx": pytest.param({"network": f"{encoders.__file__}:Nnx", "freeze": True}),
    "resnet18": pytest.param({"network": "resnet18", "freeze": True, "frame_stack": 2}, marks=long),
    "resnet18, tuned": pytest.param({"network": "resnet18", "algo": "td3"}, marks=long),
}


@pytest.mark.slow
@pytest.mark.parametrize("flags", NETWORKS.values(), ids=NETWORKS)
def test_onnxruntime_acts_as_the_policy_does(cpu, flags):
    rng = np.random.default_rng(0)
    config = configure(flags).replace(physics="mujoco")
    loop = prepare(config, objects={"task": Odd(), "scene": slider.scene()})

    def random_weights(path, like):
        positive = any(word in jax.tree_util.keystr(path) for word in ("var'", "variance", "scale"))
        deviation = np.prod(like.shape[:-1]) ** -0.5 if like.ndim > 1 else 0.1
        return (rng.uniform(0.5, 1, like.shape) if positive else rng.normal(0, deviation, like.shape)).astype("f4")

    policy = Policy(jax.tree.map_with_path(random_weights, loop.parameter_shapes()), loop.actor)
    spec = loop.actor.observation_spec
    ports = Ports.of(sorted(spec), has_memory="memory" in flags)
    session = onnxruntime.InferenceSession(to_onnx(policy, spec, ports))
    assert [(port.name, port.shape[0]) for port in session.get_inputs()] == [(name, "batch") for name in ports.inputs]
    assert session.get_outputs()[0].name == "action_"

    for worlds in (1, 32):
        obs = {name: rng.normal(0, 3, (worlds, *entry.shape)).astype("f4") for name, entry in spec.items()}
        obs["top"] = rng.integers(256, size=obs["top"].shape, dtype=np.uint8)
        carry = rng.normal(size=policy.start(worlds).shape).astype("f4") if ports.carry else None
        found = session.run(None, obs | ({ports.carry: carry} if ports.carry else {}))
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), found, jax.tree.leaves(policy(obs, carry))
        )
    assert found[0].std() > 0.01


def test_a_model_that_disagrees_with_its_policy_is_not_written(cpu, tmp_path, monkeypatch):
    """The model's action is `proprio`, and the policy's is that plus an offset."""

    @dataclasses.dataclass
    class Offset:
        offset: float

        def start(self, worlds):
            return None

        def __call__(self, obs, carry):
            return obs["proprio"] + self.offset, None

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        policy (float[N, 1] proprio, uint8[N, 16, 16, 3] top) => (float[N, 1] action) { action = Identity(proprio) }
    """)
    monkeypatch.setattr(export, "to_onnx", lambda *_: model.SerializeToString())
    env = mjxsim.make(slider.Slider(), 1, slider.scene(), physics="mujoco")
    for offset in (1e-4, np.nan):
        with pytest.raises(UserError, match=f"differ from the policy's by {offset:.1e}, so nothing was written"):
            export.export_policy(Offset(offset), 0, WorldConfig(), env, tmp_path)
        assert not list(tmp_path.iterdir())
    assert export.export_policy(Offset(1e-6), 0, WorldConfig(), env, tmp_path) == pytest.approx(1e-6)
    assert (tmp_path / "policy.onnx").read_bytes() == model.SerializeToString()

    obs = {"proprio": np.ones(1), "top": np.zeros((16, 16, 3), np.uint8)}
    assert Export(tmp_path)(obs) == 1
    model.graph.node[0].op_type = "Neg"
    (tmp_path / "policy.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=r"policy\.onnx has changed"):
        Export(tmp_path)
