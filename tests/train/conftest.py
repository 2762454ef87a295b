import os
import subprocess
import sys
from pathlib import Path

import pytest
import slider
from commands import succeeds


class Trainer:
    """Runs `python -m train` on the slider task, with NaNs, random looks and a stack of frames."""

    def __init__(self, folder):
        search_path = [str(Path(slider.__file__).parent), os.environ.get("PYTHONPATH")]
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
        self.scene = folder / "scene.xml"
        self.task = folder / "my_task.py"
        self.scene.write_text(slider.XML)
        self.task.write_text("import slider\n\nclass Mine(slider.Faulty):\n    training = {'frame_stack': 2}\n")
        self.flags = ["--task", f"{self.task}:Mine", "--scene", self.scene, "--steps", 20_000, "--physics", "mjx"]

    def __call__(self, *arguments, how=succeeds, **options):
        return how("train", *arguments, env=self.environment, **options)

    def start(self, *arguments, **variables):
        line = [sys.executable, "-m", "train", *map(str, arguments)]
        return subprocess.Popen(
            line, env=self.environment | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    return Trainer(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="session")
def run(train, tmp_path_factory):
    """A finished run."""
    folder = tmp_path_factory.mktemp("training") / "run"
    train(*train.flags, "--out", folder)
    return folder
