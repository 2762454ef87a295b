"""One program on a GPU, on many devices and in many processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from commands import stop, untimed

import mjxsim
from bench.suites import footprint
from bench.workload import Workload
from train.defaults import configure
from train.runs.logs import read_rows


@pytest.mark.slow
def test_on_four_devices(train, cpu):
    environment = train.environment | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, Path(__file__).with_name("four_devices.py")], env=environment, check=True)


@pytest.mark.slow
def test_the_kitchens_whole_iteration_lowers_for_cuda_with_no_host_callback(gpu, data_dir):
    def for_cuda(function, arguments):
        with footprint.as_on_gpu():
            return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()

    iteration, arguments = footprint.training_iteration(Workload(str(data_dir / "kitchen" / "scene.xml")), 4096)
    program = for_cuda(iteration, arguments)
    calls = re.findall(r"custom_call @(\w+)", program)
    assert calls.count("mjxsim_launch") == 1 and not footprint.host_callbacks(program)
    assert all(re.match("mjxsim_launch|LayoutConstraint|cu_|cusolver|cublas", call) for call in calls), set(calls)
    calling_back = jax.jit(lambda x: jax.pure_callback(abs, jax.ShapeDtypeStruct((), "f4"), x))
    assert footprint.host_callbacks(calling_back.lower(1.0).as_text()) == 1

    env, _, worlds, _ = arguments
    program = for_cuda(mjxsim.Env.step, (env, worlds.state, jax.ShapeDtypeStruct((4096, env.action_size), "f4")))
    products = [line for line in program.splitlines() if "dot_general" in line and "f32" in line]
    assert products and all("HIGHEST" in line for line in products), "TF32 would move a joint or a pixel"
    scan = "x".join(map(str, next(iter(env.cameras.values()))._scene.cloud.geometry.shape))
    assert f"tensor<{scan}xf32>" in program and not re.search(rf"tensor<(\d\d+|[2-9])x{scan}xf32>", program), "a copy"


@pytest.mark.long
def test_two_processes_train_one_policy_and_survive_kills_and_a_change_of_their_number(train, run, tmp_path):
    folder = tmp_path / "run"
    one_each = {"JAX_NUM_CPU_DEVICES": "1"}
    flags = [*train.flags, "--out", folder, "--resume", "--save-every", 1]

    def port():
        with socket.create_server(("127.0.0.1", 0)) as free:
            return free.getsockname()[1]

    def from_flags():
        job = ["--coordinator", f"127.0.0.1:{port()}", "--num-processes", 2]
        return [train.start(*flags, *job, "--process-id", i, **one_each) for i in range(2)]

    for victim, rows in ((1, 3), (0, 8)):
        processes = from_flags()
        stop(processes[victim], signal.SIGKILL, lambda rows=rows: len(read_rows(folder)) > rows)
        said = processes[1 - victim].communicate(timeout=120)[0]
        assert processes[1 - victim].returncode and "Traceback" not in said
        assert said.splitlines()[-1].startswith("error: a process of this job stopped") and "--resume" in said

    processes = from_flags()
    logged = len(read_rows(folder))
    stop(processes[1], signal.SIGTERM, lambda: len(read_rows(folder)) > logged + 1)
    assert f"saved step {read_rows(folder)[-1]['step']};" in processes[0].communicate(timeout=120)[0]
    assert [process.returncode for process in processes] == [128 + signal.SIGTERM] * 2
    logged = len(read_rows(folder))
    assert "resuming from" in stop(train.start(*flags), signal.SIGTERM, lambda: len(read_rows(folder)) > logged)

    job = dict(SLURM_JOB_ID="1", SLURM_STEP_NODELIST="localhost", SLURM_NTASKS="2", SLURM_STEP_NUM_TASKS="2")
    number = str(port())
    job |= dict(JAX_COORDINATOR_PORT=number, JAX_COORDINATOR_BIND_ADDRESS=f"127.0.0.1:{number}")
    processes = [train.start(*flags, SLURM_PROCID=str(i), SLURM_LOCALID=str(i), **job, **one_each) for i in range(2)]
    first, second = (process.communicate(timeout=300)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], first + second
    assert "resuming from" in first and "finished" in first and "finished" not in second
    assert len(list(folder.glob("events.*"))) == 1 and (folder / "videos" / "final.mp4").exists()
    ours = untimed(folder)
    alone = untimed(run)
    assert [row["step"] for row in ours] == [row["step"] for row in alone]
    assert ours[0] == pytest.approx(alone[0], rel=1e-3, abs=1e-5)
    assert json.loads((folder / "eval.json").read_text())["success_rate"] > 0.8


def test_default_batches_suit_the_devices(monkeypatch):
    on_cpu = configure({})
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "device_count", lambda: 3)
    assert configure({}).learner.worlds == 3072 and configure({}).learner.iterations == on_cpu.learner.iterations
    assert configure({"worlds": on_cpu.learner.worlds}) == on_cpu and configure({"steps": 5}).learner.steps == 5


@pytest.mark.parametrize(("driver", "install"), [("echo GPU 0: A6000", '".[cuda]"'), ("exit 9", '"."')])
def test_make_train_picks_cuda_with_a_driver(tmp_path, driver, install):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = subprocess.check_output(["make", "-nB", "train"], cwd=Path(__file__).parents[2], env=environment, text=True)
    assert f"--editable {install}" in said
