"""Functions that are compiled once, ahead of their first call, while other work goes on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from render.support import devices

# How an array lies on the devices that hold the worlds.
WHOLE = PartitionSpec()
BY_WORLD = PartitionSpec("worlds")
BY_STEP_AND_WORLD = PartitionSpec(None, "worlds")

_COMPILERS = ThreadPoolExecutor(thread_name_prefix="compile")


class Program:
    """A function of arguments whose shapes never change.

    Args:
        function: What is compiled.
        worlds: How many there are, which decides the devices.
        takes: For each argument, a PartitionSpec or a pytree of them.
        gives: Likewise for the result.
        seldom: It runs so seldom that on a CPU optimising it would cost more than it saves.
    """

    def __init__(
        self, function: Callable[..., Any], worlds: int, takes: tuple[object, ...], gives: object, seldom: bool = False
    ) -> None:
        placement = {}
        if (mesh := devices.mesh_for(worlds)) is not None:
            inputs, outputs = jax.tree.map(lambda spec: NamedSharding(mesh, spec), (takes, gives))
            placement = {"in_shardings": inputs, "out_shardings": outputs}
        self._jitted = jax.jit(function, **placement)
        self._seldom = seldom
        self._compiled: Future[jax.stages.Compiled] | None = None

    def result_shapes(self, *arguments: object) -> Any:
        """The arguments may be shapes, here and below."""
        return self._jitted.eval_shape(*arguments)

    def compile_soon(self, *arguments: object) -> Future[jax.stages.Compiled]:
        """Trace now, so that a task's mistakes show here, and compile in the background."""
        if self._compiled is None:
            options = _unoptimised() if self._seldom and jax.default_backend() == "cpu" else {}
            self._compiled = _COMPILERS.submit(self._jitted.lower(*arguments).compile, options)
        return self._compiled

    def __call__(self, *arguments: object) -> Any:
        return self.compile_soon(*arguments).result()(*arguments)


def _unoptimised() -> dict[str, Any]:
    """XLA's options that cut compiling for a CPU to a third."""
    options: dict[str, Any] = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):  # later versions have only the slow emitters
        options["xla_cpu_use_fusion_emitters"] = False
    return options
