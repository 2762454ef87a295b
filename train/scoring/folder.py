"""Scoring any policy on numbered episodes, in a folder that keeps each result as it comes.

settings.json    what is being scored
episodes.jsonl   a line for each finished episode
scores.json      the scores so far
failures/        videos of the first episodes that failed
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

import mjxsim
from render.common.errors import UserError, noting
from render.common.files import locked, read_versioned, require_free, write_atomically, write_json
from render.common.progress import waiting
from train.config import is_pickled
from train.loop.episodes import Episode
from train.loop.video import Videos
from train.runs.identity import differences, identity
from train.scoring.report import Row, Scores, row_of, scores_of

_FORMAT = 1
_UNLESS_STORED: dict[str, Any] = {"blind": False, "lod": True}

Play = Callable[[Iterable[int]], Iterator[Episode]]  # from episodes' numbers to those episodes, in any order


class _StoredRow(msgspec.Struct):
    episode: int
    success: bool
    invalid: bool
    reward: float
    length: int


def check_folder(folder: Path, resume: bool) -> None:
    """Refuse an --out that cannot be used, before the work of loading a scene."""
    if resume and not (folder / "settings.json").is_file():
        raise UserError(f"--resume needs an --out that holds scores, and {folder} has none")
    if not resume:
        require_free(folder, "choose another, or go on with --resume")


def score_into(
    envs: Sequence[mjxsim.Env], play_episodes: Play, folder: Path, settings: dict[str, Any], episodes: int, videos: int
) -> Scores:
    """Play those of the first `episodes` that the folder lacks.

    Args:
        envs: The environment in each scene.
        play_episodes: Plays the policy there.
        folder: New, or one that was begun with the same settings.
        settings: JSON that says what is being scored. It holds the "task", and the report's "blind" and "step".
        episodes: How many are scored in all.
        videos: The most failures that get a video.
    """
    rows: list[Row] = []

    def report(among: list[Row]) -> Scores:
        return scores_of(among, settings["blind"], settings["step"])

    def what_is_left() -> str:
        return f"The {len(rows)} finished episodes are in {folder}; go on with --resume" if rows else ""

    with locked(folder), noting(what_is_left), waiting("scoring") as wait:
        rows += _begin(folder, settings, envs)
        finished = {row["episode"] for row in rows}
        missing = (number for number in range(episodes) if number not in finished)
        films = Videos(*envs)
        try:
            for episode in play_episodes(missing):
                # The video comes first, since an episode that has its line is not played again.
                if not episode.info["success"] and sum(not row["success"] for row in rows) < videos:
                    films.write([episode], folder / "failures" / f"episode-{episode.number}.mp4")
                with (folder / "episodes.jsonl").open("a", encoding="utf-8") as lines:
                    lines.write(json.dumps(row_of(episode)) + "\n")
                rows.append(row_of(episode))
                write_json(folder / "scores.json", report(rows))
                wait.count(len(rows), episodes, "episodes")
            write_json(folder / "scores.json", report(rows))  # even if no episode was owed
        finally:
            if not rows:
                (folder / "settings.json").unlink()  # so that the same command can be tried again
    return report([row for row in rows if row["episode"] < episodes])


def _begin(folder: Path, settings: dict[str, Any], envs: Sequence[mjxsim.Env]) -> list[Row]:
    """Return the rows of the episodes that are already finished."""
    path = folder / "settings.json"
    if not path.exists():
        first, *others = (identity(env, is_pickled(settings["task"])) for env in envs)
        write_json(path, {"format": _FORMAT, **settings, "identity": first, "other_identities": others})
        return []
    stored = _UNLESS_STORED | read_versioned(path, "score", _FORMAT, dict)
    for name, value in json.loads(json.dumps(settings)).items():
        if stored.get(name, value) != value:
            raise UserError(f"{name} was {stored[name]!r} when {folder} was begun, and cannot change")
    identities = [stored["identity"], *stored.get("other_identities", ())] if "identity" in stored else []
    for changed in filter(None, map(differences, identities, envs)):
        raise UserError(f"the {changed[0]} has changed since {folder} was begun; choose another --out")
    return _finished(folder / "episodes.jsonl")


def _finished(path: Path) -> list[Row]:
    """Read a row for each episode. A last line that a kill cut short is taken out of the file."""
    *lines, _ = (path.read_bytes() if path.exists() else b"").split(b"\n")
    rows = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            rows[msgspec.convert(row, _StoredRow).episode] = row
        except ValueError:
            raise UserError(f"{path}: line {number} is damaged; delete it, and its episode is played again") from None
    write_atomically(path, b"".join(line + b"\n" for line in lines))
    return list(rows.values())
