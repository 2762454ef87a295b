"""Convolutions that stay fast inside `lax.scan` on a CPU.

XLA's fast convolution takes only NHWC images and HWIO kernels. It transposes others into that layout outside loops, but
inside one it falls back to plain nested loops, and a gradient's convolutions never have that layout.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from train.networks.jaxprs import replacing

Result = TypeVar("Result")


def with_fast_convolutions(function: Callable[..., Result]) -> Callable[..., Result]:
    """Return the same function of pytrees of arrays, with each of its convolutions transposed into the fast layout."""
    if jax.default_backend() != "cpu":
        return function
    return replacing(jax.lax.conv_general_dilated_p, _convolve_channels_last, function)


def _convolve_channels_last(params: dict[str, Any], image: jax.Array, kernel: jax.Array) -> jax.Array:
    # Each spec lists the axes of the batch (a kernel's outputs), of the channels (its inputs), and then of space.
    image_axes, kernel_axes, result_axes = params["dimension_numbers"]
    last = image.ndim - 1
    channels_last = (0, last, *range(1, last))
    layout = jax.lax.ConvDimensionNumbers(channels_last, (last, last - 1, *range(last - 1)), channels_last)
    image = image.transpose(image_axes[0], *image_axes[2:], image_axes[1])
    kernel = kernel.transpose(*kernel_axes[2:], kernel_axes[1], kernel_axes[0])
    params = params | {"dimension_numbers": layout}

    # XLA would let a kernel swap places with a smaller image, which loses the layout again. Padded, it is no smaller.
    if math.prod(image.shape[1:-1]) < math.prod(kernel.shape[:-2]):
        space = [
            (*edges, dilation - 1) for edges, dilation in zip(params["padding"], params["lhs_dilation"], strict=True)
        ]
        image = jax.lax.optimization_barrier(jax.lax.pad(image, image.dtype.type(0), [(0, 0, 0), *space, (0, 0, 0)]))
        params |= {"padding": ((0, 0),) * len(space), "lhs_dilation": (1,) * len(space)}
    result = jax.lax.conv_general_dilated_p.bind(image, kernel, **params)
    return result.transpose(np.argsort([result_axes[0], *result_axes[2:], result_axes[1]]))
