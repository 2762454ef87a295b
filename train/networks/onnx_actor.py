"""The actor of train/networks.py as an ONNX graph. `export` checks the two against each other."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from train.networks import PATCH, is_image, keypoint_grid

_OPSET = 17


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def __call__(self, kind: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. Inputs that are not names become constants."""
        names = [x if isinstance(x, str) else self("Constant", value=_tensor(x)) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [output or f"mjxsim:{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def dense(self, x: str, layer: dict[str, Any]) -> str:
        x = self("MatMul", x, layer["kernel"])
        return self("Add", x, layer["bias"]) if "bias" in layer else x


def _tensor(value: Any) -> onnx.TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))


def _keypoints(node: _Graph, x: str, shape: tuple[int, ...], bytes_: bool, params: dict[str, Any]) -> str:
    height, width = shape[:2]
    rows, columns = -(-height // PATCH), -(-width // PATCH)
    x = node("Reshape", node("Div", x, 255.0) if bytes_ else x, [0, height, width, -1])
    x = node("Pad", x, [0, 0, 0, 0, 0, -height % PATCH, -width % PATCH, 0])
    x = node("Transpose", node("Reshape", x, [0, rows, PATCH, columns, -1]), perm=[0, 1, 3, 2, 4])
    x = node("Sub", node("Mul", node("Reshape", x, [0, rows * columns, -1]), 4.0), 2.0)
    heat = node.dense(node("Relu", node.dense(x, params["Dense_0"])), params["Dense_1"])
    attention = node("Softmax", node("Transpose", heat, perm=[0, 2, 1]), axis=2)
    return node("Flatten", node("MatMul", attention, keypoint_grid(rows, columns)))


def to_onnx(actor: dict[str, Any], head: Any, inputs: dict[str, Any], action_size: int) -> bytes:
    """`inputs` are one world's shapes and dtypes by name. The graph takes a batch, and gives the action.

    `head` is how outputs become an action: "clip", "tanh" of the first half, or the best row of a table.
    """
    node, features, images = _Graph(), [], 0
    for name, spec in sorted(inputs.items()):
        x = node("Cast", name, to=onnx.TensorProto.FLOAT)
        if is_image(spec.shape):
            x = _keypoints(node, x, spec.shape, spec.dtype == np.uint8, actor[f"Keypoints_{images}"])
            images += 1
        features.append(node("Reshape", x, [0, -1]))
    x = node("Concat", *features, axis=1)
    for layer in ("Dense_0", "Dense_1"):
        x = node.dense(x, actor[layer])
        x = node("Mul", x, node("Sigmoid", x))
    x = node.dense(x, actor["Dense_2"])
    if not isinstance(head, str):
        x = node("Gather", head, node("ArgMax", x, axis=1, keepdims=0))
    elif head == "tanh":
        x = node("Tanh", node("Slice", x, [0], [action_size], [1]))
    node("Clip", x, -1.0, 1.0, output="action")

    def port(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["batch", *shape])

    ports = [port(name, spec.dtype, spec.shape) for name, spec in sorted(inputs.items())]
    graph = helper.make_graph(node.nodes, "policy", ports, [port("action", np.float32, (action_size,))])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()
