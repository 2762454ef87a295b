"""Converting a policy to ONNX, and comparing onnxruntime's actions with its own."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax2onnx
import numpy as np
import onnx
import onnxruntime
from jax.extend import core

import mjxsim
from render.common.errors import UserError, one_line
from train.networks import actor_inputs
from train.networks.jaxprs import replacing
from train.policy import Policy

_OPSET = 21
_TRIAL_STEPS = 3


class Ports(NamedTuple):
    """Names of a model's inputs and outputs. ONNX wants them all to differ, and an observation's come first."""

    observations: list[str]
    action: str
    carry: str | None
    next_carry: str | None

    @classmethod
    def of(cls, observations: list[str], has_memory: bool) -> "Ports":
        def unused(name: str) -> str:
            while name in observations:
                name += "_"
            return name

        if has_memory:
            return cls(observations, unused("action"), unused("carry"), unused("next_carry"))
        return cls(observations, unused("action"), None, None)

    @property
    def inputs(self) -> list[str]:
        return self.observations if self.carry is None else [*self.observations, self.carry]

    @property
    def outputs(self) -> list[str]:
        return [self.action] if self.next_carry is None else [self.action, self.next_carry]


def to_onnx(policy: Policy, spec: dict[str, jax.ShapeDtypeStruct], ports: Ports) -> bytes:
    """Build a serialised ONNX model of the policy, for batches of any size of observations like `spec`."""
    policy = jax.device_get(policy)
    rows = [spec[name] for name in ports.observations]
    if ports.carry is not None:
        rows.append(jax.eval_shape(lambda: policy.start(1)[0]))  # type: ignore[index]

    def act_in_one_world(*inputs: jax.Array) -> list[jax.Array]:
        batch = {name: entry[None] for name, entry in zip(ports.inputs, inputs, strict=True)}
        carry = None if ports.carry is None else batch.pop(ports.carry)
        return [output[0] for output in jax.tree.leaves(policy._act(batch, carry, None))]

    # Traced first, so that jax2onnx meets only JAX's primitives and not Flax's layers, which it replaces with its own.
    act = replacing(jax.lax.reduce_window_max_p, _max_pool, act_in_one_world)
    traced = core.jaxpr_as_fun(jax.make_jaxpr(act)(*rows))
    try:
        with _without_warnings("onnx_ir"):  # It warns of each type that is left for onnxruntime to infer.
            model = jax2onnx.to_onnx(traced, rows, model_name="one_world", opset=_OPSET)
        assert isinstance(model, onnx.ModelProto)
        _for_each_world(model, ports)
        onnx.checker.check_model(model)
        serialised = model.SerializeToString()
        zeros = {name: np.zeros((1, *row.shape), row.dtype) for name, row in zip(ports.inputs, rows, strict=True)}
        onnxruntime.InferenceSession(serialised).run(None, zeros)
    except Exception as error:  # both libraries raise many kinds
        cause = one_line(error)[:300]
        raise UserError(f"jax2onnx cannot convert this network ({type(error).__name__}: {cause})") from error
    return serialised


def _max_pool(params: dict[str, Any], x: jax.Array) -> jax.Array:
    """Pool by slices. jax2onnx would pool over every axis at once, which onnxruntime refuses."""
    edges = [(*edges, dilation - 1) for edges, dilation in zip(params["padding"], params["base_dilation"], strict=True)]
    x = jax.lax.pad(x, x.dtype.type(-np.inf), edges)
    windows = zip(params["window_dimensions"], params["window_strides"], params["window_dilation"], strict=True)
    for axis, (size, stride, dilation) in enumerate(windows):
        starts = x.shape[axis] - (size - 1) * dilation  # how many places a window can begin at
        slices = [jax.lax.slice_in_dim(x, at * dilation, at * dilation + starts, stride, axis) for at in range(size)]
        x = functools.reduce(jax.lax.max, slices)
    return x


def _for_each_world(model: onnx.ModelProto, ports: Ports) -> None:
    """Put the graph of one world in a Scan over a batch. Many networks cannot be converted for a batch of any size."""

    def batched(name: str, value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        tensor = value.type.tensor_type
        shape: list[str | int] = ["batch", *(side.dim_value for side in tensor.shape.dim)]
        return onnx.helper.make_tensor_value_info(name, tensor.elem_type, shape)

    body = onnx.compose.add_prefix_graph(model.graph, "mjxsim:")  # so that no observation has the name of a value
    scan = onnx.helper.make_node("Scan", ports.inputs, ports.outputs, body=body, num_scan_inputs=len(ports.inputs))
    inputs = [batched(name, value) for name, value in zip(ports.inputs, body.input, strict=True)]
    outputs = [batched(name, value) for name, value in zip(ports.outputs, body.output, strict=True)]
    model.graph.CopyFrom(onnx.helper.make_graph([scan], "policy", inputs, outputs))


def action_error(model: bytes, ports: Ports, policy: Policy, env: mjxsim.Env) -> float:
    """Measure the largest difference over a few sets of first observations, with each side's own carry."""
    session = onnxruntime.InferenceSession(model)
    carry = policy.start(env.sim.worlds)
    memory = {} if ports.carry is None else {ports.carry: np.asarray(carry)}
    errors = []
    for step in range(_TRIAL_STEPS):
        _, obs = env.reset(jax.random.key(step))
        obs = jax.tree.map(np.nan_to_num, jax.device_get(actor_inputs(obs)))
        with jax.default_matmul_precision("highest"):
            expected, carry = policy(obs, carry)
        found, *next_carry = session.run(None, obs | memory)
        memory = dict(zip(memory, next_carry, strict=True))
        errors.append(np.abs(expected - found).max())
    return float(np.max(errors))


@contextlib.contextmanager
def _without_warnings(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
