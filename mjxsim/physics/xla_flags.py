"""Flags of XLA that our physics needs. They are read once, when JAX starts."""

import importlib.util
import os
import subprocess
import sys

import jax
from jax._src import xla_bridge

_FLAGS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": "1",
    # That pass makes a copy of each slice of a scan, at an offset that the host computes. No graph can hold those.
    "xla_disable_hlo_passes": "fusion-dynamic-memcpy-rewriter",
}
_PLUGINS = ("jax_cuda12_plugin", "jax_cuda13_plugin")
_PARSE_FLAGS = "from jaxlib import xla_client; xla_client.CompileOptions()"


def use_cuda_graphs() -> None:
    """Run loops as CUDA graphs, if JAX is installed for CUDA.

    A substep is hundreds of small kernels in nested loops, so on a GPU its time is that of launching them.
    """
    if any(importlib.util.find_spec(plugin) for plugin in _PLUGINS):
        _add(_FLAGS)


def allow_empty_arrays() -> None:
    """Avoid JAX 0.11's new shardings, which crash on a shard_map over an empty array. MJX's data has many."""
    if jax.__version_info__[:2] != (0, 11):
        return
    if not xla_bridge.backends_are_initialized():
        _add({"xla_enable_hlo_sharding_v3": "false"})
    elif jax.device_count() > 1 and "xla_enable_hlo_sharding_v3" not in os.environ.get("XLA_FLAGS", ""):
        jax.config.update("jax_use_shardy_partitioner", False)  # It is too late for a flag.


def _add(flags: dict[str, str]) -> None:
    """Add to XLA_FLAGS those that this XLA knows and the user has not set."""
    user_flags = os.environ.get("XLA_FLAGS", "").strip()
    if user_flags and not user_flags.startswith("--"):  # XLA takes that for the name of a file of flags
        return
    missing = [f"--{name}={value}" for name, value in flags.items() if f"--{name}" not in user_flags]
    if missing and not _xla_accepts(" ".join(missing)):
        missing = [flag for flag in missing if _xla_accepts(flag)]
    if missing:
        os.environ["XLA_FLAGS"] = " ".join([*missing, user_flags]).strip()


def _xla_accepts(flags: str) -> bool:
    """Try flags in another process, since XLA ends the process at a flag or a value that it does not know."""
    environment = os.environ | {"XLA_FLAGS": flags}
    trial = subprocess.run([sys.executable, "-Pc", _PARSE_FLAGS], env=environment, capture_output=True, check=False)
    return trial.returncode == 0
