"""`mjxsim train eval`: score a run's policy."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from tyro.conf import Positional

import mjxsim
from render.support.flags import Positive, check_writable, parse_flags
from train.commands.overrides import Overrides
from train.loops.build import prepare
from train.loops.scoring import EPISODES, evaluate
from train.policy import load_policy
from train.runs.folders import write_json
from train.runs.run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalFlags:
    """Score a run's newest policy on fresh episodes."""

    run: Positional[Path]
    """The run's folder."""
    episodes: Positive = EPISODES
    """Episodes to score."""
    blind: bool = False
    """Show the policy black images."""
    overrides: Overrides
    no_lod: bool = False
    """Draw every splat and triangle, with no level of detail."""
    json: Path | None = None
    """Also write the scores in this file."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(EvalFlags, "mjxsim train eval", arguments)
    if flags.json:
        check_writable("--json", flags.json)
    run = Run.open(flags.run)
    config = flags.overrides.apply(run.config)
    env, loop = prepare(config)
    run.warn_if_changed(env, config)
    if flags.no_lod:
        env = _without_lod(env)
    _, params = load_policy(run, loop)
    evaluation = evaluate(env, loop, params, run.config.seed, flags.episodes, flags.blind)
    report(evaluation.scores, flags.json)


def _without_lod(env: mjxsim.Env) -> mjxsim.Env:
    cameras = {name: env.sim.camera(name, **options | {"lod": False}) for name, options in env.task.cameras.items()}
    return env.replace(cameras=cameras)


def report(scores: Mapping[str, float], path: Path | None) -> None:
    """Print the success rate, and write all the scores as JSON if there is a `path`."""
    note = ", blind" if scores["blind"] else ""
    print(f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{note}", flush=True)
    if path is not None:
        write_json(path, scores)
