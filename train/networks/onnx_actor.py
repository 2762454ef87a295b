"""The actor, `agents.MLP` on `encoders.encode`, as an ONNX graph. `mjxsim train export` checks that the two agree."""

import math

import jax
import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from train.networks.agents import ActionHead, Params
from train.networks.encoders import PATCH, is_image, keypoint_grid

_OPSET = 17
_IR_VERSION = 8


class _Graph:
    """A list of nodes under construction. Values are known by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def add(
        self, operator: str, *inputs: ArrayLike, output: str = "", **attributes: int | list[int] | onnx.TensorProto
    ) -> str:
        """Add a node, and return its output's name. Inputs that are not names become constants."""
        names = [x if isinstance(x, str) else self.add("Constant", value=_tensor(x)) for x in inputs]
        output = output or f"mjxsim:{len(self.nodes)}"
        node = helper.make_node(operator, names, [output])
        node.attribute.extend(helper.make_attribute(name, value) for name, value in sorted(attributes.items()))
        self.nodes.append(node)
        return output

    def dense(self, x: str, layer: Params) -> str:
        x = self.add("MatMul", x, layer["kernel"])
        return self.add("Add", x, layer["bias"]) if "bias" in layer else x

    def silu(self, x: str) -> str:
        return self.add("Mul", x, self.add("Sigmoid", x))


def to_onnx(actor: Params, head: ActionHead, inputs: dict[str, jax.ShapeDtypeStruct], action_size: int) -> bytes:
    """A serialised ONNX model from a batch of observations to "action", (batch, action_size), from -1 to 1.

    Args:
        actor: The parameters of the actor's `MLP`.
        head: How its outputs become an action; see `ExportedActor`.
        inputs: The shape and dtype of each entry that the actor sees, for one world.
        action_size: The entries of one action.
    """
    graph = _Graph()
    x = _encode(graph, actor, inputs)
    x = graph.silu(graph.dense(x, actor["Dense_0"]))
    x = graph.silu(graph.dense(x, actor["Dense_1"]))
    x = graph.dense(x, actor["Dense_2"])
    if not isinstance(head, str):
        x = graph.add("Gather", head, graph.add("ArgMax", x, axis=1, keepdims=0))
    elif head == "tanh":
        x = graph.add("Tanh", graph.add("Slice", x, [0], [action_size], [1]))
    graph.add("Clip", x, -1.0, 1.0, output="action")

    input_ports = [_port(name, spec.dtype, spec.shape) for name, spec in sorted(inputs.items())]
    output_ports = [_port("action", np.float32, (action_size,))]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", input_ports, output_ports),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


def _encode(graph: _Graph, actor: Params, inputs: dict[str, jax.ShapeDtypeStruct]) -> str:
    """The twin of `encoders.encode`."""
    features = []
    images = 0
    for name, spec in sorted(inputs.items()):
        x = graph.add("Cast", name, to=onnx.TensorProto.FLOAT)
        if is_image(spec.shape):
            x = _keypoints(graph, x, spec, actor[f"Keypoints_{images}"])
            images += 1
        features.append(graph.add("Reshape", x, [0, -1]))
    return graph.add("Concat", *features, axis=1)


def _keypoints(graph: _Graph, image: str, spec: jax.ShapeDtypeStruct, params: Params) -> str:
    """The twin of `encoders.Keypoints`. In ONNX's Reshape, a 0 keeps the input's size."""
    height, width = spec.shape[:2]
    rows = math.ceil(height / PATCH)
    columns = math.ceil(width / PATCH)
    if spec.dtype == np.uint8:
        image = graph.add("Div", image, 255.0)
    image = graph.add("Reshape", image, [0, height, width, -1])
    image = graph.add("Pad", image, [0, 0, 0, 0, 0, -height % PATCH, -width % PATCH, 0])
    patches = graph.add("Reshape", image, [0, rows, PATCH, columns, -1])
    patches = graph.add("Transpose", patches, perm=[0, 1, 3, 2, 4])
    patches = graph.add("Reshape", patches, [0, rows * columns, -1])
    patches = graph.add("Sub", graph.add("Mul", patches, 4.0), 2.0)

    features = graph.add("Relu", graph.dense(patches, params["Dense_0"]))
    logits = graph.dense(features, params["Dense_1"])
    attention = graph.add("Softmax", graph.add("Transpose", logits, perm=[0, 2, 1]), axis=2)
    return graph.add("Flatten", graph.add("MatMul", attention, keypoint_grid(rows, columns)))


def _tensor(value: ArrayLike) -> onnx.TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))


def _port(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["batch", *shape])
