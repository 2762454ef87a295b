"""Learning curves. Runs that differ only in their seed are drawn as one."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from render.common.errors import UserError
from render.common.files import drafted
from train.config import Config
from train.runs import paths
from train.runs.logs import read_rows
from train.runs.stored import StoredRun
from train.runs.trials import has_learned

_PANEL_WIDTH = 5  # inches
_PANEL_HEIGHT = 3.4
_LEGEND_LINE_HEIGHT = 0.2
_LEGEND_CHARACTERS_PER_PANEL = 64


class Curves(NamedTuple):
    """One metric of several runs, at the same steps."""

    steps: np.ndarray  # (steps,)
    values: np.ndarray  # (runs, steps)


def plot_runs(runs: list[StoredRun], keys: Sequence[str], out: Path) -> None:
    """Write a figure with a panel for each metric in `keys`, in the format that the suffix of `out` names."""
    groups = group_seeds(runs)
    labels = [_legend_entry(label, len(seeds), len(keys)) for label, seeds in groups.items()]
    size = (_PANEL_WIDTH * len(keys), _PANEL_HEIGHT + _LEGEND_LINE_HEIGHT * len(groups))
    with drafted(out) as draft, matplotlib.rc_context({"text.parse_math": False}):  # a label may hold a $
        figure = Figure(size, layout="constrained")
        panels = figure.subplots(1, len(keys), squeeze=False)[0]
        for key, panel in zip(keys, panels, strict=True):
            _draw_panel(panel, key, list(groups.values()))
        figure.legend(panels[0].lines, labels, loc="outside lower left", fontsize="small")
        figure.savefig(draft, format=out.suffix[1:].lower())


def _legend_entry(label: str, seeds: int, panels: int) -> str:
    count = "1 seed" if seeds == 1 else f"{seeds} seeds"
    return textwrap.fill(f"{label} ({count})", _LEGEND_CHARACTERS_PER_PANEL * panels)


def _draw_panel(panel: Axes, key: str, groups: list[list[StoredRun]]) -> None:
    for seeds in groups:
        steps, values = curves(seeds, key)
        panel.plot(steps, values.mean(0))
        panel.fill_between(steps, values.min(0), values.max(0), alpha=0.25)
    panel.set(xlabel="steps", title=key)
    panel.locator_params(axis="x", nbins=5)


def group_seeds(runs: list[StoredRun]) -> dict[str, list[StoredRun]]:
    """Group the runs that differ only in their seed, under a label that says how they differ from the others."""
    by_config: dict[Config, list[StoredRun]] = {}
    for run in runs:
        config = run.config.replace(seed=0, save_every=1, video_every=0)  # the last two change nothing
        by_config.setdefault(config, []).append(run)

    labels = [_label(config, list(by_config)) for config in by_config]
    groups = {}
    for label, seeds in zip(labels, by_config.values(), strict=True):
        unique = label if labels.count(label) == 1 else f"{label}, {seeds[0].folder}"
        groups[unique] = seeds
    return groups


def _label(config: Config, configs: list[Config]) -> str:
    """Return the task, the learner, and the settings in which others with that task and learner differ."""
    own = paths.brief(config.flags)
    others = [paths.brief(other.flags) for other in configs]
    peers = [other for other in others if other["task"] == own["task"] and other["algo"] == own["algo"]]
    differing = {name: value for name, value in own.items() if any(peer[name] != value for peer in peers)}
    options = differing.pop("option", ())
    settings = [f"{name} {value}" for name, value in differing.items() if value != ""]
    return ", ".join([f"{paths.class_name(config.world.task)} {config.learner.algo}", *options, *settings])


def curves(runs: list[StoredRun], key: str) -> Curves:
    """Return the metric `key` at every step that any of the runs logged.

    It ends where the shortest run does. But one that stopped because it had learned holds its last value.
    """
    logged = [_logged(run, key) for run in runs]
    steps = np.unique(np.concatenate([own_steps for own_steps, _ in logged]))
    for run, (own_steps, _) in zip(runs, logged, strict=True):
        if not has_learned(read_rows(run.folder), run.config.learner):
            steps = steps[steps <= own_steps[-1]]
    return Curves(steps, np.array([np.interp(steps, own_steps, values) for own_steps, values in logged]))


def _logged(run: StoredRun, key: str) -> np.ndarray:
    """Read (2, rows): the steps at which a run logged `key`, and its values."""
    rows = read_rows(run.folder)
    points = [(row["step"], row[key]) for row in rows if row.get(key) is not None]
    if not points:
        available = ", ".join(rows[-1]) if rows else "no rows yet"
        raise UserError(f"{run.folder} has not logged {key}; it has {available}")
    return np.array(points).T
