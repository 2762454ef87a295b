"""The Gaussian sweep: splats alone, and what each shortcut gains and costs against the default picture."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import render
from bench import memory
from bench.measure import SAMPLES, Row, Unavailable, seconds, timing
from bench.workload import Workload, shaken
from render.support import devices
from render.support.chunks import in_chunks

_WIDTH, _HEIGHT = 320, 200
_POSES = 64  # more worlds repeat these, each from a camera position of its own


def _renderer(
    work: Workload, backend: str, lod: bool = True, radius_clip: float = 0, sh_degree: int = 3
) -> render.Renderer:
    model, splats = work.drawn("splats")
    splats = {site: dataclasses.replace(own, sh=own.sh[:, : (sh_degree + 1) ** 2]) for site, own in splats.items()}
    renderer = render.Renderer(
        model, splats, work.camera("wrist"), width=_WIDTH, height=_HEIGHT, lod=lod, backend=backend
    )
    quality = dataclasses.replace(renderer._plan.quality, radius_clip=radius_clip)
    renderer._plan = dataclasses.replace(renderer._plan, quality=quality)
    return renderer


def run(
    work: Workload,
    worlds: int = 256,
    chunk: int = 0,
    lod: bool = True,
    radius_clip: float = 0,
    sh_degree: int = 3,
    backend: str = "auto",
) -> Iterator[Row]:
    if not work.scene.splats:
        raise Unavailable("the scene has no splats")
    memory.require(worlds, _WIDTH, _HEIGHT)
    (sim, (few,)), rng = work.states(min(worlds, _POSES), 1), np.random.default_rng(0)
    state = devices.place(jax.tree.map(lambda x: jnp.asarray(np.asarray(x)[np.arange(worlds) % len(x)]), few), worlds)
    renderer = devices.place(_renderer(work, backend, lod, radius_clip, sh_degree), worlds, shared=True)

    @jax.jit
    def draw(renderer: render.Renderer, state: Any) -> Any:
        def here(state: Any, renderer: render.Renderer) -> Any:
            return in_chunks(lambda some: sim.render(renderer, some).rgb, chunk or worlds, state)

        return devices.spread(here, state, shared=(renderer,))

    samples = [seconds(draw, renderer, shaken(state, rng, every=True)) for _ in range(SAMPLES + 1)][1:]
    row = {"render": timing(samples, worlds), "images_per_s": worlds / float(np.median(samples))} | memory.peak()
    state = shaken(state, rng, every=True)
    ours, plain = np.asarray(draw(renderer, state)), np.asarray(sim.render(_renderer(work, backend), state).rgb)
    errors = (np.maximum(a, b) - np.minimum(a, b) for a, b in zip(ours, plain, strict=True))
    counts, size = sum(np.bincount(error.ravel(), minlength=256) for error in errors), np.arange(256)
    square = float(np.average(size**2, weights=counts))
    row |= {"psnr_db": 10 * np.log10(255**2 / square) if square else None, "max_error_255": int(size[counts > 0].max())}
    if square:
        work.save(f"gaussians-lod-{lod}-clip-{radius_clip}-sh-{sh_degree}", plain[:1], ours[:1])
    config = dict(worlds=worlds, chunk=chunk, lod=lod, radius_clip=radius_clip, sh_degree=sh_degree)
    yield {"config": config | {"backend": renderer.backend}, "mae_255": float(np.average(size, weights=counts))} | row
