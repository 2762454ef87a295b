"""Joining a job: which GPUs a process takes, and how much memory."""

import os
import socket
import subprocess
import sys
from unittest import mock

import jax
import pytest
from jax._src import distributed

from render.common import memory
from train import cluster

JOB = {
    "SLURM_JOB_ID": "1",
    "SLURM_STEP_NODELIST": "localhost",
    "SLURM_NTASKS": "5",
    "SLURM_STEP_NUM_TASKS": "5",
    "SLURM_STEP_NUM_NODES": "3",
    "SLURM_STEP_TASKS_PER_NODE": "2(x2),1",
    "SLURM_NODEID": "1",
    "SLURM_PROCID": "3",
    "SLURM_LOCALID": "1",
}
A_TASK_FOR_EACH_NODE = {"SLURM_STEP_NUM_NODES": "5", "SLURM_STEP_TASKS_PER_NODE": "1(x5)", "SLURM_LOCALID": "0"}
SHARE = """
import sys
from render.common import memory
from train import cluster
with cluster.joined(sys.argv[1], 2, int(sys.argv[2])):
    print(memory.on_host())
"""


@pytest.mark.parametrize(
    ("visible", "variables", "taken"),
    [
        pytest.param("0", {"SLURM_GPUS_PER_TASK": "1"}, "all", id="one for each task"),
        pytest.param("3", {}, "all", id="bound in another way"),
        pytest.param(None, {"SLURM_GPUS_PER_TASK": "1"}, "all", id="bound by its control group alone"),
        pytest.param("2,3", {"SLURM_GPUS_PER_TASK": "a100:2"}, "all", id="two for each task"),
        pytest.param("2,3", {}, "1", id="the node's"),
        pytest.param(None, {}, "1", id="the node's, which Slurm does not manage"),
        pytest.param("0,1", {"SLURM_GPUS_PER_TASK": "1"}, "1", id="one for each task, unbound"),
        pytest.param("0,1,2,3", {"SLURM_GPUS_PER_TASK": "2"}, "2,3", id="two for each task, unbound"),
        pytest.param("0,1", {"SLURM_NODEID": "2", "SLURM_LOCALID": "0"}, "0", id="no more than the other tasks"),
        pytest.param("0,1,2,3", A_TASK_FOR_EACH_NODE, "all", id="a task for each node"),
        pytest.param("0,1,2,3", {"JAX_LOCAL_DEVICE_IDS": "0,2"}, "0,2", id="the user's choice"),
    ],
)
def test_a_slurm_task_takes_its_own_gpus(monkeypatch, visible, variables, taken):
    """Through JAX's own reading of the job, with no connection made and no setting changed."""
    settings = {"jax_cuda_visible_devices": "all"}
    jax.devices()
    monkeypatch.setattr(os, "environ", JOB | variables | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {}))
    for config in (jax.config, distributed.config):
        monkeypatch.setattr(config, "update", settings.__setitem__)
    monkeypatch.setattr(distributed, "_jax", mock.Mock())
    monkeypatch.setattr(distributed, "global_state", distributed.State())
    monkeypatch.setattr(distributed.xla_bridge, "backends_are_initialized", lambda: False)
    with cluster.joined(None, None, None):
        assert (distributed.global_state.process_id, distributed.global_state.num_processes) == (3, 5)
    assert settings["jax_cuda_visible_devices"] == taken


@pytest.mark.slow
def test_two_processes_on_one_machine_get_half_of_it_each():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    lines = [[sys.executable, "-c", SHARE, address, number] for number in "01"]
    processes = [subprocess.Popen(line, stdout=subprocess.PIPE, text=True) for line in lines]
    leader, _ = (process.communicate(timeout=120)[0] for process in processes)
    assert int(leader.split()[-1]) == min([min(memory.shared_limits().values()) // 2, *memory.mapping_limits()])
