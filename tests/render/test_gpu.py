"""The shape that the stages take on a GPU, and the gpu backend's kernels, without a GPU."""

import functools
import re

import jax
import numpy as np
import pytest
from pictures import BODY, EVERYTHING, FRONT, SUN, drawing, random_splats, world, worlds

import render
from bench.measure import psnr
from render import backends, renderer, xla
from render.xla.capacity import Capacities

interpreted = pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="Mosaic's interpreter needs JAX 0.12")


@pytest.fixture
def on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    backends._fastest.cache_clear()
    yield
    backends._fastest.cache_clear()


def build(backend, splats, **options):
    model = world(FRONT + SUN + BODY)[0]
    return model, render.Renderer(model, {"world": splats}, outputs=EVERYTHING, backend=backend, **options)


def agree(a, b):
    assert psnr(a.color, b.color) > 55 and not a.overflow.any() and not b.overflow.any()
    assert np.mean(a.segmentation == b.segmentation) > 0.995 and np.mean(np.abs(a.depth - b.depth) < 1e-3) > 0.99


def test_chunks_that_overflow_are_drawn_again(cpu, on_a_gpu, monkeypatch):
    """Six worlds in two nested vmaps and two chunks. The first chunk looks away, and the second overflows."""
    monkeypatch.setattr(xla, "usual_capacities", lambda *_: Capacities(2000, 4000, 64))
    monkeypatch.setattr(xla, "scratch_bytes", lambda _, __, room: xla._MOST_SCRATCH // (3 if room.splats == 64 else 2))
    (model, ours), (_, theirs) = (
        build(name, random_splats(500), width=27, height=20, shadows=False) for name in ("xla", cpu)
    )
    batch = worlds(model, 6, True)
    batch["cam_xmat"][:3] *= -1
    batch = {name: x.reshape(2, 3, *x.shape[1:]) for name, x in batch.items()}
    draw = jax.jit(jax.vmap(jax.vmap(drawing(model), (None, 0)), (None, 0)))
    agree(frames := draw(ours, batch), draw(theirs, batch))
    assert frames.rgb[1].any() and not frames.rgb[0].any()


@interpreted
def test_the_kernels_agree_with_xla_and_end_early(monkeypatch):
    from jax._src.pallas.mosaic_gpu.interpret.params import force_gpu_interpret_mode

    splats = random_splats(40, size=0.2)
    (model, ours), (_, theirs) = (build(name, splats, width=20, height=9, shadows=False) for name in ("gpu", "xla"))
    draw, batch = jax.jit(jax.vmap(drawing(model), (None, 0))), worlds(model, 2, True)
    grid, rows = xla.Grid(16, 8, 16), np.ones((12, 1), np.float32)
    bins = xla.tiles.Bins(np.arange(12), np.array([0]), np.array([11]), False)

    def count(most):
        return render.gpu.fold(
            grid, bins, rows, lambda n, row, *_: n + row[0], np.zeros((8, 16), "f4"), lambda n: n.max() < most
        )

    with force_gpu_interpret_mode():
        frames = jax.block_until_ready(draw(ours, batch))
        assert (count(99) == 11).all() and (count(3) == 4).all()
    agree(frames, draw(theirs, batch))
    assert len(np.unique(frames.segmentation[..., 1])) == 3, "triangles, splats and nothing must all show"


def test_auto_says_why_it_does_not_trust_the_kernels(on_a_gpu):
    with pytest.warns(UserWarning, match="gpu backend failed on this card.*Rendering with the xla backend"):
        assert build("auto", random_splats(3))[1].backend == "xla"


@pytest.mark.parametrize(("error", "chosen"), [(0, "gpu"), (0.004, "xla"), (np.nan, "xla")])
def test_auto_compares_a_frame(cpu, on_a_gpu, recwarn, error, chosen):
    frame = functools.cache(lambda: renderer._trial(cpu))
    assert backends.choose("auto", lambda name: frame() + (error if name == "gpu" else 0)) == chosen
    assert any(re.search("differs from xla's", str(warning.message)) for warning in recwarn) == (chosen == "xla")
    assert frame().std() > 0.1
