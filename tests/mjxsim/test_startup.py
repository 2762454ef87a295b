"""What importing the packages does to the process. Each test needs an interpreter of its own."""

import os
import subprocess
import sys
from pathlib import Path

import mjxsim

ROOT = Path(mjxsim.__file__).parents[1]
SETTINGS_SURVIVE = """
import logging, os, sys, warnings
import jax

logging.basicConfig(level=logging.INFO)
for name in ("absl", "jax", "mujoco", "warp"):
    logging.getLogger(name).setLevel(logging.INFO)
warnings.simplefilter("always")
jax.config.update("jax_num_cpu_devices", 37)


def settings():
    loggers = [logging.getLogger(name) for name in ("", "absl", "jax", "mujoco", "warp")]
    return {
        "loggers": [(logger.level, logger.disabled, logger.propagate) for logger in loggers],
        "handlers": list(logging.root.handlers),
        "logging.disable": logging.root.manager.disable,
        "streams": (sys.stdout, sys.stderr),
        "XLA_FLAGS": os.environ["XLA_FLAGS"],
        **jax.config.values,
    }


before = settings()
for package in ("render", "mjxsim"):
    __import__(package)
    after = settings()
    changed = [name for name in before if after[name] != before[name]]
    assert not changed, f"import {package} changed {changed}"
warnings.warn("a warning is still shown")
"""
USER_FLAGS = "--xla_gpu_enable_command_buffer= --xla_gpu_graph_min_graph_size=9 --xla_disable_hlo_passes=algsimp"


def run_python(script, folder, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


def test_importing_prints_nothing_and_keeps_the_users_logging_and_flags(tmp_path):
    (tmp_path / "jax_cuda12_plugin.py").touch()  # so that mjxsim looks at XLA_FLAGS
    done = run_python(SETTINGS_SURVIVE, tmp_path, XLA_FLAGS=USER_FLAGS)
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""
    assert "a warning is still shown" in done.stderr


def test_a_users_own_render_module_is_named(tmp_path):
    (tmp_path / "render.py").touch()
    # An editable install puts a finder before the working folder. An install from a wheel has none.
    as_from_a_wheel = "import sys; sys.meta_path = [f for f in sys.meta_path if 'ScikitBuild' not in type(f).__name__]"
    done = run_python(f"{as_from_a_wheel}; import mjxsim", tmp_path)
    assert "render.py hides mjxsim's own `render` package" in done.stderr
