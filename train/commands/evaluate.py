"""`mjxsim train eval`."""

from pathlib import Path
from typing import Any

from render.support import cli
from train.commands import overrides
from train.loops.build import prepare
from train.loops.scoring import EPISODES, evaluate
from train.policy import load_policy
from train.runs.folders import write_json
from train.runs.run import Run


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim train eval", "Score a run's newest policy on fresh episodes.")
    parser.add_argument("run", type=Path)
    parser.add_argument("--episodes", type=cli.positive, default=EPISODES)
    parser.add_argument("--blind", action="store_true", help="show the policy black images")
    overrides.add_flags(parser)
    parser.add_argument("--no-lod", action="store_true", help="draw every splat and triangle")
    parser.add_argument("--json", type=cli.output_file, help="also write the scores here")
    options = parser.parse_args(arguments)
    run = Run.open(options.run)
    env, learner = prepare(config := overrides.applied(run.config, options))
    run.warn_if_changed(env, config)
    if options.no_lod:
        exact = {name: env.sim.camera(name, **own | {"lod": False}) for name, own in env.task.cameras.items()}
        env = env.replace(cameras=exact)
    params = load_policy(run, learner)[1]
    report(evaluate(env, learner, params, run.config.seed, options.episodes, options.blind).scores, options.json)


def report(scores: dict[str, Any], path: Path | None) -> None:
    blind = ", blind" * scores["blind"]
    print(f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{blind}", flush=True)
    if path is not None:
        write_json(path, scores)
