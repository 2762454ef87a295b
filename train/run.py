"""A run from Python: opening it, scoring it, exporting it and plotting it."""

import dataclasses
import functools
import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mjxsim
from render.options import whole_number
from render.support.cli import cache_compiled_programs
from render.support.errors import UserError
from render.support.flags import check_output
from train.config import MOST_SEED, Config
from train.defaults import checked_settings, for_playing
from train.loops.base import Loop
from train.loops.build import prepare
from train.networks.custom import Module
from train.policy import Policy, load_parameters
from train.runs import objects, paths
from train.runs.logs import Row, read_rows
from train.runs.stored import StoredRun
from train.scoring.pictures import with_pictures
from train.scoring.report import EPISODES, Scores, row_of, scores_of
from train.scoring.trained import TrainedPlayer

PathLike = str | os.PathLike[str]

DEFAULT_CURVES = ("rollout/success_rate", "rollout/reward")
_CHECKPOINTS = ("last", "best")


class Prepared(NamedTuple):
    """A run's worlds and its loop."""

    env: mjxsim.Env
    loop: Loop
    changed: Sequence[str] = ()  # which of "scene", "task" and "network" are not as they were in training


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A training run, finished or not. Get one from `fit` or `open_run`."""

    _stored: StoredRun
    _config: Config  # with what the user put in place of the run's own
    _objects: objects.Objects
    _checkpoint: str = "last"
    _asked_changes: frozenset[str] = frozenset()  # of "task", "scene", "network" and "physics"
    _from_training: Prepared | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def folder(self) -> Path:
        """Where the run is stored."""
        return self._stored.folder

    @property
    def flags(self) -> dict[str, Any]:
        """Every flag that it was trained with, as in config.json."""
        return dataclasses.asdict(self._stored.config)

    @property
    def env(self) -> mjxsim.Env:
        """The environment that it is scored in."""
        return self._whole_env

    def metrics(self) -> list[Row]:
        """The rows of metrics.jsonl so far, one for each iteration."""
        return read_rows(self.folder)

    def policy(self) -> Policy:
        """The trained policy."""
        loop = self._prepared.loop
        _, params = load_parameters(self._stored, loop, self._checkpoint)
        return Policy(params, loop)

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
            each scalar of the task's info.
        """
        episodes = whole_number("episodes", episodes)
        step, player = self._player(seed, blind, lod)
        return scores_of(list(map(row_of, player.play(range(episodes))))) | {"blind": blind, "step": step}

    def export(self, out: PathLike) -> float:
        """Write the policy as policy.onnx and policy.json, which run without mjxsim. It needs the `export` extra.

        Args:
            out: A folder that holds no policy yet. It is made if it is absent.

        Returns:
            The largest difference between onnxruntime's actions and the policy's.
        """
        folder = Path(out)
        if not all(importlib.util.find_spec(package) for package in ("jax2onnx", "onnx", "onnxruntime")):
            raise UserError('export needs jax2onnx and onnxruntime; install them with: pip install "mjxsim[export]"')
        if folder.is_file() or any((folder / name).exists() for name in ("policy.onnx", "policy.json")):
            raise UserError(f"--out {folder} is a file or holds a policy, which is never overwritten; choose another")

        from train.export import export_policy  # it imports those optional packages

        env, loop, changed = self._prepared
        # A change that the user did not ask for would make policy.json describe what was never trained.
        unasked = [what for what in changed if what not in self._asked_changes]
        remedy = "undo that, or name what changed with --task, --scene or --network to export it as it is now"
        self._stored.require_unchanged(unasked, remedy)
        step, params = load_parameters(self._stored, loop, self._checkpoint)
        return export_policy(Policy(params, loop), step, self._config, env, folder)

    def _player(self, seed: int, blind: bool, lod: bool) -> tuple[int, TrainedPlayer]:
        """The checkpoint's step, and its policy."""
        seed = whole_number("seed", seed, MOST_SEED, least=0)
        env, loop, _ = self._prepared
        step, params = load_parameters(self._stored, loop, self._checkpoint)
        return step, TrainedPlayer(with_pictures(env, blind, lod), loop, params, seed)

    def _in_worlds(self, worlds: int, seed: int) -> tuple[Config, mjxsim.Env, Policy]:
        """The policy in another number of worlds."""
        config = for_playing(self._config, worlds, seed)
        env, loop, _ = self._prepare(config)
        _, params = load_parameters(self._stored, loop, self._checkpoint)
        return config, env, Policy(params, loop)

    @functools.cached_property
    def _prepared(self) -> Prepared:
        return self._from_training or self._prepare(self._config)

    @functools.cached_property
    def _whole_env(self) -> mjxsim.Env:
        return self._prepared.env.replace(lean=False)

    def _prepare(self, config: Config) -> Prepared:
        paths.require_present(dataclasses.asdict(config), ("task", "scene", "network"))
        has_changed = None if "physics" in self._asked_changes else self._stored.may_have_changed
        env, loop = prepare(config, objects=objects.load(self.folder, config, self._objects), has_changed=has_changed)
        changed = self._stored.changed(env, config)
        self._stored.warn_of(changed, env, config)
        return Prepared(env, loop, changed)


def open_run(
    folder: PathLike,
    *,
    checkpoint: str = "last",
    task: str | mjxsim.Task | None = None,
    scene: PathLike | mjxsim.Scene | None = None,
    network: "str | Module | None" = None,
    physics: str | None = None,
    option: Mapping[str, object] | Sequence[str] = (),
) -> Run:
    """Open a run. Using its policy runs its task's code, so open only runs that you trust.

    Args:
        folder: The run's folder.
        checkpoint: Which policy to use: the "last", or the "best" by training episodes.
        task: A task in place of the run's.
        scene: A scene in place of the run's.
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
    inherited = () if "task" in given else stored.config.option
    settings["option"] = (*inherited, *settings.get("option", ()))
    cache_compiled_programs()
    return Run(stored, dataclasses.replace(stored.config, **settings), given, checkpoint, frozenset(asked))


def plot(runs: Sequence[Run | PathLike], out: PathLike = "curves.png", keys: Sequence[str] = DEFAULT_CURVES) -> None:
    """Draw learning curves. Runs that differ only in their seed are one curve, in a band from the least to the most.

    Args:
        runs: Runs, or their folders.
        out: The figure: a .png, .svg or .pdf.
        keys: Keys of metrics.jsonl, each of which gets a panel.
    """
    from train.curves import plot_runs  # only here, since matplotlib is slow to import

    if not runs or isinstance(runs, str) or isinstance(keys, str):
        raise UserError("name at least one run's folder; from Python, give runs and keys as lists")
    check_output(Path(out), (".png", ".svg", ".pdf"))
    folders = [run.folder if isinstance(run, Run) else Path(run) for run in runs]
    plot_runs([StoredRun.open(folder) for folder in folders], keys, Path(out))
