import numpy as np
import pytest
import slider

import mjxsim
from mjxsim.physics.engines.native import callback
from render.support import memory
from train.defaults import configure
from train.loops.build import prepare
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
    loop = prepare(configure({"task": "cartpole", "physics": "mujoco"} | flags))[1]
    with pytest.raises(ValueError, match=f"would need over .* smaller pictures, or .*{remedy}"):
        loop.open(tmp_path)


def test_c_mujocos_arenas_count_against_a_resource_limit(monkeypatch):
    monkeypatch.setattr(memory, "mapping_limits", lambda: [100 << 30])
    sim = mjxsim.Sim(slider.scene(), 20_000, physics="mujoco")  # whose library has an arena for each thread
    with pytest.raises(ValueError, match=r"arenas for 20,000 worlds.*<size memory>"):
        callback.Stepper(sim._physics._shared, sim.worlds)


def test_what_the_process_holds_already_counts(tmp_path, monkeypatch):
    loop = prepare(configure({"task": "cartpole", "physics": "mujoco"}))[1]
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
    for name, text in ({"proc/self/cgroup": listing} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.control_group_limits(tmp_path)) == [4096]
