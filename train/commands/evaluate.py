"""`mjxsim train eval`: score a run's policy, or anyone's."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, UseAppendAction, arg

from render.support.errors import UserError
from render.support.flags import Finite, Positive, Whole, check_replaceable, parse_flags
from train.commands.overrides import Overrides
from train.commands.views import ViewFlags
from train.runs.folders import write_json
from train.scores import score
from train.scoring.report import EPISODES, Scores, success_line


@dataclasses.dataclass(frozen=True)
class PolicyFlags:
    """Any policy, on episodes that are the same for all."""

    policy: str | None = None
    """ws://HOST:PORT, a server of openpi's protocol; file.py:function; or the folder of an export or a run."""
    out: Annotated[Path | None, arg(metavar="DIR")] = None
    """A new folder, for each episode's result and videos of failures. If unset, with --policy, scores/TASK-N."""
    resume: bool = False
    """Go on with the episodes that --out lacks."""
    seed: Whole = 0
    """Decides the episodes."""
    prompt: str | None = None
    """The text that the policy is given, in place of the task's instruction."""
    rename: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="OURS=THEIRS")] = ()
    """The policy's name for an entry of the observation, as in wrist=observation/image."""
    horizon: Positive | None = None
    """How many actions of each chunk are taken. If unset, all."""
    timeout: Finite = 60.0
    """The seconds that a server has for each answer."""
    videos: Whole = 8
    """The most failures that get a video."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalFlags:
    """Score a run's policy on fresh episodes; or with --policy, anyone's."""

    run: Positional[Path | None] = None
    """The run's folder."""
    episodes: Positive = EPISODES
    """Episodes to score."""
    blind: bool = False
    """Show the policy black images."""
    overrides: Overrides
    no_lod: bool = False
    """Show the policy true pictures: every splat and triangle at 1024 px, averaged down. It is far slower."""
    json: Path | None = None
    """Also write the scores in this file."""
    outside: PolicyFlags
    views: ViewFlags


def main(arguments: list[str]) -> None:
    flags = parse_flags(EvalFlags, "mjxsim train eval", arguments)
    if flags.json:
        check_replaceable(flags.json, "episode_length", "scores")
    if (flags.run is None) == (flags.outside.policy is None):
        raise UserError("give either a run's folder, or --policy with the --task and --scene to score it on")
    scores = _of_policy(flags) if flags.run is None else _of_run(flags.run, flags)

    print(success_line(scores))
    low, high = scores["success_interval"]
    print(f"95% confidence interval {low:.1%} to {high:.1%}")
    for name, value in scores.items():
        if name.startswith("info/") and value is not None:
            print(f"{name} {value:.4g}")
    if "folder" in scores:
        print(f"each episode's result, and videos of any failures, are in {scores['folder']}")
    if flags.json:
        write_json(flags.json, scores)


def _of_run(folder: Path, flags: EvalFlags) -> Scores:
    own = flags.outside
    usable = PolicyFlags(
        out=own.out, resume=own.resume, seed=own.seed, videos=own.videos if own.out else PolicyFlags.videos
    )
    for given, unset in ((own, usable), (flags.views, ViewFlags())):
        for name, value in dataclasses.asdict(given).items():
            if value != getattr(unset, name):
                raise UserError(f"--{name} has no effect without {'--out' if name == 'videos' else '--policy'}")
    run = flags.overrides.open(folder)
    shown: dict[str, Any] = {"seed": own.seed, "blind": flags.blind, "lod": not flags.no_lod}
    if own.out is None and not own.resume:
        return run.evaluate(flags.episodes, **shown)
    return score(run, episodes=flags.episodes, out=own.out, resume=own.resume, videos=own.videos, **shown)


def _of_policy(flags: EvalFlags) -> Scores:
    overrides = flags.overrides
    if overrides.network or overrides.checkpoint != Overrides.checkpoint:
        raise UserError("--network and --checkpoint have no effect with --policy")
    own = dataclasses.asdict(flags.outside)
    pairs = [pair.partition("=") for pair in own.pop("rename")]
    if not all(all(pair) for pair in pairs):
        raise UserError("--rename takes OURS=THEIRS, as in wrist=observation/image")
    return score(
        task=overrides.task,
        episodes=flags.episodes,
        rename={ours: theirs for ours, _, theirs in pairs},
        cameras=flags.views.camera,
        size=flags.views.size,
        blind=flags.blind,
        lod=not flags.no_lod,
        **own,
        **overrides.of_task(),
    )
