"""Scoring other people's policies, and serving ours."""

import contextlib
import json
import threading
import time

import imageio_ffmpeg
import numpy as np
import pytest
import slider
from scipy import stats
from websockets import ConnectionClosed
from websockets.sync.server import serve

import train
import train.world
from render.common.errors import UserError
from train.scoring.report import scores_of, success_interval
from train.serve import pack

pytestmark = pytest.mark.usefixtures("cpu")


def score(policy, out, episodes=6, **options):
    return train.score(policy, slider.Slider(), episodes, out=out, scene=slider.scene(), physics="mujoco", **options)


def rows(folder):
    return [json.loads(line) for line in (folder / "episodes.jsonl").read_text().splitlines()]


@contextlib.contextmanager
def scripted_server(answer):
    """A server on loopback that calls answer(connection, the number of the message)."""

    def handle(connection):
        with contextlib.suppress(ConnectionClosed):
            connection.send(pack({}))
            for count, _ in enumerate(connection):
                answer(connection, count)

    with serve(handle, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.mark.parametrize(("successes", "episodes"), [(0, 5), (5, 5), (37, 128)])
def test_the_interval_is_wilsons(successes, episodes):
    expected = stats.binomtest(successes, episodes).proportion_ci(method="wilson")
    np.testing.assert_allclose(success_interval(successes, episodes), expected, atol=1e-6)


def test_an_episode_that_diverged_is_a_failure_and_has_no_info():
    row = {"episode": 0, "success": True, "invalid": False, "reward": 1.0, "length": 6, "info/gap": 0.5}
    scores = scores_of([row, row | {"success": False, "invalid": True, "info/gap": 0.0}])
    assert (scores["success_rate"], scores["invalid"], scores["info/gap"]) == (0.5, 1, 0.5)


def test_another_camera_for_a_task_that_reads_its_own_and_nests_its_info(tmp_path):
    class Particular(slider.Slider):
        def observe(self, key, model, data, memory, frames):
            return super().observe(key, model, data, memory, frames) | {"brightness": frames["top"].rgb.mean()[None]}

        def evaluate(self, model, data, memory):
            reward, terminated, info, memory = super().evaluate(model, data, memory)
            return reward, terminated, info | {"times": {"last": data.time}}, memory

    asked = []
    options = dict(out=tmp_path, scene=slider.scene(), physics="mujoco", cameras=["side"], size=(12, 8), videos=0)
    scores = train.score(lambda obs: asked.append(obs) or np.full((6, 1), 0.25), Particular(), 1, **options)
    assert asked[0].keys() == {"side", "proprio", "brightness", "prompt"} and asked[0]["side"].shape == (8, 12, 3)
    assert scores["info/times/last"] == pytest.approx(0.6) and scores["info/applied"] == 0.25
    with pytest.raises(UserError, match="physics was 'mujoco'"):
        train.score(lambda obs: np.zeros(1), Particular(), 2, resume=True, **options | {"physics": "mjx"})


@pytest.mark.slow
def test_resuming_never_mixes_two_policies_or_scenes_nor_counts_an_episode_twice(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def act(obs): return [[90.0]] * 6")
    scene = tmp_path / "scene.xml"
    scene.write_text(slider.XML)
    out = tmp_path / "out"

    def again():
        options = dict(out=out, scene=scene, physics="mujoco", videos=0, resume=out.exists())
        return train.score(f"{file}:act", slider.Slider(), 2, **options)

    with pytest.warns(UserWarning, match="far outside -1 to 1"):
        first = again()
    lines = (out / "episodes.jsonl").read_text()
    (out / "episodes.jsonl").write_text(f"{lines}\n{lines}")
    (out / "scores.json").write_text("{")
    assert again() == first and json.loads((out / "scores.json").read_text())["episodes"] == 2

    (out / "episodes.jsonl").write_text(lines + lines.replace("success", "sucsess"))
    with pytest.raises(UserError, match="line 3 is damaged"):
        again()
    scene.write_text(slider.XML.replace("<worldbody>", '<worldbody><geom size="0.1" pos="0 0 9"/>'))
    with pytest.raises(UserError, match="the scene has changed"):
        again()
    file.write_text("def act(obs): return [[0.0]] * 6")
    with pytest.raises(UserError, match="the policy's digest was"):
        again()


@pytest.mark.slow
def test_a_function_gets_its_own_names_and_the_same_episodes_as_any_other(tmp_path):
    class Seeker:
        """It finds the red spot, and plans three steps of which two are taken."""

        def __init__(self):
            self.asked = []

        def reset(self):
            self.asked.append([])

        def __call__(self, obs):
            self.asked[-1].append(obs)
            spot = np.flatnonzero((obs["image"][..., 0] > obs["image"][..., 1].astype(int) + 50).any(0)).mean()
            way = (spot + 0.5 - 32) / 32 * 1.5 * np.tan(np.radians(25)) - obs["proprio"]
            return {"actions": [way / 0.4, way / 0.4, [9]]}

    seeker = Seeker()
    options = dict(rename={"top": "image", "prompt": "task"}, size=(64, 64), prompt="Slide.")
    good = score(seeker, tmp_path / "good", horizon=2, **options)
    assert good["success_rate"] == 1 and not (tmp_path / "good" / "failures").exists()
    assert list(map(len, seeker.asked)) == [3] * 6 and seeker.asked[0][0].keys() == {"image", "proprio", "task"}
    assert seeker.asked[0][0]["task"] == "Slide."

    firsts = []
    bad = score(lambda obs: firsts.append(obs["image"]) or np.full((6, 1), 1.0), tmp_path / "bad", videos=2, **options)
    np.testing.assert_array_equal(firsts, [episode[0]["image"] for episode in seeker.asked])
    assert bad["success_rate"] == 0 and bad["success_interval"][1] < good["success_interval"][0]
    videos = sorted((tmp_path / "bad" / "failures").iterdir())
    _, *frames = imageio_ffmpeg.read_frames(str(videos[0]))
    assert len(videos) == 2 and len(frames) == 6 and frames[0] != frames[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda connection: time.sleep(1.5), "took over 0.5 s; raise --timeout"),
        (lambda connection: connection.socket.shutdown(2), "dropped the connection"),
        (lambda connection: connection.send("Traceback\nKeyError: 'state'"), "failed.*KeyError: 'state'"),
        (lambda connection: connection.send(b"\xc1"), "not msgpack"),
        (lambda connection: connection.send(pack({"actions": np.zeros((5, 7))})), r"\(5, 7\); this task takes \(1,\)"),
        (lambda connection: connection.send(pack({"action": np.zeros(1)})), 'no "actions"'),
        (lambda connection: connection.send(pack({"actions": np.full(1, np.nan)})), "NaN"),
    ],
)
def test_a_faulty_server_is_named_and_finished_episodes_are_kept(tmp_path, fault, message, one_world):
    healthy = threading.Event()

    def answer(connection, count):
        if count < 2 or healthy.is_set():
            connection.send(pack({"actions": np.zeros((6, 1))}))
        else:
            fault(connection)

    with scripted_server(answer) as url:
        with pytest.raises(UserError, match=f"{message}.*\nThe 2 finished episodes"):
            score(url, tmp_path, 4, timeout=0.5, videos=0)
        assert json.loads((tmp_path / "scores.json").read_text())["episodes"] == 2
        healthy.set()
        with pytest.raises(UserError, match="seed was 0"):
            score(url, tmp_path, 4, resume=True, seed=1)
        assert score(url, tmp_path, 4, resume=True, videos=0)["episodes"] == 4
    assert [row["episode"] for row in rows(tmp_path)] == [0, 1, 2, 3]
    with pytest.raises(UserError, match="cannot connect"):
        score(url, tmp_path / "gone")


@pytest.fixture(scope="module")
def one_world():
    """Builds the environment once, so that it compiles once."""
    made = []
    make_env = train.world.make_env
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "train.world.make_env",
            lambda *given, **named: made[0] if made else made.append(make_env(*given, **named)) or made[0],
        )
        yield
