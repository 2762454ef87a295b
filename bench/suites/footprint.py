"""What XLA plans for a CUDA card: memory, and bytes and operations a frame. Nothing runs, so no card is needed."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
from jax._src.lib import _jax
from jax.experimental import topologies

from bench.measure import Row, Unavailable, status
from bench.workload import Workload
from render import gpu, xla
from render.settings import Settings
from render.view import build_view
from render.view.inputs import Look, gather, in_float32
from render.xla.capacity import usual_capacities
from render.xla.folds import Loops
from render.xla.tiles import TILE, Bins, Grid

LIMIT_GIB = 8
_CHUNK = 64
_H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info { major: 9 minor: 8 }
gpu_device_info { cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048 shared_memory_per_block: 49152
shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472 registers_per_core_limit: 65536
registers_per_block_limit: 65536 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84929347584 }"""


def _device() -> Any:
    if jax.default_backend() == "gpu":
        return jax.devices()[0]
    try:
        return topologies.get_topology_desc("card", "cuda", target_config=_H100, topology="1x1x1").devices[0]
    except (RuntimeError, NotImplementedError):
        raise Unavailable('XLA\'s CUDA compiler is absent; pip install "mjxsim[cuda]"') from None


def _compiled(device: Any, function: Any, *arguments: Any) -> Any:
    there = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=there), arguments)
    with mock.patch("jax.default_backend", lambda: "gpu"), mock.patch("jax.devices", lambda: [device]):
        return jax.jit(function).lower(*shapes).compile()


def _work(device: Any, sim: Any, renderer: Any, state: Any) -> Row:
    """Upper bounds for the usual pass. XLA counts its own stages; the kernels' are for full lists and no early exit."""
    plan, kernels = renderer._plan, {"operations": 0, "bytes": 0}
    settings = Settings(plan.width, plan.height, plan.quality, plan.outputs, None)

    def counted(grid: Grid, bins: Bins, rows: Any, step: Any, start: Any, busy: Any) -> Any:
        pixel, pairs = jax.tree.map(lambda image: image[0, 0], start), len(bins.items)
        program: Any = jax.jit(step).lower(pixel, list(rows[0]), 0, 0.0, 0.0)
        kernels["operations"] += pairs * grid.tile_width * TILE * program.cost_analysis()["flops"]
        kernels["bytes"] += 4 * (pairs * (rows.shape[1] + 1) + 2 * sum(x.size for x in jax.tree.leaves(start)))
        return gpu.fold(grid, bins, rows, step, start, busy)

    def draw(renderer: Any, data: Any) -> Any:
        inputs = in_float32(gather(sim.model, data, dict(renderer._counts)))
        view, loops = build_view(renderer._layout, renderer._tables, inputs, Look()), gpu.LOOPS
        room = usual_capacities(renderer._scene, settings)
        return xla.draw_one(renderer._scene, view, None, settings, Loops(counted, counted, loops.tile_width), room)

    chunk = jax.tree.map(lambda x: jax.ShapeDtypeStruct((_CHUNK, *x.shape[1:]), x.dtype), state.data)
    module = _compiled(device, jax.vmap(draw, (None, 0)), renderer, chunk).runtime_executable().hlo_modules()[0]
    cost = _jax.hlo_module_cost_analysis(jax.devices("cpu")[0].client, module)
    return {
        "stage_operations_per_frame": cost["flops"] / _CHUNK,
        "stage_bytes_per_frame": cost["bytes accessed"] / _CHUNK,
        "kernel_operations_per_frame": kernels["operations"],
        "kernel_bytes_per_frame": kernels["bytes"],
    }


def run(work: Workload, worlds: int = 16_384, backend: str = "gpu") -> Iterator[Row]:
    device, sim = _device(), work.sim(worlds)[0]
    state, ctrl = jax.eval_shape(sim.reset, jax.random.key(0)), jax.ShapeDtypeStruct((worlds, work.model.nu), "f4")
    renderer = sim.camera(work.camera("wrist"), backend=backend)

    def step(renderer: Any, state: Any, ctrl: Any) -> Any:
        state = sim.step(state, ctrl)
        return state, sim.render(renderer, state)

    memory = _compiled(device, step, renderer, state, ctrl).memory_analysis()
    row = {f"{part}_gib": getattr(memory, f"{part}_size_in_bytes") / 2**30 for part in ("argument", "output", "temp")}
    total, config = sum(row.values()), dict(worlds=worlds, backend=backend, target=device.device_kind)
    row |= _work(device, sim, renderer, state) if backend == "gpu" else {}
    yield {"config": config} | row | {"total_gib": total, "status": status(total < LIMIT_GIB)}
