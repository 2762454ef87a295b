"""Training from Python."""

import dataclasses
import itertools
import json
import logging
import os
import re
import subprocess
import sys

import encoders
import jax
import numpy as np
import pytest
import slider
from commands import Stop, stop_after, untimed

import mjxsim
import train
from render.common.files import locked
from train.config import Config
from train.defaults import configure
from train.loop import warm_start
from train.loop.build import prepare
from train.loop.episodes import episode_keys
from train.networks import resnet
from train.runs import checkpoints, schema
from train.runs.stored import StoredRun


class Informative(slider.Slider):
    def evaluate(self, model, data, memory):
        reward, terminated, info, memory = super().evaluate(model, data, memory)
        return reward, terminated, info | {"time": data.time, "terms": {"gap": -reward}, "vector": data.qpos}, memory


class Unprivileged(slider.Slider):
    def observe(self, *arguments):
        return {name: x for name, x in super().observe(*arguments).items() if name != "privileged"}


FLAGS = {"worlds": 16, "rollout": 12, "normalize": True, "shift": 1, "memory": "gru", "physics": "mujoco"}


@pytest.fixture(scope="module")
def fitted(cpu, tmp_path_factory):
    """A run with all that only Python can give, and the rows that its callback got."""
    rows = []
    out = tmp_path_factory.mktemp("fit") / "run"
    objects = {"scene": slider.scene(), "network": encoders.Linen()}
    run = train.fit(Informative(), out=out, steps=7680, on_iteration=rows.append, video_every=2, **objects, **FLAGS)
    return run, rows


@pytest.mark.slow
def test_it_learns_and_logs_and_scores_every_scalar(fitted):
    run, rows = fitted
    assert rows == run.metrics() and len(rows) == 40 and run.flags["memory"] == "gru"
    assert rows[-1]["info/time"] == pytest.approx(0.6) and rows[-1]["info_per_step/time"] == pytest.approx(0.35)
    assert rows[-1]["info_per_step/terms/gap"] == pytest.approx(-rows[-1]["rollout/reward"] / 6)
    assert max(row["train/train_rollout_logprob_abs_diff"] for row in rows) < 1e-5
    scores = run.evaluate()
    assert scores == json.loads((run.folder / "eval.json").read_text())
    assert scores["success_rate"] > 0.8 and scores["step"] == 7680
    assert {name for name in scores if "/" in name} == {"info/time", "info/applied", "info/terms/gap"}
    assert len(list((run.folder / "videos").glob("step-*.mp4"))) >= 1


@pytest.mark.slow
def test_the_policy_is_a_pytree_that_acts_as_in_scoring(fitted):
    run, _ = fitted
    policy = run.policy()
    step_policy = jax.jit(lambda policy, *arguments: policy(*arguments))
    state, obs = run.env.reset(episode_keys(0, range(16)))
    carry = policy.start(16) + 5  # which `first` must wipe
    rewards = []
    for _ in range(6):
        action, carry = step_policy(policy, obs, carry, state.steps == 0)
        state, step = run.env.step(state, action)
        obs = step.obs
        rewards.append(step.reward)
    assert np.sum(rewards) / 16 == pytest.approx(run.evaluate(16)["reward"], abs=1e-4)
    with pytest.raises(ValueError, match="give it a carry"):
        policy(obs)
    with pytest.raises(ValueError, match=r"needs obs\['top'\] as uint8\[worlds, 16, 16, 3\], and it is float32"):
        policy(obs | {"top": obs["top"] / 255}, carry)


@pytest.mark.slow
def test_the_best_policy_is_the_one_whose_episodes_went_best(fitted):
    run, rows = fitted
    scores = [
        (a["rollout/success_rate"] + b["rollout/success_rate"], a["rollout/reward"] + b["rollout/reward"])
        for a, b in itertools.pairwise(rows)
    ]
    best = dataclasses.replace(run, _checkpoint="best")
    assert best.evaluate(16)["step"] == rows[scores.index(max(scores))]["step"]
    assert not np.array_equal(jax.tree.leaves(best.policy())[-1], jax.tree.leaves(run.policy())[-1])


@pytest.mark.long
def test_the_command_opens_it_with_none_of_its_code_at_hand(fitted, tmp_path):
    run, _ = fitted
    for words in (["eval", run.folder, "--json", "scores.json"], ["export", run.folder, "--out", "policy"]):
        subprocess.run(
            [sys.executable, "-m", "train", *words], cwd=tmp_path, check=True, env=os.environ | {"PYTHONPATH": ""}
        )
    expected = {name: pytest.approx(value, abs=1e-3) for name, value in run.evaluate().items()}
    assert json.loads((tmp_path / "scores.json").read_text()) == expected
    about = json.loads((tmp_path / "policy" / "policy.json").read_text())
    assert about["format"] == 2 and about["memory"] == {
        "input": "carry",
        "output": "next_carry",
        "size": 64,
        "start": 0,
    }


