"""Ahead-of-time compilation: functions that are compiled once, in the background, while other work goes on."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

import jax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import PyTree

from render.common import devices
from render.common.progress import waiting
from train.networks.convolutions import with_fast_convolutions

Result = TypeVar("Result")

# How an array is sharded over the devices that hold the worlds.
REPLICATED = PartitionSpec()
BY_WORLD = PartitionSpec("worlds")
BY_STEP_AND_WORLD = PartitionSpec(None, "worlds")

_COMPILERS = ThreadPoolExecutor(thread_name_prefix="compile")


class Program(Generic[Result]):
    """Compiled function of arguments whose shapes never change.

    Args:
        function: What is compiled.
        what: Its name for the user, who may have to wait for it: "the rollout".
        worlds: The number of worlds, which decides the devices.
        in_specs: For each argument, a PartitionSpec or a pytree of them.
        out_specs: Likewise for the result.
        optimisation: How hard a CPU's compiler tries. With 0 it takes a third of the time, for a program that is rarely
            run. With 1 it takes two thirds, and physics is no slower than with the default.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        what: str,
        worlds: int,
        in_specs: tuple[PyTree, ...],
        out_specs: PyTree,
        optimisation: int | None = None,
    ) -> None:
        if optimisation != 0:
            function = with_fast_convolutions(function)
        mesh = devices.mesh_for(worlds)
        if mesh is None:
            self._jitted = jax.jit(function)
        else:
            inputs, outputs = jax.tree.map(lambda spec: NamedSharding(mesh, spec), (in_specs, out_specs))
            self._jitted = jax.jit(function, in_shardings=inputs, out_shardings=outputs)
        self._what = what
        self._optimisation = optimisation
        self._compiled: Future[jax.stages.Compiled] | None = None

    def result_shapes(self, *arguments: object) -> Result:
        """Return the result, with a shape and dtype in place of each array. The arguments may be such shapes too."""
        with waiting(f"tracing {self._what}"):
            return self._jitted.eval_shape(*arguments)

    def compile_soon(self, *arguments: object) -> Future[jax.stages.Compiled]:
        """Trace at once, so that a task's mistakes show here, and compile in the background. Shapes will do."""
        if self._compiled is None:
            options = _compiler_options(self._optimisation)
            with waiting(f"tracing {self._what}"):
                lowered = self._jitted.lower(*arguments)
            self._compiled = _COMPILERS.submit(lowered.compile, options)  # type: ignore[arg-type]
        return self._compiled

    def __call__(self, *arguments: object) -> Result:
        compiling = self.compile_soon(*arguments)
        if not compiling.done():
            with waiting(f"compiling {self._what}"):
                compiling.result()
        return compiling.result()(*arguments)


def _compiler_options(optimisation: int | None) -> dict[str, str | bool | int]:
    user_chose = "xla_backend_optimization_level" in os.environ.get("XLA_FLAGS", "")
    if optimisation is None or user_chose or jax.default_backend() != "cpu":
        return {}
    options: dict[str, str | bool | int] = {"xla_backend_optimization_level": optimisation}
    if optimisation == 0 and jax.__version_info__ < (0, 11):  # later versions have only the slow emitters
        options["xla_cpu_use_fusion_emitters"] = False
    return options
