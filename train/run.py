"""Run from Python: opening it, scoring it, exporting it and plotting it."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mjxsim
from render.common.cache import cache_compiled_programs
from render.common.errors import UserError, require_extra
from render.common.files import check_output
from train.config import Config, checked_settings
from train.defaults import shared_evenly
from train.loop.base import Loop
from train.loop.build import prepare
from train.loop.checkpointing import load_parameters
from train.networks import Params
from train.networks.custom import Module
from train.policy import Policy
from train.runs import objects, paths
from train.runs.logs import Row, read_rows
from train.runs.stored import StoredRun
from train.scoring.report import EPISODES, Scores

PathLike = str | os.PathLike[str]

DEFAULT_CURVES = ("rollout/success_rate", "rollout/reward")
_CHECKPOINTS = ("last", "best")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Training run, finished or not. Get one from `fit` or `open_run`."""

    _stored: StoredRun
    _config: Config  # with what the user put in place of the run's own
    _objects: objects.Objects
    _checkpoint: str = "last"
    _asked_changes: frozenset[str] = frozenset()  # of "task", "scene", "network" and "physics"
    _trained_by: Loop | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def folder(self) -> Path:
        """Where the run is stored."""
        return self._stored.folder

    @property
    def flags(self) -> dict[str, Any]:
        """Every flag that it was trained with, as in config.json."""
        return self._stored.config.flags

    @property
    def env(self) -> mjxsim.Env:
        """Environment that it is scored in; of several scenes, the first."""
        return self._whole_env

    def metrics(self) -> list[Row]:
        """Load the rows of metrics.jsonl so far, one for each iteration."""
        return read_rows(self.folder)

    def policy(self) -> Policy:
        """Load the trained policy."""
        _, params = self._parameters()
        return Policy(params, self._loop.actor)

    def evaluate(self, episodes: int = EPISODES, *, blind: bool = False, lod: bool = True, seed: int = 0) -> Scores:
        """Score the policy on episodes that training never drew. They are those that `score` gives any policy.

        Args:
            episodes: How many.
            blind: Show the policy black images.
            lod: With False, show it true pictures: every splat and triangle at 1024 px, averaged down.
            seed: Decides the episodes.

        Returns:
            What `mjxsim train eval --json` writes: "success_rate", its 95% confidence interval "success_interval",
            "reward", "episode_length", "episodes", "invalid", "blind", the checkpoint's "step", and "info/NAME" for
            each scalar of the task's info. With several scenes it has "success_by_scene".
        """
        from train.scoring.score import score_run  # Scoring imports this module.

        return score_run(self, episodes, seed, blind, lod)

    def export(self, out: PathLike) -> float:
        """Write the policy as policy.onnx and policy.json, which run without mjxsim. It needs the `export` extra.

        Args:
            out: A folder that holds no policy yet. It is made if it is absent.

        Returns:
            The largest difference between onnxruntime's actions and the policy's.
        """
        folder = Path(out)
        require_extra("export", "export", "jax2onnx", "onnx", "onnxruntime")
        if folder.is_file() or any((folder / name).exists() for name in ("policy.onnx", "policy.json")):
            raise UserError(f"--out {folder} is a file or holds a policy, which is never overwritten; choose another")

        from train.export import export_policy  # it imports those optional packages

        loop, changed = self._prepared
        # A change that the user did not ask for would make policy.json describe what was never trained.
        unasked = [what for what in changed if what not in self._asked_changes]
        remedy = "undo that, or name what changed with --task, --scene or --network to export it as it is now"
        self._stored.require_unchanged(unasked, remedy)
        step, params = self._parameters()
        return export_policy(Policy(params, loop.actor), step, loop.config.world, loop.env, folder)

    def _parameters(self) -> tuple[int, Params]:
        """Load the checkpoint's step and its parameters."""
        return load_parameters(self._stored, self._loop, self._checkpoint)

    def _in_worlds(self, worlds: int) -> "Run":
        """Open the same policy in another number of worlds of its first scene, in which it does not learn."""
        config = self._config.replace(worlds=worlds, other_scenes=(), minibatches=1)  # which divides any number
        return dataclasses.replace(self, _config=config, _trained_by=None)

    @property
    def _loop(self) -> Loop:
        return self._prepared[0]

    @functools.cached_property
    def _prepared(self) -> tuple[Loop, list[str]]:
        """Loop, and which of "scene", "task" and "network" are not as they were in training."""
        if self._trained_by:
            return self._trained_by, []
        config = self._config
        paths.require_present(config.flags, ("task", "scene", "network"))
        has_changed = None if "physics" in self._asked_changes else self._stored.may_have_changed
        loop = prepare(config, objects=objects.load(self.folder, config.flags, self._objects), has_changed=has_changed)
        changed = self._stored.changed(loop.envs, config)
        self._stored.warn_of(changed, loop.env, config)
        return loop, changed

    @functools.cached_property
    def _whole_env(self) -> mjxsim.Env:
        return self._loop.env.replace(lean=False)


def open_run(
    folder: PathLike,
    *,
    checkpoint: str = "last",
    task: str | mjxsim.Task | None = None,
    scene: PathLike | mjxsim.Scene | Sequence[PathLike] | None = None,
    network: "str | Module | None" = None,
    physics: str | None = None,
    option: Mapping[str, object] | Sequence[str] = (),
) -> Run:
    """Open a run. Using its policy runs its task's code, so open only runs that you trust.

    Args:
        folder: The run's folder.
        checkpoint: Which policy to use: the "last", or the "best" by training episodes.
        task: A task in place of the run's.
        scene: A scene, or several, in place of the run's.
        network: The run's own encoder, if its file has moved or it could not be stored.
        physics: An engine in place of the run's. In a changed scene or task it is by default "auto".
        option: Arguments of the task's constructor over the run's, as a dict or as "NAME=VALUE" strings.
    """
    if checkpoint not in _CHECKPOINTS:
        raise UserError(f"--checkpoint must be {' or '.join(_CHECKPOINTS)}, not {checkpoint!r}")
    stored = StoredRun.open(Path(folder))
    overrides = {"task": task, "scene": scene, "network": network, "physics": physics, "option": option or None}
    settings, given = objects.separate(overrides)
    settings = paths.absolute(checked_settings(settings))
    asked = {"task" if name == "option" else name for name in settings}
    inherited = () if "task" in given else stored.config.world.option
    settings["option"] = (*inherited, *settings.get("option", ()))
    if "scene" in settings:
        settings["worlds"] = shared_evenly(stored.config.learner.worlds, 1 + len(settings["other_scenes"]))
    cache_compiled_programs()
    return Run(stored, stored.config.replace(**settings), given, checkpoint, frozenset(asked))


def plot(runs: Sequence[Run | PathLike], out: PathLike = "curves.png", keys: Sequence[str] = DEFAULT_CURVES) -> None:
    """Draw learning curves. Runs that differ only in their seed are one curve, in a band from the least to the most.

    A run that stopped because it had learned holds its last value until the others end.

    Args:
        runs: Runs, or their folders.
        out: The figure: a .png, .svg or .pdf.
        keys: Keys of metrics.jsonl, each of which gets a panel.
    """
    from train.runs.curves import plot_runs  # only here, since matplotlib is slow to import

    if not runs or isinstance(runs, str) or isinstance(keys, str):
        raise UserError("name at least one run's folder; from Python, give runs and keys as lists")
    check_output(Path(out), (".png", ".svg", ".pdf"))
    folders = [run.folder if isinstance(run, Run) else Path(run) for run in runs]
    plot_runs([StoredRun.open(folder) for folder in folders], keys, Path(out))
