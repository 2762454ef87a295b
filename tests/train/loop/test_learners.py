"""Every learner learns; replay resumes exactly; recordings teach."""

import json
import signal

import pytest
import slider
from commands import cli, stop, untimed

import mjxsim
from render.common.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY
from train.config import Config
from train.defaults import configure
from train.loop.episodes import play
from train.loop.metrics import Timers
from train.loop.off_policy import OffPolicy
from train.loop.on_policy import OnPolicy
from train.runs.logs import read_rows
from train.scoring.pictures import with_pictures
from train.scoring.report import row_of, scores_of


@pytest.fixture(scope="module")
def env(cpu):
    return mjxsim.make(slider.Slider(), 16, slider.scene())


# The least reward and success rate of each learner, which lie a margin below what it reaches. Standing still earns -6.
# PPO has runs of its own elsewhere.
FLOORS = {
    "a2c": (-2.4, 0.55),
    "reinforce": (-2.8, 0.45),
    "dqn": (-2.0, 0.55),
    "ddpg": (-1.3, 0.85),
    "td3": (-1.3, 0.85),
    "sac": (-1.3, 0.85),
    "redq": (-1.3, 0.85),
    "cql": (-1.3, 0.85),
    "iql": (-3.3, 0.3),
}
BLIND_CEILING = -5
MARKS = {"sac": [], "dqn": pytest.mark.slow}
LEARNERS = [
    pytest.param(name, marks=MARKS.get(name, pytest.mark.long)) for name in ON_POLICY | OFF_POLICY if name != "ppo"
]


@pytest.mark.parametrize("algo", LEARNERS)
def test_each_learns_from_pixels(env, algo, tmp_path):
    config = configure({"algo": algo, "steps": 12_000 if algo in ON_POLICY else 1000})
    loop = (OnPolicy if algo in ON_POLICY else OffPolicy)([env], config)
    loop.open(tmp_path)
    progress = loop.start()
    for iteration in range(config.learner.iterations):
        progress, _ = loop.iterate(progress, iteration, Timers())
    params = progress.learner.params

    least_reward, least_success_rate = FLOORS[algo]
    rollouts = [loop.rollout_in(with_pictures(env, blind, lod=True)) for blind in (False, True)]
    seeing, blind = (scores_of(map(row_of, play(rollout, params, 0, range(64)))) for rollout in rollouts)
    assert seeing["reward"] > least_reward and seeing["success_rate"] > least_success_rate
    assert blind["reward"] < BLIND_CEILING


def in_this_process(*arguments):
    cli("train", *arguments)


@pytest.mark.long
def test_replay_resumes_exactly_and_a_recording_teaches(train, tmp_path):
    task = ["--task", f"{train.task}:Mine", "--scene", train.scene]
    flags = [*task, "--algo", "sac", "--steps", 1500, "--updates", 32, "--save-every", 0]
    flags += ["--capacity", 400, "--sampler", "prioritized"]
    whole, broken, data, offline = (tmp_path / name for name in ("whole", "broken", "data", "offline"))

    # These are processes of their own, so that all three have the same devices and round alike.
    train(*flags, "--out", whole)
    stop(train.start(*flags, "--memmap", "--out", broken), signal.SIGKILL, lambda: len(read_rows(broken)) > 6)
    assert len(read_rows(broken)) < len(read_rows(whole))
    assert "resuming from step" in train("--out", broken, "--resume")
    assert untimed(broken) == untimed(whole) and len(list((whole / "replay").iterdir())) <= 5

    in_this_process("record", whole, "--out", data, "--episodes", 200)
    about = json.loads((data / "dataset.json").read_text())
    assert about["format"] == 2 and about["episodes"] >= 200
    in_this_process(*task, "--algo", "cql", "--data", data, "--steps", 500, "--out", offline)
    assert json.loads((offline / "eval.json").read_text())["reward"] > -2

    with pytest.raises(UserError, match=r"obs/privileged is .2,. there and .4,. in this task"):
        in_this_process("--task", "cartpole", "--algo", "cql", "--data", data, "--out", tmp_path / "refused")
    with pytest.raises(UserError, match="never overwritten"):
        in_this_process("record", whole, "--out", data)


def test_flags_that_a_learner_would_ignore_are_refused():
    for flags, words in (
        ({"algo": "sac", "clip": 0.1}, "--clip has no effect"),
        ({"algo": "sac", "slice_length": 3}, "without --sampler slices"),
        ({"data": "d"}, "--data has no effect"),
    ):
        with pytest.raises(UserError, match=words):
            configure(flags)
    assert configure({"task": "lift"}).learner.teacher == 0 < configure({"task": "lift", "algo": "ppo"}).learner.teacher


def test_every_learner_is_a_value_of_the_flag():
    learners = [*ON_POLICY, *OFF_POLICY]
    assert [Config.of(algo=algo).learner.algo for algo in learners] == learners
    with pytest.raises(UserError, match=", ".join(learners)):
        Config.of(algo="trpo")


@pytest.mark.parametrize(("length", "gamma"), [(6, 0.7), (100, 0.96), (5000, 0.99)])
def test_the_discount_follows_the_length_of_an_episode(tmp_path, length, gamma):
    (tmp_path / "task.py").write_text(f"import mjxsim\nclass Mine(mjxsim.Task): max_steps = {length}")
    assert configure({"task": f"{tmp_path}/task.py:Mine"}).learner.gamma == gamma
