"""A row for each episode, and the scores of some rows."""

import math
from typing import Any

import numpy as np

from train.exchange.episodes import Episode

EPISODES = 128  # that are scored by default
_Z_95 = 1.959964  # standard deviations

Row = dict[str, Any]  # as in episodes.jsonl
Scores = dict[str, Any]  # as in eval.json


def row_of(episode: Episode) -> Row:
    info = dict(episode.info)
    row: Row = {"episode": episode.number, "success": bool(info.pop("success")), "invalid": bool(info.pop("invalid"))}
    row |= {"reward": float(episode.steps["reward"].sum()), "length": episode.length}
    return row | {f"info/{name}": value if np.isfinite(value) else None for name, value in info.items()}


def scores_of(rows: list[Row]) -> Scores:
    """An episode that diverged is a failure, and has no info."""
    rows = sorted(rows, key=lambda row: row["episode"])

    def mean(name: str, among: list[Row] = rows) -> float | None:
        values = [row[name] for row in among if row.get(name) is not None]
        return float(np.mean(values)) if values and np.isfinite(values).all() else None

    success_rate = sum(row["success"] for row in rows) / len(rows)
    valid = [row for row in rows if not row["invalid"]]
    of_the_task = [name for name in rows[0] if name.startswith("info/") and name != "info/contact_overflow"]
    return {
        "success_rate": success_rate,
        "success_interval": success_interval(success_rate, len(rows)),
        "reward": mean("reward"),
        "episode_length": mean("length"),
        "episodes": len(rows),
        "invalid": len(rows) - len(valid),
        **{name: mean(name, valid) for name in of_the_task},
    }


def success_line(scores: Scores) -> str:
    note = ", blind" if scores["blind"] else ""
    return f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{note}"


def success_interval(rate: float, episodes: int) -> list[float]:
    """Wilson's 95% confidence interval, which holds for few episodes and for rates near 0 and 1."""
    prior = _Z_95**2 / episodes
    middle = (rate + prior / 2) / (1 + prior)
    half = math.sqrt(prior * (rate * (1 - rate) + prior / 4)) / (1 + prior)
    return [max(middle - half, 0.0), min(middle + half, 1.0)]
