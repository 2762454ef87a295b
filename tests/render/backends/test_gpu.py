"""What is particular to the CUDA kernels, and to xla on an accelerator. Tests that take `backend` have the rest."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from pictures import BODY, DOWN, EVERYTHING, FRONT, SUN, drawing, plain_splats, random_splats, world, worlds
from PIL import Image

import mjxsim
import render
from bench.enlarge import more_splats
from bench.measure import psnr
from bench.workload import Workload
from mjxsim.keyframes import posed
from render import backends
from render.backends import xla
from render.backends.gpu import self_check
from render.backends.xla.capacity import Capacities


def build(backend, splats, camera=FRONT, **options):
    model = world(camera + SUN + BODY)[0]
    return model, render.Renderer(model, {"world": splats}, outputs=EVERYTHING, backend=backend, **options)


def agree(a, b):
    assert psnr(a.color, b.color) > 55 and not a.overflow.any() and not b.overflow.any()
    assert np.mean(a.segmentation == b.segmentation) > 0.995 and np.mean(np.abs(a.depth - b.depth) < 1e-3) > 0.99


def same(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)


@pytest.fixture(params=["gpu", "gpu_backwards"])
def either_order(request):
    return request.getfixturevalue(request.param)


def test_the_emulator_says_that_it_is_one(gpu, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(backends, "_load_or_fall_back", functools.cache(backends._load_or_fall_back.__wrapped__))
    with pytest.warns(UserWarning, match="no GPU.*emulator") as said:
        assert [backends.choose("gpu") for _ in range(2)] == ["gpu", "gpu"]
    assert len(said) == 1


def test_the_stored_answer_is_what_every_backend_draws(backend):
    def draw(scene, view):
        return backends.BACKENDS[backend].draw(scene, view, None, self_check.SETTINGS).rgb

    picture = np.vstack(jax.jit(jax.vmap(draw, (None, 0)))(self_check.scene(), self_check.views()))
    assert np.abs(picture - np.asarray(Image.open(self_check.ANSWER), float)).mean() < 0.01


@pytest.mark.parametrize("lod", [True, False])
def test_the_kitchen_agrees_with_cpu_and_repeats_in_the_other_order(cpu, gpu, data_dir, request, lod):
    work = Workload(str(data_dir / "kitchen" / "scene.xml"))
    data = next(work.poses(1))
    options = dict(camera=work.camera("wrist"), width=64, height=64, outputs=EVERYTHING, lod=lod)
    ours, theirs = (render.Renderer(work.model, work.scene.splats, backend=name, **options) for name in (gpu, cpu))
    frame = jax.device_get(ours(work.model, data))
    agree(frame, theirs(work.model, data))
    request.getfixturevalue("gpu_backwards")
    same(frame, ours(work.model, data))


def test_more_splats_at_one_depth_than_a_tile_sorts_at_once(cpu, either_order):
    model, data = world(DOWN)
    rng = np.random.default_rng(0)
    splats = plain_splats(rng.uniform(-0.5, 0.5, (9000, 3)) * [1, 1, 0], 0.05, rng.random((9000, 3)), opacity=0.1)
    options = dict(width=20, height=16, outputs=EVERYTHING, lod=False)
    agree(*(render.Renderer(model, {"world": splats}, backend=b, **options)(model, data) for b in (either_order, cpu)))


@pytest.mark.parametrize(("size", "fovy"), [((8192, 4), 0.02), ((4, 4200), 50)])
def test_the_largest_sides(cpu, either_order, size, fovy):
    camera = FRONT.replace('fovy="50"', f'fovy="{fovy}"')
    splats = random_splats(2000, spread=0.8)
    options = dict(camera=camera, width=size[0], height=size[1], shadows=False)
    ours, theirs = (build(name, splats, **options)[1](*world(camera + SUN + BODY)) for name in (either_order, cpu))
    agree(ours, theirs)
    assert ours.rgb.reshape(-1, 3)[-4000:].any()


def test_chunks_of_worlds_draw_as_one_does(either_order, monkeypatch):
    views = jax.tree.map(lambda x: x[np.arange(7) % 2], self_check.views())
    views.camera.position[:, 1] = np.linspace(-0.3, 0.3, 7)

    def draw():
        many = jax.vmap(lambda view: render.backends.gpu.draw(self_check.scene(), view, None, self_check.SETTINGS))
        return jax.jit(many)(views)

    whole = draw()
    monkeypatch.setattr(render.backends.gpu.call, "_MOST_WORLDS", 3)
    same(whole, draw())
    assert len({picture.tobytes() for picture in np.asarray(whole.rgb)}) == 7


def test_capacity_counts_splats_in_view_and_flags_only_the_worlds_that_overflow(either_order):
    splats = random_splats(640, spread=0.1)
    model = world(FRONT + SUN + BODY)[0]
    batch = worlds(model, 2, True)
    batch["cam_xmat"][0] *= -1

    def overflows(capacity):
        renderer = build(either_order, splats, width=16, height=16, lod=False, shadows=False, capacity=capacity)[1]
        return jax.vmap(drawing(model), (None, 0))(renderer, batch).overflow.tolist()

    assert overflows(600) == [False, True] and overflows(1024) == [False, False]


@pytest.mark.long
@pytest.mark.parametrize("backend", ["gpu", "xla"], indirect=True)
def test_the_default_capacity_holds_a_dense_scan_in_a_small_picture(backend, monkeypatch):
    monkeypatch.setattr(render.backends.gpu.call, "_MOST_SCRATCH", 1 << 26)  # as if there were many worlds
    scene = more_splats(mjxsim.load_scene("tabletop"))
    renderer = render.Renderer(scene.model, scene.splats, "front", width=64, height=64, backend=backend)
    assert not renderer(scene.model, posed(scene.model, "home")).overflow


@pytest.mark.parametrize("scenes_outermost", [True, False])
def test_a_batch_of_scenes_in_a_batch_of_worlds(cpu, either_order, scenes_outermost):
    model = world(FRONT + SUN + BODY)[0]
    scans = jax.tree.map(lambda *x: np.stack(x), *(random_splats(60, seed, size=0.1) for seed in range(2)))

    def frames(backend):
        def draw(splats, poses):
            return drawing(model)(build(backend, splats, width=20, height=12, shadows=False)[1], poses)

        inner, outer = ((None, 0), (0, None)) if scenes_outermost else ((0, None), (None, 0))
        return jax.jit(jax.vmap(jax.vmap(draw, inner), outer))(scans, worlds(model, 3, True))

    ours = frames(either_order)
    agree(ours, frames(cpu))
    assert len({picture.tobytes() for picture in np.reshape(ours.rgb, (6, -1))}) == 6


def test_under_shard_map_each_device_draws_its_own_worlds(gpu):
    model, renderer = build(gpu, random_splats(500), width=27, height=20)
    batch = worlds(model, 2 * jax.device_count(), True)
    many = jax.vmap(drawing(model), (None, 0))
    split = PartitionSpec("worlds")
    mesh = jax.sharding.Mesh(jax.devices(), ("worlds",))
    sharded = jax.shard_map(many, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False)
    same(jax.jit(sharded)(renderer, batch), many(renderer, batch))


@pytest.mark.slow
def test_gradients_come_from_xla(gpu):
    model = world(FRONT + SUN + BODY)[0]
    poses = jax.tree.map(lambda x: x[0], worlds(model, 1, True))

    def gradient(backend):
        renderer = build(backend, random_splats(5), width=8, height=8, shadows=False)[1]
        return jax.jit(jax.grad(lambda poses: drawing(model)(renderer, poses).color.sum())).lower(poses).as_text()

    assert gradient(gpu) == gradient("xla")


@pytest.mark.long
def test_xla_on_an_accelerator_draws_again_the_chunks_that_overflow(cpu, monkeypatch):
    """Six worlds in two nested vmaps and two chunks. The first chunk looks away, and the second overflows."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(xla, "usual_capacities", lambda *_: Capacities(2000, 4000, 64))
    monkeypatch.setattr(xla, "scratch_bytes", lambda _, __, room: xla._MOST_SCRATCH // (3 if room.splats == 64 else 2))
    (model, ours), (_, theirs) = (
        build(name, random_splats(500), width=27, height=20, shadows=False) for name in ("xla", cpu)
    )
    batch = worlds(model, 6, True)
    batch["cam_xmat"][:3] *= -1
    batch = {name: x.reshape(2, 3, *x.shape[1:]) for name, x in batch.items()}
    draw = jax.jit(jax.vmap(jax.vmap(drawing(model), (None, 0)), (None, 0)))
    frames = draw(ours, batch)
    agree(frames, draw(theirs, batch))
    assert frames.rgb[1].any() and not frames.rgb[0].any()
