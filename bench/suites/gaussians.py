"""Gaussian sweep: the speed of drawing splats alone at 320x200, and what each shortcut gains and costs.

A row times one choice of settings, and holds the error of its images against those of the default settings.
"""

import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
import render
from bench import memory
from bench.measure import SAMPLES, Row, Unavailable, seconds, timing
from bench.workload import Workload, jitter_cameras
from render.common import devices
from render.maths.chunks import in_chunks

_WIDTH = 320
_HEIGHT = 200
_POSES = 64  # more worlds repeat these, each from a camera position of its own


def run(
    work: Workload,
    worlds: int = 256,
    chunk: int = 0,
    lod: bool = True,
    radius_clip: float = 0,
    sh_degree: int = 3,
    backend: str = "auto",
) -> Iterator[Row]:
    """Measure one choice of settings.

    Args:
        work: The scene.
        worlds: Images in a batch.
        chunk: Images drawn at a time, or 0 for all at once.
        lod: Whether to use levels of detail.
        radius_clip: The radius in pixels under which a splat is dropped.
        sh_degree: The highest degree of spherical harmonics that is kept.
        backend: The renderer's backend.
    """
    if not work.scene.splats:
        raise Unavailable("the scene has no splats")
    memory.require(worlds, _WIDTH, _HEIGHT)
    sim, (distinct,) = work.states(min(worlds, _POSES), 1)
    state = devices.place(_repeat_worlds(distinct, worlds), worlds)
    renderer = devices.place(_renderer(work, backend, lod, radius_clip, sh_degree), worlds, shared=True)
    rng = np.random.default_rng(0)

    def draw_on_one_device(state: mjxsim.State, renderer: render.Renderer) -> jax.Array:
        return in_chunks(lambda some: sim.render(renderer, some).rgb, chunk or worlds, state)

    @jax.jit
    def draw(renderer: render.Renderer, state: mjxsim.State) -> jax.Array:
        return devices.spread(draw_on_one_device, state, shared=(renderer,))

    samples = [seconds(draw, renderer, jitter_cameras(state, rng, every=True)) for _ in range(SAMPLES + 1)][1:]
    peak_memory = memory.peak()  # before the second renderer adds to it

    state = jitter_cameras(state, rng, every=True)
    images = np.asarray(draw(renderer, state))
    references = np.asarray(sim.render(_renderer(work, backend), state).rgb)
    errors = _errors(images, references)
    if errors["max_error_255"]:
        work.save(f"gaussians-lod-{lod}-clip-{radius_clip}-sh-{sh_degree}", references[:1], images[:1])
    config = dict(worlds=worlds, chunk=chunk, lod=lod, radius_clip=radius_clip, sh_degree=sh_degree)
    yield {
        "config": config | {"backend": renderer.backend},
        "render": timing(samples, worlds),
        "images_per_s": worlds / float(np.median(samples)),
        **peak_memory,
        **errors,
    }


def _renderer(
    work: Workload, backend: str, lod: bool = True, radius_clip: float = 0, sh_degree: int = 3
) -> render.Renderer:
    model, scans = work.drawn("splats")
    coefficients = (sh_degree + 1) ** 2
    scans = {site: dataclasses.replace(splats, sh=splats.sh[:, :coefficients]) for site, splats in scans.items()}
    camera = work.camera("wrist")
    renderer = render.Renderer(model, scans, camera, width=_WIDTH, height=_HEIGHT, lod=lod, backend=backend)
    # `radius_clip` is no public option of the renderer.
    quality = dataclasses.replace(renderer._plan.quality, radius_clip=radius_clip)
    renderer._plan = dataclasses.replace(renderer._plan, quality=quality)
    return renderer


def _repeat_worlds(state: mjxsim.State, worlds: int) -> mjxsim.State:
    return jax.tree.map(lambda x: jnp.asarray(np.asarray(x)[np.arange(worlds) % len(x)]), state)


def _errors(images: np.ndarray, references: np.ndarray) -> Row:
    """Measure the errors between two batches of uint8 images. A histogram spares a copy of them in floats."""
    levels = np.arange(256)
    counts = np.zeros(len(levels), np.int64)
    for image, reference in zip(images, references, strict=True):
        difference = np.maximum(image, reference) - np.minimum(image, reference)
        counts += np.bincount(difference.ravel(), minlength=len(levels))
    mean_square = float(np.average(levels**2, weights=counts))
    return {
        "psnr_db": 10 * np.log10(255**2 / mean_square) if mean_square else None,
        "mae_255": float(np.average(levels, weights=counts)),
        "max_error_255": int(levels[counts > 0].max()),
    }
