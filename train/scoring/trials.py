"""Scoring any policy on numbered episodes, in a folder that keeps each result as it comes.

settings.json    what is being scored
episodes.jsonl   a line for each finished episode
scores.json      the scores so far
failures/        videos of the first episodes that failed
"""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mjxsim
from render.support.errors import UserError, noting
from render.support.files import read_versioned, write_atomically
from render.support.video import write_video
from train.config import is_pickled
from train.exchange.episodes import Episode
from train.exchange.painter import Painter
from train.loops.progress import counter
from train.loops.video import shown_cameras
from train.runs.folders import is_free, locked, write_json
from train.runs.identity import differences, identity
from train.scoring.report import Row, Scores, row_of, scores_of

_FORMAT = 1
_ROW_KEYS = {"episode", "success", "invalid", "reward", "length"}
_UNLESS_STORED: dict[str, Any] = {"blind": False, "lod": True}

Play = Callable[[Iterable[int]], Iterator[Episode]]  # from episodes' numbers to those episodes, in any order


def check_folder(folder: Path, resume: bool) -> None:
    """Refuse an --out that cannot be used, before the work of loading a scene."""
    if resume and not (folder / "settings.json").is_file():
        raise UserError(f"--resume needs an --out that holds scores, and {folder} has none")
    if not resume and not is_free(folder):
        raise UserError(f"--out {folder} is not empty; choose another, or go on with --resume")


def run_trials(
    env: mjxsim.Env, play: Play, folder: Path, settings: dict[str, Any], episodes: int, videos: int
) -> Scores:
    """Play those of the first `episodes` that the folder lacks.

    Args:
        env: The environment.
        play: Plays the policy there.
        folder: New, or one that was begun with the same settings.
        settings: JSON that says what is being scored. It holds the "task", and the report's "blind" and "step".
        episodes: How many are scored in all.
        videos: The most failures that get a video.
    """
    rows: list[Row] = []

    def report(among: list[Row]) -> Scores:
        return scores_of(among) | {"blind": settings["blind"], "step": settings["step"]}

    def what_is_left() -> str:
        return f"The {len(rows)} finished episodes are in {folder}; go on with --resume" if rows else ""

    with locked(folder), noting(what_is_left):
        rows += _begin(folder, settings, env)
        advance = counter(episodes, "episodes", len(rows))
        finished = {row["episode"] for row in rows}
        missing = (number for number in range(episodes) if number not in finished)
        painter = None
        try:
            for episode in play(missing):
                # The video comes first, since an episode that has its line is not played again.
                if not episode.info["success"] and sum(not row["success"] for row in rows) < videos:
                    painter = painter or Painter(env.sim.scene, shown_cameras(env))
                    _write_video(painter, episode, folder / "failures", env.dt)
                with (folder / "episodes.jsonl").open("a", encoding="utf-8") as lines:
                    lines.write(json.dumps(row_of(episode)) + "\n")
                rows.append(row_of(episode))
                write_json(folder / "scores.json", report(rows))
                advance()
            write_json(folder / "scores.json", report(rows))  # even if no episode was owed
        finally:
            if not rows:
                (folder / "settings.json").unlink()  # so that the same command can be tried again
    return report([row for row in rows if row["episode"] < episodes])


def _begin(folder: Path, settings: dict[str, Any], env: mjxsim.Env) -> list[Row]:
    """The rows of the episodes that are already finished."""
    path = folder / "settings.json"
    if not path.exists():
        write_json(path, {"format": _FORMAT, **settings, "identity": identity(env, is_pickled(settings["task"]))})
        return []
    stored = _UNLESS_STORED | read_versioned(path, "score", _FORMAT, dict)
    for name, value in json.loads(json.dumps(settings)).items():
        if stored.get(name, value) != value:
            raise UserError(f"{name} was {stored[name]!r} when {folder} was begun, and cannot change")
    for name in differences(stored["identity"], env) if "identity" in stored else ():
        raise UserError(f"the {name} has changed since {folder} was begun; choose another --out")
    return _finished(folder / "episodes.jsonl")


def _finished(path: Path) -> list[Row]:
    """A row for each episode. A last line that a kill cut short is taken out of the file."""
    *lines, _ = (path.read_bytes() if path.exists() else b"").split(b"\n")
    rows = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            rows[row["episode"]] = row
        except (ValueError, KeyError, TypeError):
            row = {}
        if not row.keys() >= _ROW_KEYS:
            raise UserError(f"{path}: line {number} is damaged; delete it, and its episode is played again")
    write_atomically(path, b"".join(line + b"\n" for line in lines))
    return list(rows.values())


def _write_video(painter: Painter, episode: Episode, folder: Path, seconds_per_step: float) -> None:
    if painter.renderers:
        folder.mkdir(exist_ok=True)
        painter.begin(episode.conditions)
        by_camera = [painter.pictures(episode.steps, camera) for camera in painter.renderers]
        pictures = map(np.hstack, zip(*by_camera, strict=True))
        write_video(folder / f"episode-{episode.number}.mp4", pictures, 1 / seconds_per_step)