@pytest.mark.long
def test_a_stopped_run_goes_on_exactly_and_then_further(fitted, tmp_path):
    run, _ = fitted
    flags = FLAGS | {"worlds": 16, "out": tmp_path, "steps": 7680, "scene": slider.scene(), "network": encoders.Linen()}
    with pytest.raises(Stop):
        train.fit(Informative(), on_iteration=stop_after(384), **flags)
    with pytest.raises(ValueError, match="the task changed"):
        train.fit(Informative(fence=3.0), resume=True, **flags)
    train.fit(out=tmp_path, resume=True)
    assert untimed(tmp_path) == untimed(run.folder)


@pytest.mark.parametrize(
    "algo", [pytest.param("sac", marks=pytest.mark.slow), pytest.param("ppo", marks=pytest.mark.long)]
)
def test_more_steps_make_a_finished_run_longer(cpu, tmp_path, algo):
    own = {"sampler": "prioritized", "updates": 4} if algo == "sac" else {}
    flags = {"scene": slider.scene(), "algo": algo, "worlds": 8, "physics": "mujoco", "out": tmp_path, **own}
    first = train.fit(slider.Slider(), steps=128, **flags)
    rows, weights = first.metrics(), jax.tree.leaves(first.policy())
    with pytest.raises(ValueError, match="cannot fall below the 128"):
        train.fit(out=tmp_path, resume=True, steps=64)
    longer = train.fit(out=tmp_path, resume=True, steps=256)
    assert longer.metrics()[:2] == rows and [row["step"] for row in longer.metrics()] == [64, 128, 192, 256]
    assert longer.flags["steps"] == json.loads((tmp_path / "eval.json").read_text())["step"] == 256
    assert not np.array_equal(jax.tree.leaves(longer.policy())[0], weights[0])


@pytest.mark.slow
def test_fine_tuning_begins_as_good_as_its_run_ended(fitted, tmp_path):
    run, rows = fitted
    tuned = train.fit(init=run, out=tmp_path, steps=192, worlds=16, rollout=12, physics="mujoco", seed=1)
    assert rows[0]["rollout/reward"] < -4 and tuned.metrics()[0]["rollout/reward"] > rows[-1]["rollout/reward"] - 1
    assert [tuned.flags[name] for name in ("task", "network", "memory")] == [
        "task.pkl:Informative",
        "network.pkl:Linen",
        "gru",
    ]


@pytest.mark.slow
def test_what_fits_another_task_or_learner_is_taken_whole_and_the_rest_is_named(fitted, capsys):
    run, _ = fitted
    stored = checkpoints.load(StoredRun.open(run.folder)).arrays

    def initial(**objects):
        config = Config.of(algo="sac", worlds=16, init=str(run.folder), physics="mujoco")
        loop = prepare(config, objects={"task": Unprivileged(), "scene": slider.scene(), **objects})
        return warm_start.initial_arrays(config, loop.parameter_shapes())

    arrays = initial(network=encoders.Linen())
    encoder = {
        name.replace("params/actor", "shared"): x
        for name, x in stored.items()
        if name.startswith("parameters/params/actor/Custom")
    }
    jax.tree.map(np.testing.assert_array_equal, arrays, encoder)
    assert "begin afresh: actor, critic, log_alpha, value" in capsys.readouterr().out
    with pytest.raises(ValueError, match="none of its policy's weights fit"):
        initial()


def test_an_env_is_not_taken_for_a_task():
    env = mjxsim.make(slider.Slider(), 1, slider.scene(), physics="mujoco")
    with pytest.raises(ValueError, match="task cannot be an Env"):
        train.fit(env)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"step": 10}, "'step' is not a flag; did you mean 'steps'"),
        ({"steps": "many"}, "--steps cannot be 'many'. Expected `int`"),
        ({"worlds": 2.5}, "--worlds cannot be 2.5"),
        ({"network": encoders.Linen}, r"such as Linen\(\), not a class"),
        ({"network": "vit"}, "--network must be one of keypoints, cnn, resnet18, or file.py:Class"),
        ({"algo": "sac", "memory": "gru"}, "--memory has no effect with --algo sac"),
        ({"freeze": True}, "keypoints begins untrained"),
        ({"init": "nowhere"}, "nowhere: not a run folder"),
        ({"network": encoders.Maps()}, "must return features"),
        ({"network": "resnet18", "weights": "nowhere"}, "nowhere: no such file"),
    ],
)
def test_a_mistake_is_named_before_anything_is_compiled_and_leaves_no_run(cpu, tmp_path, caplog, flags, words):
    with caplog.at_level(logging.DEBUG, "jax._src.dispatch"), pytest.raises(ValueError, match=words):
        train.fit(slider.Slider(), scene=slider.scene(), out=tmp_path / "run", physics="mujoco", **flags)
    assert not re.search(r"compilation of jit\((reset|init|rollout|update)\)", caplog.text)
    assert not list(tmp_path.iterdir())


