"""Scoring any policy on numbered episodes, in a folder that keeps each result as it comes.

settings.json    what is being scored
episodes.jsonl   a line for each finished episode
scores.json      the scores so far
failures/        videos of the first episodes that failed
"""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

import mjxsim
from render.support.errors import UserError
from render.support.files import read_versioned, write_atomically
from render.support.names import names
from render.support.video import write_video
from train.exchange.episodes import Actor, Episode, play
from train.exchange.painter import Painter
from train.loops.progress import counter
from train.loops.scoring import Scores, success_interval
from train.runs.folders import is_free, locked, write_json

_FORMAT = 1
_VIDEO_HEIGHT = 256  # pixels
_POLICY_CAMERAS = 2  # that a video shows, at most

Row = dict[str, Any]


def check_folder(folder: Path, resume: bool) -> None:
    """Refuse an --out that cannot be used, before the work of loading a scene."""
    if resume and not (folder / "settings.json").is_file():
        raise UserError(f"--resume needs an --out that holds scores, and {folder} has none")
    if not resume and not is_free(folder):
        raise UserError(f"--out {folder} is not empty; choose another, or go on with --resume")


def run_trials(
    env: mjxsim.Env, actor: Actor, folder: Path, settings: dict[str, Any], episodes: int, videos: int
) -> Scores:
    """Play those of the first `episodes` that the folder lacks.

    Args:
        env: The environment.
        actor: The policy.
        folder: New, or one that was begun with the same settings.
        settings: JSON that says what is being scored. It holds the "seed".
        episodes: How many are scored in all.
        videos: The most failures that are filmed.
    """
    with locked(folder):
        rows = _begin(folder, settings)
        advance = counter(episodes, "episodes", len(rows))
        missing = sorted(set(range(episodes)) - {row["episode"] for row in rows})
        painter = None
        try:
            for episode in play(env, actor, settings["seed"], missing):
                rows.append(_row(episode))
                with (folder / "episodes.jsonl").open("a", encoding="utf-8") as lines:
                    lines.write(json.dumps(rows[-1]) + "\n")
                write_json(folder / "scores.json", _scores(rows))
                if not rows[-1]["success"] and sum(not row["success"] for row in rows) <= videos:
                    painter = painter or _painter(env)
                    _film(painter, episode, folder / "failures", env.dt)
                advance()
        except UserError as error:
            if not rows:
                raise
            raise UserError(
                f"{error}. The {len(rows)} finished episodes are in {folder}; go on with --resume"
            ) from None
        finally:
            if not rows:
                (folder / "settings.json").unlink()  # so that the same command can be tried again
    return _scores([row for row in rows if row["episode"] < episodes])


def _begin(folder: Path, settings: dict[str, Any]) -> list[Row]:
    """The rows of the episodes that are already finished."""
    path = folder / "settings.json"
    if not path.exists():
        write_json(path, {"format": _FORMAT, **settings})
        return []
    stored = read_versioned(path, "score", _FORMAT, dict)
    for name, value in json.loads(json.dumps(settings)).items():
        if stored.get(name) != value:
            raise UserError(f"{name} was {stored.get(name)!r} when {folder} was begun, and cannot change")
    path = folder / "episodes.jsonl"
    *lines, _ = (path.read_bytes() if path.exists() else b"").split(b"\n")  # A kill may have cut the last short.
    try:
        rows = [json.loads(line) for line in lines]
    except ValueError as error:
        raise UserError(f"{path}: damaged ({error})") from None
    write_atomically(path, b"".join(line + b"\n" for line in lines))
    return rows


def _row(episode: Episode) -> Row:
    info = dict(episode.info)
    row: Row = {"episode": episode.number, "success": bool(info.pop("success")), "invalid": bool(info.pop("invalid"))}
    row |= {"reward": float(episode.steps["reward"].sum()), "length": episode.length}
    return row | {f"info/{name}": value if np.isfinite(value) else None for name, value in info.items()}


def _scores(rows: list[Row]) -> Scores:
    def mean(name: str) -> float | None:
        values = [row[name] for row in rows if row.get(name) is not None]
        return float(np.mean(values)) if values else None

    successes = sum(row["success"] for row in rows)
    return {
        "success_rate": successes / len(rows),
        "success_interval": success_interval(successes / len(rows), len(rows)),
        "reward": mean("reward"),
        "episode_length": mean("length"),
        "episodes": len(rows),
        "invalid": sum(row["invalid"] for row in rows),
        **{name: mean(name) for name in rows[0] if name.startswith("info/")},
    }


def _painter(env: mjxsim.Env) -> Painter:
    """A camera that the policy does not use, if there is one, and some that it does."""
    every_camera = names(env.sim.scene.model, "camera")
    spectators = [index for index, name in enumerate(every_camera) if name not in env.cameras]
    cameras: dict[str | int, dict[str, Any]] = {index: {"width": _VIDEO_HEIGHT * 4 // 3} for index in spectators[:1]}
    for name, renderer in itertools.islice(env.cameras.items(), _POLICY_CAMERAS):
        width = min(_VIDEO_HEIGHT * renderer.width // renderer.height, 4 * _VIDEO_HEIGHT)
        cameras[name] = {"width": width, "crop": env.task.cameras.get(name, {}).get("crop")}
    return Painter(env.sim.scene, {camera: options | {"height": _VIDEO_HEIGHT} for camera, options in cameras.items()})


def _film(painter: Painter, episode: Episode, folder: Path, seconds_per_step: float) -> None:
    if painter.renderers:
        folder.mkdir(exist_ok=True)
        painter.begin(episode.conditions)
        films = [painter.film(episode.steps, camera) for camera in painter.renderers]
        pictures = map(np.hstack, zip(*films, strict=True))
        write_video(folder / f"episode-{episode.number}.mp4", pictures, 1 / seconds_per_step)
