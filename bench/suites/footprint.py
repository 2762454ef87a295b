"""GPU memory gate: what XLA plans to allocate for a step with its frame, or for an iteration of training.

The program is compiled for CUDA and never run, so no GPU is needed: without one, XLA is given a description of an H100.
It passes if it fits in `LIMIT_GIB` and never calls back to the host, and if it is one CUDA graph.
"""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies
from jaxtyping import PyTree

import mjxsim
import render
from bench.measure import Row, Unavailable, status
from bench.suites.startup import ReachOnKernels
from bench.workload import Workload
from train.config import Config
from train.loop.on_policy import OnPolicy
from train.loop.rollout import Exploration

LIMIT_GIB = 6
# Without the versions, XLA would leave loops out of its graphs.
_H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info { major: 9 minor: 8 }
gpu_device_info { cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048 shared_memory_per_block: 49152
shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472 registers_per_core_limit: 65536
registers_per_block_limit: 65536 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84929347584
driver_version: "13.0.0" runtime_version: "12.9.0" }"""


class Program(NamedTuple):
    """Function to compile, and its arguments or their shapes."""

    function: Callable[..., PyTree]
    arguments: tuple[PyTree, ...]


def run(work: Workload, program: str = "step", worlds: int = 16_384) -> Iterator[Row]:
    """Compile `program`, which is "step" or "iteration"."""
    jax.config.update("jax_enable_compilation_cache", False)  # A program from the cache leaves no dump.
    device = _cuda_device()
    build = {"step": step_and_frame, "iteration": training_iteration}[program]
    function, arguments = build(work, worlds)
    on_device = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_device), arguments)
    with as_on_gpu():
        lowered = jax.jit(function).lower(*shapes)
    with tempfile.TemporaryDirectory() as dump:
        plan = lowered.compile({"xla_dump_to": dump}).memory_analysis()
        (schedule,) = Path(dump).glob("*thunk_sequence_after_thunk_passes.txt")
        thunks = schedule.read_text()
    launches = len(re.findall(r"^\d+: k", thunks, re.MULTILINE))  # that the host starts in turn; a graph is one
    sizes = {f"{part}_gib": getattr(plan, f"{part}_size_in_bytes") / 2**30 for part in ("argument", "output", "temp")}
    total = sum(sizes.values())
    callbacks = host_callbacks(lowered.as_text())
    yield {
        "config": {"program": program, "worlds": worlds, "target": device.device_kind},
        **sizes,
        "total_gib": total,
        "host_callbacks": callbacks,
        "launches": launches,
        "kernels": len(re.findall(r"\d+: k(?:Custom)?Kernel", thunks)),
        "status": status(total < LIMIT_GIB and callbacks == 0 and launches == 1),
    }


def step_and_frame(work: Workload, worlds: int) -> Program:
    """Return one step of physics, and the wrist camera's frame."""
    sim, _ = work.sim(worlds)
    renderer = sim.camera(work.camera("wrist"), backend="gpu")

    def step(renderer: render.Renderer, state: mjxsim.State, ctrl: jax.Array) -> tuple[mjxsim.State, render.Frame]:
        state = sim.step(state, ctrl)
        return state, sim.render(renderer, state)

    with as_on_gpu():
        state = jax.eval_shape(sim.reset, jax.random.key(0))
    ctrl = jax.ShapeDtypeStruct((worlds, work.model.nu), "float32")
    return Program(step, (renderer, state, ctrl))


def training_iteration(work: Workload, worlds: int) -> Program:
    """Return the rollout and the update that `mjxsim train` compiles for `reach`."""
    env = mjxsim.make(ReachOnKernels(), worlds, work.scene)
    key = jax.random.key(0)
    with as_on_gpu():
        loop = OnPolicy([env], Config.of(worlds=worlds))
        start = loop.rollout.shapes_of_worlds()
        learner = jax.eval_shape(loop.init, key, start.obs)

    def iteration(env: mjxsim.Env, learner: PyTree, start: PyTree, keys: jax.Array) -> PyTree:
        end, steps = loop.rollout.rollout(env, learner.params, start, keys[1:], Exploration(enabled=True))
        return loop.update(learner, steps.experience, keys[0]), end, steps.episodes

    keys = jax.random.split(key, loop.config.learner.rollout + 1)
    return Program(iteration, (env, learner, start, keys))


@contextlib.contextmanager
def as_on_gpu() -> Iterator[None]:
    """Yield a context in which code is traced as it would be on one GPU."""
    one_device = jax.devices()[:1]
    with mock.patch("jax.default_backend", lambda: "gpu"), mock.patch("jax.devices", lambda: one_device):
        yield


def host_callbacks(program: str) -> int:
    """Count the number of calls to the host in the text of a lowered program."""
    return len(re.findall(r"custom_call @\w*callback|stablehlo\.(?:send|recv|infeed|outfeed)", program))


def _cuda_device() -> jax.Device:
    if jax.default_backend() == "gpu":
        return jax.devices()[0]
    try:
        return topologies.get_topology_desc("card", "cuda", target_config=_H100, topology="1x1x1").devices[0]
    except (RuntimeError, NotImplementedError):
        raise Unavailable(
            'XLA\'s CUDA compiler did not load; pip install "mjxsim[cuda]", and if there is no GPU set '
            "JAX_PLATFORMS=cpu and JAX_SKIP_CUDA_CONSTRAINTS_CHECK=1"
        ) from None
