"""Physics engines, by the name that `physics=` takes.

    protocol.py    `Engine`: what each engine's module defines
    in_jax.py      "mjx": our own stages in `physics/batched`, or MJX's in `mjx_stages.py`
    mjx_stock.py   "mjx-stock": MJX's step, unchanged
    native/        "mujoco": C MuJoCo on the host
    warp.py        "warp": MuJoCo Warp, which `warp_call.py` launches
    containers.py  an mjx.Model and mjx.Data for the engines that do not run in JAX
    tangents.py    derivatives for those engines

To add an engine:

1. Write a module that follows `Engine`. One in JAX can start from `mjx_stock.py`, whose loop is `substeps.run`; any
   other from `native/`, whose model and data are from `containers.load`.
2. Name it in `ENGINES`, and in `model/engine_choice.py` if "auto" may take it.
3. Add it to the `sim` fixture of tests/mjxsim/physics/test_sim.py, which holds an engine to what `Sim` promises.
4. Describe it in docs/physics.md, and wherever a docstring or a flag's help lists "mjx-stock".
"""

from mjxsim.physics.engines import in_jax, mjx_stock, native, warp
from mjxsim.physics.engines.protocol import Engine

ENGINES: dict[str, Engine] = {"mjx": in_jax, "mujoco": native, "warp": warp, "mjx-stock": mjx_stock}
