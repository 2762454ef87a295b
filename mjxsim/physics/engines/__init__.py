"""The physics engines, by the name that `physics=` takes. Nothing outside this folder asks which is in use.

    protocol.py    `Engine`: the three functions that each engine's module defines
    in_jax.py      "mjx": our own stages in `physics/batched`, or MJX's in `stock.py`
    mjx_step.py    "mjx-stock": MJX's step, unchanged
    native/        "mujoco": C MuJoCo on the host
    warp.py        "warp": MuJoCo Warp, which `warp_call.py` launches
    containers.py  an mjx.Model and mjx.Data for the engines that do not run in JAX

To add an engine, write a module that follows `Engine` and name it in `ENGINES`. Then add that name to the `sim` fixture
of tests/mjxsim/physics/test_sim.py, which holds an engine to what `Sim` promises. `choice.py` says when "auto" takes
it.
"""

from mjxsim.physics.engines import in_jax, mjx_step, native, warp
from mjxsim.physics.engines.protocol import Engine

ENGINES: dict[str, Engine] = {"mjx": in_jax, "mujoco": native, "warp": warp, "mjx-stock": mjx_step}
