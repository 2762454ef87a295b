"""Residency gate: after warm-up, a step and a render move nothing to or from the host, and compile nothing.

JAX's transfer guard catches transfers, and its monitoring events count compilations.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import jax

import mjxsim
import render
from bench.measure import Row, status
from bench.workload import MID_MOTION, Workload

_STEPS = 4
Carry = TypeVar("Carry")
_StateAndFrame = tuple[mjxsim.State, render.Frame | None]


def run(work: Workload, worlds: int = 64, backend: str = "auto") -> Iterator[Row]:
    sim, wander = work.sim(worlds)
    renderer = sim.camera(work.camera("wrist"), backend=backend)
    start = sim.reset(jax.random.key(0))
    ctrl = jax.device_put(wander(MID_MOTION), start.data.ctrl.sharding)

    def step(carry: _StateAndFrame) -> _StateAndFrame:
        state, _ = carry
        state = sim.step(state, ctrl)
        return state, sim.render(renderer, state)

    carry: _StateAndFrame = (start, None)
    yield {"config": {"worlds": worlds}} | check(step, carry)


def check(step: Callable[[Carry], Carry], state: Carry) -> Row:
    """Watch a few turns of `state = step(state)`, after two that warm it up.

    The guard stops a step at its first transfer, so the count of transfers is a lower bound.
    """
    state = jax.block_until_ready(step(step(state)))
    transfers = 0
    compiles = 0

    def count_compiles(event: str, duration_secs: float, **_: object) -> None:
        nonlocal compiles
        if event.endswith("backend_compile_duration"):
            compiles += 1

    jax.monitoring.register_event_duration_secs_listener(count_compiles)
    try:
        for _ in range(_STEPS):
            try:
                with jax.transfer_guard("disallow"):
                    state = jax.block_until_ready(step(state))
            except jax.errors.JaxRuntimeError as error:
                if "transfer" not in str(error):
                    raise
                transfers += 1
    finally:
        jax.monitoring.unregister_event_duration_listener(count_compiles)
    return {
        "host_transfers_per_step": transfers / _STEPS,
        "compiles_after_warmup": compiles,
        "status": status(transfers == 0 and compiles == 0),
    }
