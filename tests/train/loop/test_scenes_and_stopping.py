"""A run in several scenes, and one that stops when it has learned."""

import pytest
import slider
from commands import Stop, stop_after, untimed

import train
from render.common.errors import UserError
from train.config import LearnerConfig
from train.loop import stopping
from train.runs.trials import has_learned

pytestmark = pytest.mark.usefixtures("cpu")
WALL = '<geom name="wall" type="box" size="0.01 1 1" pos="0.12 0 0" contype="1" conaffinity="1" group="3"/>'
FLAGS = {"physics": "mujoco", "worlds": 32, "video_every": 0}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """The second has a collider that keeps the puck from the spots on the right."""
    folder = tmp_path_factory.mktemp("a, b")
    walled = slider.XML.replace('<site name="day"/>', WALL).replace('mass="1"', 'mass="1" contype="1"')
    texts = {"open": slider.XML, "walled": walled, "unseen": slider.XML.replace("0 0 1 1", "0 0.3 1 1")}
    texts["slower"] = slider.XML.replace('timestep="0.01"', 'timestep="0.02"')
    for name, text in texts.items():
        (folder / f"{name}.xml").write_text(text)
    return {name: folder / f"{name}.xml" for name in texts}


@pytest.mark.slow
def test_a_run_in_two_scenes_meets_the_colliders_of_each_and_resumes_exactly(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(scenes["open"].parent)
    flags = FLAGS | {"scene": "open.xml,walled.xml", "steps": 12_800}
    run = train.fit(slider.Slider(), out=tmp_path / "whole", **flags)
    in_open, in_walled = run.evaluate()["success_by_scene"]
    assert in_open > 0.9 and 0.35 < in_walled < 0.75
    assert run.env.sim.worlds == 16

    with pytest.raises(Stop):
        train.fit(slider.Slider(), out=tmp_path / "broken", on_iteration=stop_after(512), **flags)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="the scene changed"):
        train.fit(out=tmp_path / "broken", resume=True, scene=[scenes["open"], scenes["unseen"]])
    train.fit(out=tmp_path / "broken", resume=True)
    assert untimed(tmp_path / "broken") == untimed(tmp_path / "whole")

    with pytest.warns(UserWarning, match="unseen.xml, is not as it was"):
        scores = train.open_run(run.folder, scene=scenes["unseen"]).evaluate()
    assert scores["success_rate"] > 0.8 and "success_by_scene" not in scores


@pytest.mark.parametrize(
    ("other", "flags", "cause"),
    [("slower", {}, "seconds in a step must be the same"), ("walled", {"worlds": 33}, "a multiple of the 2 scenes")],
)
def test_scenes_that_cannot_share_a_run_are_refused(scenes, tmp_path, other, flags, cause):
    with pytest.raises(UserError, match=cause):
        train.fit(slider.Slider(), out=tmp_path / "run", scene=[scenes["open"], scenes[other]], **FLAGS | flags)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_run_stops_once_it_has_learned_and_goes_on_when_asked(scenes, tmp_path):
    run = train.fit(slider.Slider(), out=tmp_path, scene=scenes["open"], steps=40_000, stop_at=0.9, **FLAGS)
    last = run.metrics()[-1]
    assert last["step"] < 20_000 and last["trial/episodes"] == 128 and last["trial/success_rate"] >= 0.9
    scores = run.evaluate()
    assert scores["success_rate"] > 0.85 and scores["step"] == last["step"]
    assert train.fit(out=tmp_path, resume=True).metrics()[-1] == last
    with pytest.raises(Stop):
        train.fit(out=tmp_path, resume=True, steps=50_000, on_iteration=stop_after(last["step"] + 256))


def test_a_trial_is_due_only_when_it_is_promising_rested_and_worth_its_cost():
    learner = LearnerConfig(steps=10_000, stop_at=0.95)

    def row(step, success, **more):
        return {"step": step, "rollout/episodes": 64, "rollout/success_rate": success, "rollout/reward": 0, **more}

    def is_due(*rows):
        return stopping.is_trial_due(rows, learner, episode_steps=10)

    failed = row(1000, 0.7, **{"trial/steps": 500, "trial/episodes": 20, "trial/success_rate": 0.5})
    assert is_due(row(1000, 0.7)) and is_due(failed, row(2000, 0.7))
    assert not (is_due(row(1000, 0.3)) or is_due(failed, row(1900, 1.0)) or is_due(row(9000, 1.0)))
    assert not has_learned([failed], learner)
