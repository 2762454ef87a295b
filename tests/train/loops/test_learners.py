"""Every learner learns; replay resumes exactly; recordings teach."""

import dataclasses
import json
import signal

import jax
import numpy as np
import onnxruntime
import pytest
import slider
from commands import stop, untimed

import mjxsim
from train.algorithms import OFF_POLICY, ON_POLICY
from train.commands.train import main
from train.config import Config
from train.defaults import configure
from train.loops.meters import Timers
from train.loops.off_policy import OffPolicy
from train.loops.on_policy import OnPolicy
from train.loops.scoring import evaluate
from train.networks import actor_inputs
from train.networks.onnx_actor import to_onnx
from train.runs.logs import read_rows


@pytest.fixture(scope="module")
def env(cpu):
    return mjxsim.make(slider.Slider(), 16, slider.scene())


OTHERS = [
    pytest.param(name, marks=pytest.mark.slow) for name in {**ON_POLICY, **OFF_POLICY} if name not in ("ppo", "sac")
]


@pytest.mark.parametrize("algo", ["sac", *OTHERS])
def test_each_learns_from_pixels_and_exports(env, algo, tmp_path):
    config = configure({"algo": algo, "steps": 12_000 if algo in ON_POLICY else 1000})
    loop = (OnPolicy if algo in ON_POLICY else OffPolicy)(env, config)
    loop.open(tmp_path)
    progress = loop.start()
    for iteration in range(config.iterations):
        progress = loop.iterate(progress, iteration, Timers())[0]
    params, obs = jax.device_get((progress.learner.params, progress.worlds.obs))
    seeing, blind = (
        evaluate(env, loop, progress.learner.params, 0, 64, blind).scores["reward"] for blind in (False, True)
    )
    assert seeing > -4 > blind  # standing still gets -6
    graph = to_onnx(*loop.actor(params), actor_inputs(env.observation_spec), 1)
    (action,) = onnxruntime.InferenceSession(graph).run(None, actor_inputs(obs))
    np.testing.assert_allclose(
        action, np.clip(loop.greedy(progress.learner.params, progress.worlds.obs), -1, 1), atol=1e-5
    )


@pytest.mark.slow
def test_replay_resumes_exactly_and_a_recording_teaches(train, tmp_path):
    task = ["--task", f"{train.task}:Mine", "--scene", train.scene]
    flags = [*task, "--algo", "sac", "--steps", 1500, "--capacity", 400, "--sampler", "prioritized", "--save-every", 0]
    whole, broken, data = (tmp_path / name for name in ("whole", "broken", "data"))
    train(*flags, "--out", whole)
    stop(train.start(*flags, "--memmap", "--out", broken), signal.SIGKILL, lambda: len(read_rows(broken)) > 6)
    assert "resuming from step" in train("--out", broken, "--resume")
    assert untimed(broken) == untimed(whole) and len(list((whole / "replay").iterdir())) <= 5

    train("record", whole, "--out", data, "--episodes", 200)
    about = json.loads((data / "dataset.json").read_text())
    assert about["format"] == 1 and about["episodes"] >= 200
    train(*task, "--algo", "cql", "--data", data, "--steps", 1000, "--out", tmp_path / "offline")
    assert json.loads((tmp_path / "offline" / "eval.json").read_text())["reward"] > -4
    for arguments, words in (
        (["--task", "cartpole", "--algo", "cql", "--data", data], "obs/privileged is .2,. there and .4,. in this task"),
        (["record", whole, "--out", data], "never overwritten"),
    ):
        with pytest.raises(ValueError, match=words):
            main([*map(str, arguments), *["--out", str(tmp_path / "no")] * (arguments[0] != "record")])


def test_flags_that_a_learner_would_ignore_are_refused():
    for flags, words in (
        ({"algo": "sac", "clip": 0.1}, "--clip has no effect"),
        ({"algo": "sac", "slice_length": 3}, "without --sampler slices"),
        ({"data": "d"}, "--data has no effect"),
    ):
        with pytest.raises(ValueError, match=words):
            configure(flags)
    assert configure({"task": "lift", "algo": "sac"}).teacher == 0 < configure({"task": "lift"}).teacher
    assert all(dataclasses.replace(Config(), algo=algo) for algo in (*ON_POLICY, *OFF_POLICY))


@pytest.mark.parametrize(("length", "gamma"), [(6, 0.7), (100, 0.96), (5000, 0.99)])
def test_the_discount_follows_the_length_of_an_episode(tmp_path, length, gamma):
    (tmp_path / "task.py").write_text(f"import mjxsim\nclass Mine(mjxsim.Task): max_steps = {length}")
    assert configure({"task": f"{tmp_path}/task.py:Mine"}).gamma == gamma
