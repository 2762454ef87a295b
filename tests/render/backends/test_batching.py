"""jit, vmap and scan; a world's picture depends on that world alone."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mujoco import mjx
from pictures import BODY, EVERYTHING, FRONT, SUN, drawing, random_splats, world, worlds

import render
from bench.measure import psnr
from render.backends.cpu.library import instruction_sets


@pytest.fixture(scope="module")
def model():
    return world(FRONT + SUN + BODY)[0]


def build(model, backend, **options):
    splats = {"world": random_splats(4000, size=0.02)}
    return render.Renderer(model, splats, width=50, height=38, outputs=EVERYTHING, backend=backend, **options)


@pytest.mark.parametrize("lod", [False, True])
@pytest.mark.parametrize("move_camera", [True, False], ids=["moving camera", "fixed camera, which shares its splats"])
def test_a_world_is_bit_for_bit_in_any_batch(kernel, model, move_camera, lod):
    renderer, batch, draw = build(model, kernel, lod=lod), worlds(model, 12, move_camera), drawing(model)
    alone = jax.tree.map(
        lambda *x: np.stack(x), *(draw(renderer, {k: v[i] for k, v in batch.items()}) for i in range(12))
    )
    assert len({image.tobytes() for image in alone.rgb}) == 12
    many = jax.vmap(draw, (None, 0))
    nested = jax.jit(jax.vmap(many, (None, 0)))(renderer, {k: v.reshape(3, 4, *v.shape[1:]) for k, v in batch.items()})
    scanned = jax.lax.scan(lambda r, arrays: (r, draw(r, arrays)), renderer, batch)[1]
    for frames in (jax.jit(many)(renderer, batch), nested, scanned):
        jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b.reshape(a.shape)), alone, frames)


@pytest.mark.parametrize(
    "backend", [pytest.param("xla", marks=pytest.mark.slow), "gpu", "gpu_backwards"], indirect=True
)
def test_under_scan_and_vmap_every_backend_agrees_with_cpu(cpu, backend, model):
    batch = {k: v.reshape(2, 3, *v.shape[1:]) for k, v in worlds(model, 6, True).items()}
    run = jax.jit(
        lambda r: jax.lax.scan(lambda r, arrays: (r, jax.vmap(drawing(model), (None, 0))(r, arrays)), r, batch)[1]
    )
    a, b = (run(build(model, name)) for name in (cpu, backend))
    assert psnr(a.color, b.color) > 55 and not b.overflow.any()
    assert np.mean(a.segmentation == b.segmentation) > 0.999
    assert np.mean(np.abs(a.depth - b.depth) < 1e-3) > 0.995


def test_a_batched_model_changes_colours_sizes_lights_and_lenses(kernel, model):
    renderer, changed = build(model, kernel), world(FRONT + SUN + BODY)
    changed[0].geom_rgba[0], changed[0].geom_size[1, 0], changed[0].cam_fovy[0] = (0.9, 0.2, 0.1, 1), 0.35, 70
    changed[0].light_dir[0], changed[0].light_diffuse[0] = (0, 0.6, -0.8), 0.3
    base = mjx.put_model(model)
    fields = ("geom_rgba", "geom_size", "cam_fovy", "light_dir", "light_diffuse")
    batch = {name: jnp.array([getattr(model, name), getattr(changed[0], name)]) for name in fields}
    frames = jax.vmap(lambda leaves: renderer(base.replace(**leaves), mjx.put_data(model, changed[1])))(batch)
    assert psnr(frames.color[1], build(changed[0], kernel)(*changed).color) > 70
    assert psnr(frames.color[0], frames.color[1]) < 25


def test_many_calls_in_one_program_do_not_deadlock(kernel, model):
    renderer, batch = build(model, kernel), worlds(model, 8, True)
    many = jax.vmap(drawing(model), (None, 0))
    frames = jax.jit(lambda r: [many(r, {k: jnp.roll(v, i, 0) for k, v in batch.items()}).rgb for i in range(6)])(
        renderer
    )
    for i, images in enumerate(frames):
        np.testing.assert_array_equal(images, np.roll(frames[0], i, 0))


def test_non_finite_poses_harm_no_other_world(kernel, model):
    renderer, batch = build(model, kernel), worlds(model, 8, True)
    many = jax.jit(jax.vmap(drawing(model), (None, 0)))
    clean = jax.device_get(many(renderer, batch))
    for world_, (name, value) in enumerate((n, v) for n in ("geom_xpos", "cam_xmat") for v in (np.nan, np.inf, 1e30)):
        batch[name][world_] = value
    frames = many(renderer, batch)
    assert np.isfinite(frames.color).all()
    np.testing.assert_array_equal(frames.rgb[6:], clean.rgb[6:])


def test_too_small_a_capacity_is_flagged(model, backend):
    frame = build(model, backend, capacity=200, shadows=False)(*world(FRONT + SUN + BODY))
    assert frame.overflow == (backend != "cpu"), "cpu grows its tables, so it drops nothing"


def test_an_empty_scene_is_black(backend):
    model, data = world(FRONT + SUN)
    frame = render.Renderer(model, {"world": random_splats(0)}, outputs=EVERYTHING, backend=backend)(model, data)
    assert not frame.rgb.any() and not frame.depth.any() and (frame.segmentation == -1).all()


@pytest.mark.slow
def test_the_portable_kernel_and_each_build_agree_and_auto_falls_back(cpu, model, tmp_path):
    script = (
        "import sys, numpy, test_batching as t\n"
        "model, data = t.world(t.FRONT + t.SUN + t.BODY)\n"
        "renderer = t.build(model, 'auto'); print(renderer.backend)\n"
        "if renderer.backend == 'cpu':\n"
        "    frame = renderer(model, data)\n"
        "    numpy.savez(sys.argv[1], color=frame.color, depth=frame.depth, segmentation=frame.segmentation)"
    )

    def run(isa):
        env = os.environ | {"MJXSIM_ISA": isa, "PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), *sys.path])}
        return subprocess.run(
            [sys.executable, "-c", script, tmp_path / "a.npz"], env=env, capture_output=True, text=True, check=True
        )

    fastest = build(model, cpu)(*world(FRONT + SUN + BODY))
    for isa in instruction_sets()[:-1]:
        assert run(isa).stdout.split()[-1] == "cpu"
        other = np.load(tmp_path / "a.npz")
        assert psnr(other["color"], fastest.color) > 55
        assert np.isclose(other["depth"], fastest.depth, atol=1e-3).mean() > 0.99
        assert (other["segmentation"] == fastest.segmentation).mean() > 0.99
    missing = run("absent")
    assert missing.stdout.split()[-1] == "xla" and missing.stderr.count("was not built") == 1
