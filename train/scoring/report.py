"""Row for each episode, and the scores of some rows."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

from train.loop.episodes import Episode

EPISODES = 128  # that are scored by default

Row = dict[str, Any]  # as in episodes.jsonl
Scores = dict[str, Any]  # as in eval.json


def row_of(episode: Episode) -> Row:
    info = dict(episode.info)
    row: Row = {"episode": episode.number, "success": bool(info.pop("success")), "invalid": bool(info.pop("invalid"))}
    row |= {"reward": float(episode.steps["reward"].sum()), "length": episode.length}
    if episode.scene is not None:
        row["scene"] = episode.scene
    return row | {f"info/{name}": value if np.isfinite(value) else None for name, value in info.items()}


def scores_of(unsorted: Iterable[Row], blind: bool = False, step: int | None = None) -> Scores:
    """Sum up the rows of a policy that has trained for `step` steps. An episode that diverged is a failure."""
    rows = sorted(unsorted, key=lambda row: row["episode"])

    def mean(name: str, among: list[Row] = rows) -> float | None:
        values = [row[name] for row in among if row.get(name) is not None]
        return float(np.mean(values)) if values and np.isfinite(values).all() else None

    successes = sum(row["success"] for row in rows)
    valid = [row for row in rows if not row["invalid"]]
    of_the_task = [name for name in rows[0] if name.startswith("info/") and name != "info/contact_overflow"]
    scenes = sorted({row["scene"] for row in rows if "scene" in row})
    by_scene = [mean("success", [row for row in rows if row["scene"] == scene]) for scene in scenes]
    return {
        "success_rate": successes / len(rows),
        "success_interval": success_interval(successes, len(rows)),
        **({"success_by_scene": by_scene} if scenes else {}),
        "reward": mean("reward"),
        "episode_length": mean("length"),
        "episodes": len(rows),
        "invalid": len(rows) - len(valid),
        **{name: mean(name, valid) for name in of_the_task},
        "blind": blind,
        "step": step,
    }


def success_line(scores: Scores) -> str:
    note = ", blind" if scores["blind"] else ""
    if "success_by_scene" in scores:
        note += "; by scene " + ", ".join(f"{rate:.0%}" for rate in scores["success_by_scene"])
    return f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{note}"


def success_interval(successes: int, episodes: int) -> list[float]:
    """Give Wilson's 95% confidence interval, which holds for few episodes and for rates near 0 and 1.

    SciPy has it too, in a module that takes a third of a second to import.
    """
    z = statistics.NormalDist().inv_cdf(0.975)
    middle = successes + z**2 / 2
    spread = z * math.sqrt(successes * (episodes - successes) / episodes + z**2 / 4)
    low = (middle - spread) / (episodes + z**2) if successes else 0.0
    high = (middle + spread) / (episodes + z**2) if successes < episodes else 1.0
    return [low, high]
