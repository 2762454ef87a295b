import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import slider
from commands import command, succeeds


def test_demo_films_worlds_that_move_apart(tmp_path):
    (tmp_path / "scene.xml").write_text(slider.XML)
    succeeds("mjxsim", "demo", "scene.xml", "--worlds", 4, "--frames", 20, "--size", 32, cwd=tmp_path)
    reader = imageio_ffmpeg.read_frames(str(tmp_path / "demo.mp4"))
    assert next(reader)["size"] == (128, 64)
    frames = np.array([np.frombuffer(frame, np.uint8).reshape(64, 128, 3) for frame in reader], float)
    apart = np.abs(frames[:, :32] - frames[:, 32:]).max((1, 2, 3))
    assert len(frames) == 20 and apart[0] < 60 < apart[-1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mjxsim", "demo", "gone.xml"], "gone.xml: no such scene file"),
        (["mjxsim", "demo", "scene.xml", "--camera", "eye"], "camera 'eye'"),
        (["mjxsim", "fly"], "invalid choice: 'fly'"),
        (["mjxsim", "train", "--steps", "0"], "--steps"),
        (["train", "--out", "."], "never overwritten"),
        (["train", "eval", "."], "not a run folder"),
        (["bench", "everything"], "unknown suite 'everything'"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(tmp_path, arguments, words):
    (tmp_path / "scene.xml").write_text(slider.XML)
    result = command(*arguments, cwd=tmp_path)
    assert result.returncode == 2 and words in result.stderr and result.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["scene.xml"]


def test_the_console_script_works_beside_a_users_own_files(tmp_path):
    for name in ("train.py", "render.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong file ran')")
    script = Path(sys.executable).with_name("mjxsim")
    assert "--worlds" in subprocess.check_output([script, "train", "--help"], cwd=tmp_path, text=True)
