import types

import jax
import numpy as np
import pytest
import slider

import mjxsim
from mjxsim.physics.engines.native import callback
from render.common import memory
from train.defaults import configure
from train.loop.build import prepare
from train.replay.storage import Ring


def test_what_cannot_fit_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"10,000,000,000 worlds would need over .* GiB.*use fewer worlds"):
        mjxsim.Sim(slider.scene(), 10**10)
    with pytest.raises(ValueError, match=r"frames of 8192x8192 would need .*fewer worlds, pixels"):
        mjxsim.Sim(slider.scene(), 100_000).camera("top", width=8192, height=8192)
    with pytest.raises(ValueError, match="--memmap"):
        Ring(10**12).extend({"frame": np.zeros((1, 64), np.uint8)})


@pytest.mark.parametrize(
    ("flags", "remedy"), [({"rollout": 8 << 20}, "--worlds"), ({"algo": "sac", "batch": 10**8}, "--batch")]
)
def test_training_that_cannot_fit_is_refused_before_it_starts(tmp_path, flags, remedy):
    loop = prepare(configure({"task": "cartpole", "physics": "mujoco"} | flags))
    with pytest.raises(ValueError, match=f"would need over .* smaller pictures, or .*{remedy}"):
        loop.open(tmp_path)


def test_c_mujocos_arenas_count_against_a_resource_limit(monkeypatch):
    monkeypatch.setattr(memory, "mapping_limits", lambda: [100 << 30])
    sim = mjxsim.Sim(slider.scene(), 20_000, physics="mujoco")  # whose library has an arena for each thread
    with pytest.raises(ValueError, match=r"arenas for 20,000 worlds.*<size memory>"):
        callback.Stepper(sim._physics._shared, sim.worlds)


def test_what_the_process_holds_already_counts(tmp_path, monkeypatch):
    loop = prepare(configure({"task": "cartpole", "physics": "mujoco"}))
    monkeypatch.setattr(memory, "on_host", lambda: 1 << 30)  # many times what its pictures take
    with pytest.raises(ValueError, match="would need over"):
        loop.open(tmp_path)


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "4096"}),
        ("0::/", {"memory.max": "4096"}),
        ("3:cpu:/other\n2:memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": "4096"}),
    ],
)
def test_a_job_or_a_container_sets_the_limit(tmp_path, listing, files):
    assert min(limits_seen_from(tmp_path, listing, files).values()) == 4096


def limits_seen_from(root, listing, files, machine="one"):
    """Of a process with this /proc/self/cgroup, and these files in /sys/fs/cgroup."""
    own = {"proc/self/cgroup": listing, "proc/sys/kernel/random/boot_id": machine}
    for name, text in (own | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return memory.shared_limits.__wrapped__(root)


@pytest.fixture
def small_machines(monkeypatch):
    """Of 12,000 bytes, with no resource limits."""
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: types.SimpleNamespace(total=12_000))
    monkeypatch.setattr(memory, "mapping_limits", list)
    monkeypatch.setattr(memory, "_least_share", None)


@pytest.mark.parametrize(
    ("machines", "files", "share"),
    [
        ("aaa", {}, 4000),
        ("abc", {}, 12_000),
        ("aab", {}, 6000),
        ("aaa", {"job/memory.max": 9000}, 3000),
        ("abc", {"job/memory.max": 9000}, 9000),
        ("aaa", {"job/memory.max": 9000} | {f"job/task{task}/memory.max": 2500 for task in range(3)}, 2500),
    ],
)
def test_processes_share_their_machine_and_their_job(small_machines, tmp_path, machines, files, share):
    tasks = enumerate(machines)
    memory.share_among([limits_seen_from(tmp_path, f"0::/job/task{task}", files, machine) for task, machine in tasks])
    assert memory.on_host() == share


@pytest.mark.parametrize(("each", "share"), [(5000, 5000), (8000, 6000)])
def test_containers_share_only_their_machine(small_machines, tmp_path, each, share):
    memory.share_among([limits_seen_from(tmp_path / name, "0::/", {"memory.max": each}) for name in "ab"])
    assert memory.on_host() == share


def test_a_resource_limit_is_not_shared(small_machines, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "on_device", lambda: None)
    alone = memory.overhead()
    monkeypatch.setattr(jax, "process_count", lambda: 3)
    memory.share_among([limits_seen_from(tmp_path, "0::/", {})] * 3)
    memory.require(12_000, "all worlds", "")
    with pytest.raises(memory.TooBig):
        memory.require(12_001, "all worlds", "")
    with pytest.raises(memory.TooBig):
        Ring(4001).extend({"frame": np.zeros(1, np.uint8)})  # of which each process has a copy

    monkeypatch.setattr(memory, "mapping_limits", lambda: [3500])
    assert memory.on_host() == 3500 and memory.overhead() == pytest.approx(alone, rel=0.1)
