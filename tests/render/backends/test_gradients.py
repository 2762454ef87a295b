"""Gradients against finite differences, and the cpu backend's against xla's."""

import dataclasses
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pictures import BODY, FRONT, SUN, random_splats, world

import render
from render.maths.rotations import compose, to_matrix
from render.view.inputs import DATA_FIELDS


def loss_function(model, data, backend="xla", lod=False):
    weights = np.sin(np.arange(24)[:, None, None] / 5 + np.arange(32)[None, :, None] / 7 + np.arange(3)[None, None])

    def loss(inputs):
        arrays = {name: getattr(data, name) for name in DATA_FIELDS}
        for kind in ("site", "cam"):
            arrays[f"{kind}_xpos"] = arrays[f"{kind}_xpos"] + inputs[kind][None, :3]
            turn = to_matrix(jnp.concatenate([jnp.ones(1), inputs[kind][3:]]))
            arrays[f"{kind}_xmat"] = compose(turn, arrays[f"{kind}_xmat"].reshape(1, 3, 3).astype(np.float32))
        options = dict(width=32, height=24, outputs=("color",), backend=backend, lod=lod, shadows=False)
        renderer = render.Renderer(model, {"s": inputs["splats"]}, **options)
        return (renderer(model, types.SimpleNamespace(**arrays)).color * weights).sum()

    return loss


def inputs_with(splats):
    return {"splats": splats, "site": np.zeros(6, np.float32), "cam": np.zeros(6, np.float32)}


@pytest.mark.slow
@pytest.mark.long_on_xla
@pytest.mark.parametrize("backend", ["cpu", "xla"])
def test_gradients_match_finite_differences(backend):
    # The box fills the picture, so that no outline moves: outlines of meshes have no gradient.
    model, data = world(FRONT + SUN + '<site name="s" euler="20 30 40"/><geom type="box" size="30 30 1" pos="0 0 -3"/>')
    splats = random_splats(12, spread=0.35, antialiased=True)
    splats = dataclasses.replace(
        splats, scales=splats.scales + 0.2, opacities=0.1 + splats.opacities / 2, sh=splats.sh / 6
    )
    inputs, loss = inputs_with(splats), loss_function(model, data, backend)
    value, (leaves, tree) = jax.jit(loss), jax.tree.flatten(inputs)
    for i, (path, gradient) in enumerate(jax.tree.leaves_with_path(jax.jit(jax.grad(loss))(inputs))):
        step = 2e-3 * gradient / np.linalg.norm(gradient)
        ahead, back = (
            value(jax.tree.unflatten(tree, [*leaves[:i], leaves[i] + s, *leaves[i + 1 :]])) for s in (step, -step)
        )
        # Splats end abruptly at 1/255, which a finite step sees and a gradient does not.
        assert (ahead - back) / 4e-3 == pytest.approx(np.linalg.norm(gradient), rel=0.05), path


@pytest.mark.long
def test_gradients_are_finite_for_degenerate_splats_glass_and_textures():
    model, data = world(
        FRONT
        + SUN
        + '<site name="s"/><geom size="0.2" material="m"/><geom size="0.2" pos="0.5 0 0" rgba="1 0 0 0.4"/>',
        '<texture name="t" type="cube" builtin="checker" width="8"/><material name="m" texture="t"/>'
        '<texture type="skybox" builtin="gradient" width="8"/>',
    )
    splats = random_splats(40, antialiased=True)
    splats.means[:2], splats.scales[2], splats.scales[3], splats.quats[4] = (data.cam_xpos[0], [0, -9, 3]), 0, 1e3, 0
    splats.opacities[3:7], splats.scales[7, :2] = (0.1, 0.5, 0, 1), 0
    gradients = jax.tree.leaves(jax.jit(jax.grad(loss_function(model, data)))(inputs_with(splats)))
    assert all(np.isfinite(g).all() and g.any() for g in gradients)


@pytest.mark.parametrize(
    ("lod", "tolerance"),
    [pytest.param(True, 0.03, marks=pytest.mark.slow), pytest.param(False, 1e-3, marks=pytest.mark.long)],
)
def test_the_cpu_backend_gives_those_of_xla(cpu, lod, tolerance):
    """With meshes among the splats, whose edges the default antialiases."""
    model, data = world(FRONT + SUN + BODY + '<site name="s"/>')
    inputs = inputs_with(random_splats(300, size=0.06))
    ours, xlas = (
        jax.jit(jax.value_and_grad(loss_function(model, data, backend, lod)))(inputs) for backend in (cpu, "xla")
    )
    for own, (path, expected) in zip(jax.tree.leaves(ours), jax.tree.leaves_with_path(xlas), strict=True):
        assert np.linalg.norm(own - expected) < tolerance * np.linalg.norm(expected), path
