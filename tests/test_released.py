"""What was written against a release still works: its names, its docs' snippets and its examples, from git."""

import ast
import io
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import imageio.v3 as iio
import pytest
from commands import parsed, succeeds
from pages import ROOT, blocks, follow, lines, words
from pictures import random_splats

import render

RELEASES = ["a9ebf41"]


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory, git_history):
    """A folder with the release's docs, examples and public.txt, and none of its source."""
    paths = ["README.md", "docs", "examples", "tests/public.txt", "mjxsim/scenes/tabletop.xml"]
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", "--format=zip", request.param, *paths])
    folder = tmp_path_factory.mktemp(request.param)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("train.fitting.EPISODES", 4)


def parameters(public_file):
    """For each public name, the names of its positional parameters in order, its keywords, and those required."""
    found = {}
    for line in public_file.read_text().splitlines():
        name, _, rest = re.sub(r"<\w+>", "...", line).partition("(")
        given = ast.parse(f"def f({rest or ')'}: pass").body[0].args
        positional = [parameter.arg for parameter in given.args]
        keywords = [parameter.arg for parameter in given.kwonlyargs]
        required = positional[: len(positional) - len(given.defaults)]
        required += [keyword for keyword, default in zip(keywords, given.kw_defaults, strict=True) if default is None]
        found[name] = positional, set(keywords), set(required)
    return found


def test_no_name_parameter_or_flag_is_lost(release):
    today = parameters(ROOT / "tests/public.txt")
    for name, (positional, keywords, required) in parameters(release / "tests/public.txt").items():
        now_positional, now_keywords, now_required = today[name]
        assert now_positional[: len(positional)] == positional, name
        assert keywords <= {*now_positional, *now_keywords}, name
        assert now_required <= required, name


def test_its_commands_for_the_bench_and_clusters_parse(release):
    for line in lines(release / "docs/scaling.md") + lines(release / "docs/performance.md"):
        assert parsed(*words(line)), line


@pytest.mark.long
@pytest.mark.parametrize("page", ["README.md", "docs/physics.md", "docs/rendering.md", "docs/tasks.md"])
def test_its_python_runs(cpu, release, page):
    render.save_splats("room.spz", random_splats(100))
    code = "\n".join(blocks(release / page, "python"))
    assert code
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pytest.mark.long
def test_its_tutorial_and_file_commands_run(cpu, release, data_dir):
    shutil.copytree(release / "examples/tutorial", ".", dirs_exist_ok=True)
    shutil.copy(data_dir / "splats/plant.splat", ".")
    shutil.copy(data_dir / "kitchen/kitchen.spz", "room.spz")
    scan = '<custom><text name="room:splat" data="room.spz"/></custom>'
    Path("room.xml").write_text(f'<mujoco><worldbody><site name="room"/></worldbody>{scan}</mujoco>')
    follow(release / "docs/tutorial.md", **{"PATH/TO/mujoco_menagerie": data_dir / "robots"})
    assert Path("runs/reach/videos/final.mp4").exists()

    render.save_splats("scan.ply", random_splats(100))
    shutil.copy(data_dir / "splats/formats/playbot8k.sog", "scan.sog")
    follow(release / "docs/formats.md")
    assert len(render.load_splats("small.spz")) > 8000


@pytest.mark.long
def test_its_training_commands_run(cpu, release):
    shutil.copy(release / "mjxsim/scenes/tabletop.xml", "my_scene.xml")
    follow(release / "docs/training.md")
    exec("".join(blocks(release / "docs/training.md", "python")), found := {})
    assert found["action"].shape == (1, 4)


@pytest.mark.long
def test_its_examples_run(cpu, release, monkeypatch):
    def example(name, *arguments):
        return subprocess.check_output([sys.executable, release / "examples" / name, *arguments], text=True)

    monkeypatch.setenv("XLA_FLAGS", "")  # these run for longer than they compile
    example("gallery.py", ".")
    assert iio.imread("gallery.jpg").std() > 10
    before, after = map(float, re.findall(r"(\S+) mm", example("recover_camera_pose.py")))
    assert after < before / 5
    succeeds("train", "--task", "lift", "--steps", 12_000, "--physics", "mujoco", "--frame-stack", 2, "--out", "run")
    succeeds("train", "export", "run", "--out", "policy")
    assert int(re.search(r"rose (\S+) mm", example("drive_mujoco.py", "policy"))[1]) >= 100
