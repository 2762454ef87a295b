"""What XLA plans for a CUDA card: a step with its frame, and an iteration of training. It needs no card."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies

import mjxsim
from bench.measure import Row, Unavailable, status
from bench.suites.startup import ReachOnKernels
from bench.workload import Workload
from train.config import Config
from train.loops.on_policy import OnPolicy
from train.loops.rollout import Exploration

LIMIT_GIB = 6
_H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info { major: 9 minor: 8 }
gpu_device_info { cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048 shared_memory_per_block: 49152
shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472 registers_per_core_limit: 65536
registers_per_block_limit: 65536 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84929347584 }"""

Job = tuple[Callable[..., Any], tuple[Any, ...]]  # a function, and its arguments or their shapes


def step_and_frame(work: Workload, worlds: int) -> Job:
    sim = work.sim(worlds)[0]
    renderer = sim.camera(work.camera("wrist"), backend="gpu")

    def step(renderer: Any, state: mjxsim.State, ctrl: jax.Array) -> Any:
        state = sim.step(state, ctrl)
        return state, sim.render(renderer, state)

    with as_on_a_card():
        state = jax.eval_shape(sim.reset, jax.random.key(0))
    return step, (renderer, state, jax.ShapeDtypeStruct((worlds, work.model.nu), "f4"))


def training_iteration(work: Workload, worlds: int) -> Job:
    """The rollout and the update that `mjxsim train` compiles for `reach`."""
    env = mjxsim.make(ReachOnKernels(), worlds, work.scene)
    key = jax.random.key(0)
    with as_on_a_card():
        loop = OnPolicy(env, Config(worlds=worlds))
        start = loop.rollout.shapes_of_worlds()
        learner = jax.eval_shape(loop.init, key, start.obs)

    def iteration(env: mjxsim.Env, learner: Any, start: Any, keys: jax.Array) -> Any:
        end, steps = loop.rollout.rollout(env, learner.params, start, keys[1:], Exploration(enabled=True))
        return loop.update(learner, steps.experience, keys[0]), end, steps.episodes

    return iteration, (env, learner, start, jax.random.split(key, loop.config.rollout + 1))


@contextlib.contextmanager
def as_on_a_card() -> Iterator[None]:
    """What is traced here takes the shape that it has on one GPU."""
    one = jax.devices()[:1]
    with mock.patch("jax.default_backend", lambda: "gpu"), mock.patch("jax.devices", lambda: one):
        yield


def host_callbacks(program: str) -> int:
    """In the text of a lowered program."""
    return len(re.findall(r"custom_call @\w*callback|stablehlo\.(?:send|recv|infeed|outfeed)", program))


def _device() -> Any:
    if jax.default_backend() == "gpu":
        return jax.devices()[0]
    try:
        return topologies.get_topology_desc("card", "cuda", target_config=_H100, topology="1x1x1").devices[0]
    except (RuntimeError, NotImplementedError):
        raise Unavailable('XLA\'s CUDA compiler is absent; pip install "mjxsim[cuda]"') from None


def run(work: Workload, program: str = "step", worlds: int = 16_384) -> Iterator[Row]:
    device = _device()
    function, arguments = {"step": step_and_frame, "iteration": training_iteration}[program](work, worlds)
    there = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=there), arguments)
    with as_on_a_card():
        lowered = jax.jit(function).lower(*shapes)
    memory = lowered.compile().memory_analysis()
    row = {f"{part}_gib": getattr(memory, f"{part}_size_in_bytes") / 2**30 for part in ("argument", "output", "temp")}
    row |= {"total_gib": sum(row.values()), "host_callbacks": host_callbacks(lowered.as_text())}
    config = {"program": program, "worlds": worlds, "target": device.device_kind}
    yield {"config": config} | row | {"status": status(row["total_gib"] < LIMIT_GIB and not row["host_callbacks"])}
