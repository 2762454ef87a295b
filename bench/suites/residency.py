"""Residency: after warm-up, a step and a render move nothing to or from the host and compile nothing."""

from collections.abc import Callable, Iterator
from typing import Any

import jax

from bench.measure import Row, status
from bench.workload import Workload

_STEPS = 4


def check(step: Callable[[Any], Any], state: Any) -> Row:
    """Watch state = step(state). The guard stops a step at its first transfer, so that count is a lower bound."""
    events: list[str] = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        events.append(event)

    state, refused = jax.block_until_ready(step(step(state))), 0
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for _ in range(_STEPS):
            try:
                with jax.transfer_guard("disallow"):
                    state = jax.block_until_ready(step(state))
            except jax.errors.JaxRuntimeError as error:
                if "transfer" not in str(error):
                    raise
                refused += 1
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    compiles = sum(event.endswith("backend_compile_duration") for event in events)
    return {
        "host_transfers_per_step": refused / _STEPS,
        "compiles_after_warmup": compiles,
        "status": status(not refused and not compiles),
    }


def run(work: Workload, worlds: int = 64, backend: str = "auto") -> Iterator[Row]:
    sim, wander = work.sim(worlds)
    renderer, state = sim.camera(work.camera("wrist"), backend=backend), sim.reset(jax.random.key(0))
    ctrl = jax.device_put(wander(0.7), state.data.ctrl.sharding)

    def step(carry: Any) -> Any:
        state = sim.step(carry[0], ctrl)
        return state, sim.render(renderer, state)

    yield {"config": {"worlds": worlds}} | check(step, (state, None))
