"""The flags that make XLA run our physics as CUDA graphs, against the installed XLA's own parser."""

import os
import subprocess
import sys

import pytest

from mjxsim.physics import xla_flags

GRAPHS = "--xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE"
OTHERS = "--xla_gpu_graph_min_graph_size=1 --xla_disable_hlo_passes=fusion-dynamic-memcpy-rewriter"


@pytest.fixture
def flags_after(monkeypatch):
    monkeypatch.setattr(xla_flags, "_PLUGINS", ("absent", "jax"))

    def run(own):
        monkeypatch.setenv("XLA_FLAGS", own)
        xla_flags.use_cuda_graphs()
        return os.environ["XLA_FLAGS"]

    return run


@pytest.mark.parametrize(
    ("own", "after"),
    [
        ("", f"{GRAPHS} {OTHERS}"),
        ("--xla_gpu_enable_command_buffer=", f"{OTHERS} --xla_gpu_enable_command_buffer="),
        (f"{GRAPHS} {OTHERS}", f"{GRAPHS} {OTHERS}"),
        ("flags.txt", "flags.txt"),
    ],
)
def test_a_users_own_flags_win(flags_after, own, after):
    assert flags_after(own) == after


@pytest.mark.parametrize("unknown", [{"xla_gpu_withdrawn": "1"}, {"xla_gpu_enable_command_buffer": "WITHDRAWN"}])
def test_what_xla_does_not_know_is_left_out(flags_after, monkeypatch, unknown):
    monkeypatch.setattr(xla_flags, "_FLAGS", {"xla_gpu_graph_min_graph_size": "1"} | unknown)
    assert flags_after("") == OTHERS.split()[0]


def test_without_cuda_nothing_is_set(flags_after, monkeypatch):
    monkeypatch.setattr(xla_flags, "_PLUGINS", ("absent",))
    assert flags_after("") == ""


def test_importing_mjxsim_sets_them_before_xla_reads_them(tmp_path):
    (tmp_path / "jax_cuda12_plugin.py").touch()
    show = "from jaxlib.xla_client import CompileOptions; print(CompileOptions().SerializeAsString().hex())"

    def options(script, flags):
        environment = os.environ | {"XLA_FLAGS": flags, "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment).split()[-1]

    assert options(f"import mjxsim; {show}", "") == options(show, f"{GRAPHS} {OTHERS}") != options(show, "")
