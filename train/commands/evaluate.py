"""`mjxsim train eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import train
from render.common.errors import UserError
from render.common.files import check_replaceable, write_json
from render.common.flags import Positive, Whole
from train.commands.shared_flags import NO_OVERRIDES, USUAL_PICTURES, Overrides, Pictures
from train.scoring.report import EPISODES, success_line

_TIMEOUT = 60.0
_VIDEOS = 8


def evaluate(
    run: Path | None = None,
    /,
    *,
    policy: str | None = None,
    episodes: Positive = EPISODES,
    seed: Whole = 0,
    blind: bool = False,
    lod: bool = True,
    json: Path | None = None,
    out: Path | None = None,
    resume: bool = False,
    videos: Whole = _VIDEOS,
    prompt: str | None = None,
    rename: Sequence[str] = (),
    horizon: Positive | None = None,
    timeout: float = _TIMEOUT,
    overrides: Overrides = NO_OVERRIDES,
    pictures: Pictures = USUAL_PICTURES,
) -> None:
    """Score a run's policy on fresh episodes; or with --policy, anyone's, on the same episodes.

    Args:
        run: The run's folder.
        policy: ws://HOST:PORT, a server of openpi's protocol; file.py:function; or the folder of an export or a run.
        episodes: Episodes to score.
        seed: Decides the episodes.
        blind: Show the policy black images.
        lod: --no-lod shows it true pictures: every splat and triangle at 1024 px, averaged down. It is far slower.
        json: Also write the scores in this file.
        out: A new folder, for each episode's result and videos of failures. If unset, with --policy, scores/TASK-N.
        resume: Go on with the episodes that --out lacks.
        videos: The most failures that get a video.
        prompt: With --policy: its text, in place of the task's instruction.
        rename: With --policy: OURS=THEIRS, its name for an entry of the observation, as in wrist=observation/image.
        horizon: With --policy: how many actions of each chunk are taken. If unset, all.
        timeout: With --policy: the seconds that a server has for each answer.
    """
    if json:
        check_replaceable(json, "episode_length", "scores")
    pairs = [pair.partition("=") for pair in rename]
    if not all(all(pair) for pair in pairs):
        raise UserError("--rename takes OURS=THEIRS, as in wrist=observation/image")
    shown: dict[str, Any] = {"seed": seed, "blind": blind, "lod": lod}
    kept: dict[str, Any] = {"out": out, "resume": resume, "videos": videos}

    if policy is not None and run is None:
        scores = train.score(
            policy,
            overrides.task,
            episodes,
            prompt=prompt,
            rename={ours: theirs for ours, _, theirs in pairs},
            cameras=pictures.camera,
            size=pictures.size,
            horizon=horizon,
            timeout=timeout,
            **shown,
            **kept,
            **overrides.without_a_run(),
        )
    elif policy is not None or run is None:
        raise UserError("give either a run's folder, or --policy with the --task and --scene to score it on")
    elif prompt or rename or horizon or timeout != _TIMEOUT or pictures != USUAL_PICTURES:
        raise UserError("--prompt, --rename, --horizon, --timeout, --camera and --size have no effect without --policy")
    elif out or resume:
        scores = train.score(overrides.open(run), episodes=episodes, **shown, **kept)
    elif videos != _VIDEOS:
        raise UserError("--videos has no effect without --out")
    else:
        scores = overrides.open(run).evaluate(episodes, **shown)

    print(success_line(scores))
    low, high = scores["success_interval"]
    print(f"95% confidence interval {low:.1%} to {high:.1%}")
    for name, value in scores.items():
        if name.startswith("info/") and value is not None:
            print(f"{name} {value:.4g}")
    if "folder" in scores:
        print(f"each episode's result, and videos of any failures, are in {scores['folder']}")
    if json:
        write_json(json, scores)
