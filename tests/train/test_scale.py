"""One program on a GPU, on many devices and in many processes."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from commands import stop, untimed

from train.defaults import configure
from train.logs import read_rows


@pytest.mark.slow
@pytest.mark.parametrize(("script", "devices"), [("four_devices.py", 4), ("cuda_step.py", 1)])
def test_on_other_devices(train, cpu, script, devices):
    environment = train.environment | {"JAX_NUM_CPU_DEVICES": str(devices)}
    subprocess.run([sys.executable, Path(__file__).with_name(script)], env=environment, check=True)


@pytest.mark.slow
def test_two_processes_train_one_policy_and_survive_kills_and_a_change_of_their_number(train, run, tmp_path):
    folder, one_each = tmp_path / "run", {"JAX_NUM_CPU_DEVICES": "1"}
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

    processes, logged = from_flags(), len(read_rows(folder))
    stop(processes[1], signal.SIGTERM, lambda: len(read_rows(folder)) > logged + 1)
    assert f"saved step {read_rows(folder)[-1]['step']};" in processes[0].communicate(timeout=120)[0]
    assert [process.returncode for process in processes] == [128 + signal.SIGTERM] * 2
    logged = len(read_rows(folder))
    assert "resuming from" in stop(train.start(*flags), signal.SIGTERM, lambda: len(read_rows(folder)) > logged)

    job = dict(SLURM_JOB_ID="1", SLURM_STEP_NODELIST="localhost", SLURM_NTASKS="2", SLURM_STEP_NUM_TASKS="2")
    job |= dict(JAX_COORDINATOR_PORT=(number := str(port())), JAX_COORDINATOR_BIND_ADDRESS=f"127.0.0.1:{number}")
    processes = [train.start(*flags, SLURM_PROCID=str(i), SLURM_LOCALID=str(i), **job, **one_each) for i in range(2)]
    first, second = (process.communicate(timeout=300)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], first + second
    assert "resuming from" in first and "finished" in first and "finished" not in second
    assert len(list(folder.glob("events.*"))) == 1 and (folder / "videos" / "final.mp4").exists()
    ours, alone = untimed(folder), untimed(run)
    assert [row["step"] for row in ours] == [row["step"] for row in alone]
    assert ours[0] == pytest.approx(alone[0], rel=1e-3, abs=1e-5)
    assert json.loads((folder / "eval.json").read_text())["success_rate"] > 0.8


def test_default_batches_suit_the_devices(monkeypatch):
    on_cpu = configure({})
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "device_count", lambda: 3)
    assert configure({}).worlds == 3072 and configure({}).iterations == on_cpu.iterations
    assert configure({"worlds": 64}) == on_cpu and configure({"steps": 5}).steps == 5


@pytest.mark.parametrize(("driver", "install"), [("echo GPU 0: A6000", '".[cuda]"'), ("exit 9", '"."')])
def test_make_train_picks_cuda_with_a_driver(tmp_path, driver, install):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = subprocess.check_output(["make", "-nB", "train"], cwd=Path(__file__).parents[2], env=environment, text=True)
    assert f"--editable {install}" in said
