"""Convolutions in the fast layout give the same gradients."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from train.networks.convolutions import with_fast_convolutions


@pytest.mark.parametrize(
    ("image", "kernel", "layout", "options"),
    [
        ((3, 9, 8, 2), (3, 2, 2, 5), ("NHWC", "HWIO", "NHWC"), {"window_strides": (2, 3)}),
        ((3, 4, 9, 8), (6, 2, 3, 3), ("NCHW", "OIHW", "NHWC"), {"window_strides": (1, 1), "feature_group_count": 2}),
        ((3, 2, 3, 2), (3, 3, 2, 5), ("NHWC", "HWIO", "NHWC"), {"window_strides": (2, 2)}),
        ((2, 11, 3), (3, 3, 4), ("NWC", "WIO", "NCW"), {"window_strides": (1,), "rhs_dilation": (2,)}),
    ],
)
def test_gradients_are_unchanged(image, kernel, layout, options):
    rng = np.random.default_rng(0)
    arrays = {"image": rng.normal(size=image).astype("f4"), "kernel": rng.normal(size=kernel).astype("f4")}

    @jax.jit
    def loss(arrays):
        y = jax.lax.conv_general_dilated(
            arrays["image"], arrays["kernel"], padding="SAME", dimension_numbers=layout, **options
        )
        return jnp.sin(y).sum()

    plain = jax.value_and_grad(loss)
    fast = jax.jit(with_fast_convolutions(plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), fast(arrays), plain(arrays))


def test_inside_a_loop_xla_is_left_only_with_the_fast_layout():
    def loss(kernels):
        x = jnp.ones((4, 8, 8, 3))
        for kernel in kernels:
            x = jnp.tanh(
                jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            )
        return x.sum()

    def layouts(gradient):
        descend = jax.jit(lambda kernels: jax.lax.fori_loop(0, 9, lambda _, own: gradient(own), kernels))
        return set(re.findall(r"dim_labels=([\w>-]+)", descend.lower([jnp.ones((3, 3, 3, 3))] * 3).compile().as_text()))

    assert layouts(with_fast_convolutions(jax.grad(loss))) == {"b01f_01io->b01f"} < layouts(jax.grad(loss))
