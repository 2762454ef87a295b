"""The commands as a whole: their command lines, their errors and the console script."""

import inspect
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import slider
from commands import cli, command, succeeds

from render.common.commands import parse
from render.common.errors import UserError


@pytest.mark.slow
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
        (["mjxsim", "fly"], "unknown command 'fly'"),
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


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("demo --camera a s.xml --camera=b --worlds 1e2", {"scene_file": "s.xml", "camera": ("a", "b"), "worlds": 100}),
        ("check --keyframe None", {"scene_file": "tabletop", "keyframe": "None", "photo": None}),
        ("align --at -1 -2e-1 --flip s.xml --out o --level -1e-3", {"at": (-1, -0.2), "flip": True, "level": -0.001}),
        (
            "render prune --cut 1 2 3 4 5 6 f --cut 0 0 0 0 0 -1 --out o",
            {"cut": ((1, 2, 3, 4, 5, 6), (0,) * 5 + (-1,))},
        ),
        ("train plot --key a r s --key b", {"runs": (Path("r"), Path("s")), "key": ("a", "b")}),
        ("train record --out d", {"run": None, "out": Path("d")}),
        ("bench a --splats x b --full --splats y c", {"suites": ("a", "b", "c"), "splats": ("x", "y"), "full": True}),
    ],
)
def test_command_lines_mean_what_they_say(line, expected):
    call = parse(line.split())
    flags = inspect.signature(call.func).bind(*call.args, **call.keywords)
    flags.apply_defaults()
    found = {name: flags.arguments[name] for name in expected}
    assert {name: tuple(value) if isinstance(value, list) else value for name, value in found.items()} == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("demo --world 3", "Unknown option: --world. Did you mean --worlds"),
        ("demo --worlds 1.5", "--worlds.*Must be a whole number. See `mjxsim demo --help`$"),
        ("demo --out gone/a.mp4", "--out gone/a.mp4 must be a file in a folder that exists"),
        ("align s.xml --out o.xml", "either --level or --pairs"),
        ("align s.xml --out o.xml --level 0 --pairs p.csv", "either --level or --pairs"),
        ("render convert f", "--out requires"),
        ("render prune f --out o.ply --box 1 2 3 4 5 nan", "--box.*finite"),
        ("train --gamma 2", "--gamma cannot be 2.0. Expected `float` <= 1"),
        ("train eval --size 64 0.5", "--size.*0.5"),
        ("train eval --size 64 0", "--size"),
        ("train evl", "evl"),
        ("train eval r --json .", "--json . must be a file"),
        ("train plot", "at least one run"),
        ("bench gates --ful", "Unknown option: --ful. "),
    ],
)
def test_a_bad_flag_is_named_in_one_line(tmp_path, monkeypatch, capsys, line, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=words) as refused:
        cli(*line.split())
    assert "\n" not in str(refused.value) and capsys.readouterr().err == ""


def test_the_console_script_works_beside_a_users_own_files(tmp_path):
    for name in ("train.py", "render.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong file ran')")
    script = Path(sys.executable).with_name("mjxsim")
    assert "--worlds" in subprocess.check_output([script, "train", "--help"], cwd=tmp_path, text=True)