def test_a_busy_folder_is_not_said_to_want_resume(tmp_path):
    with locked(tmp_path):
        (tmp_path / "config.json").write_text("{}")
        with pytest.raises(ValueError, match="another process is writing in it") as raised:
            train.fit(out=tmp_path)
    assert "--resume" not in str(raised.value)


def test_a_task_has_defaults_for_each_learner():
    def lift(**flags):
        config = configure({"task": "lift", **flags})
        return config.learner.algo, config.learner.teacher, config.network.image_size, config.learner.steps

    assert lift() == ("sac", 0, 16, 81_920)
    assert lift(algo="ppo") == lift(teacher=2.0) == lift(memory="none") == ("ppo", 2, 0, 40_960)
    assert lift(teacher=0.0) == ("ppo", 0, 16, 409_600)
    assert lift(option=("real=true",)) == ("ppo", 2, 0, 163_840)
    assert lift(network="resnet18")[:3] == ("sac", 0, 0)
    assert (configure({"task": "stack"}).learner.algo, configure({"task": "stack", "algo": "ppo"}).learner.teacher) == (
        "sac",
        0,
    )


@pytest.mark.long
@pytest.mark.parametrize(("flags", "learns"), [({"memory": "gru"}, True), ({"frame_stack": 8}, False)])
def test_memory_solves_what_a_stack_of_frames_cannot(cpu, tmp_path, flags, learns):
    run = train.fit(slider.Remember(), scene=slider.scene(), out=tmp_path, steps=61_440, **flags)
    success_rate = run.evaluate()["success_rate"]
    assert success_rate > 0.8 if learns else success_rate < 0.3


OWN_ENCODERS = [
    pytest.param(
        "sac", "Nnx", {"critics": "mean", "atoms": 101, "shift": 1, "normalize": True}, marks=pytest.mark.long
    ),
    *(pytest.param(algo, "Linen", {}, marks=pytest.mark.long) for algo in ("td3", "dqn", "iql", "a2c")),
]


@pytest.mark.parametrize(("algo", "encoder", "flags"), OWN_ENCODERS)
def test_ones_own_encoder_learns_from_pixels_alone(cpu, tmp_path, algo, encoder, flags):
    steps = 20_000 if algo == "a2c" else 2500
    network = f"{encoders.__file__}:{encoder}"
    run = train.fit(
        Unprivileged(), scene=slider.scene(), out=tmp_path, algo=algo, network=network, steps=steps, **flags
    )
    assert run.evaluate()["reward"] > -3.5  # standing still earns -6


@pytest.mark.long
@pytest.mark.parametrize("freeze", [True, False])
def test_resnet18_begins_with_imagenets_weights_and_keeps_them_if_frozen(cpu, tmp_path, freeze):
    flags = {"network": "resnet18", "freeze": freeze, "worlds": 8, "steps": 128}
    run = train.fit(slider.Slider(), scene=slider.scene(), out=tmp_path, **flags)
    arrays = schema.parameter_arrays(run.policy()._params)
    (kernel,) = (array for name, array in arrays.items() if name.endswith("ResNet18/conv1/kernel"))
    change = np.abs(kernel - resnet.load_weights("")["conv1/kernel"]).max()
    assert change == 0 if freeze else 0 < change < 0.01


def test_weights_and_biases_gets_every_row(cpu, wandb, tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": str(tmp_path / "cache")}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    flags = {"worlds": 4, "steps": 96, "physics": "mujoco", "wandb": "trial"}
    run = train.fit(slider.Slider(), scene=slider.scene(), out=tmp_path / "run", **flags)
    (file,) = run.folder.glob("wandb/offline-run-*/*.wandb")
    assert (run.folder / "wandb-id").read_text() in file.name
    for row in run.metrics():
        assert f"{row['train/loss']:.8f}"[:-2].encode() in file.read_bytes()
