"""The XLA flags that run our physics as CUDA graphs.

A substep is hundreds of small kernels in nested loops, so on a GPU its time is that of launching them. By default XLA
leaves loops out of its graphs. The flags that change this are read once, when JAX starts.
"""

import importlib.util
import os
import subprocess
import sys

_FLAGS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": "1",
}
_PLUGINS = ("jax_cuda12_plugin", "jax_cuda13_plugin")
_PARSE_FLAGS = "from jaxlib import xla_client; xla_client.CompileOptions()"


def use_cuda_graphs() -> None:
    """If JAX is installed for CUDA, add to XLA_FLAGS those flags that this XLA knows and the user has not set."""
    if not any(importlib.util.find_spec(plugin) for plugin in _PLUGINS):
        return
    user_flags = os.environ.get("XLA_FLAGS", "").strip()
    if user_flags and not user_flags.startswith("--"):  # XLA takes that for the name of a file of flags
        return
    missing = [f"--{name}={value}" for name, value in _FLAGS.items() if f"--{name}" not in user_flags]
    if missing and not _xla_accepts(" ".join(missing)):
        missing = [flag for flag in missing if _xla_accepts(flag)]
    if missing:
        os.environ["XLA_FLAGS"] = " ".join([*missing, user_flags]).strip()


def _xla_accepts(flags: str) -> bool:
    """XLA ends the process at a flag or a value that it does not know, so another process tries them."""
    environment = os.environ | {"XLA_FLAGS": flags}
    trial = subprocess.run([sys.executable, "-Pc", _PARSE_FLAGS], env=environment, capture_output=True, check=False)
    return trial.returncode == 0
