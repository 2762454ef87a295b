"""`mjxsim train plot`: learning curves, with runs that differ only in their seed drawn as one."""

import dataclasses
import io
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from render.support import cli
from render.support.errors import UserError
from render.support.files import write_atomically
from train.config import Config
from train.runs import paths
from train.runs.logs import read_rows
from train.runs.run import Run

_KEYS = ("rollout/success_rate", "rollout/reward")


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim train plot", "Draw the mean over seeds, in a band from the least to the most.")
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN")
    parser.add_argument(
        "--key", action="append", help=f"of metrics.jsonl; may be repeated (default: {', '.join(_KEYS)})"
    )
    parser.add_argument("--out", type=cli.output_file, default=Path("curves.png"), help="default: curves.png")
    options = parser.parse_args(arguments)
    cli.check_output(options.out, (".png", ".svg", ".pdf"))
    groups, keys = _grouped([Run.open(folder) for folder in options.runs]), options.key or _KEYS
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((5 * len(keys), 3.4 + 0.2 * len(groups)), layout="constrained")
        for key, axes in zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True):
            for label, runs in groups.items():
                steps, values = curves(runs, key)
                label = textwrap.fill(f"{label} ({len(runs)} seed{'s' * (len(runs) > 1)})", 64 * len(keys))
                axes.plot(steps, values.mean(0), label=label)
                axes.fill_between(steps, values.min(0), values.max(0), alpha=0.25)
            axes.set(xlabel="steps", title=key)
            axes.locator_params(axis="x", nbins=5)
        lines = figure.axes[0].lines
        figure.legend(lines, [str(line.get_label()) for line in lines], loc="outside lower left", fontsize="small")
        figure.savefig(picture := io.BytesIO(), format=options.out.suffix[1:].lower())
    write_atomically(options.out, picture.getvalue())
    print(f"wrote {options.out}")


def _grouped(runs: list[Run]) -> dict[str, list[Run]]:
    """By a label that says how a group differs from the others."""
    groups: dict[Config, list[Run]] = {}
    for run in runs:
        groups.setdefault(dataclasses.replace(run.config, seed=0, save_every=1), []).append(run)
    labels = [_label(config, list(groups)) for config in groups]
    return {
        label + f", {members[0].folder}" * (labels.count(label) > 1): members
        for label, members in zip(labels, groups.values(), strict=True)
    }


def _label(config: Config, others: list[Config]) -> str:
    own, *rest = (paths.brief(dataclasses.asdict(each)) for each in (config, *others))
    peers = [other for other in rest if (other["task"], other["algo"]) == (own["task"], own["algo"])]
    differing = {name: value for name, value in own.items() if any(other[name] != value for other in peers)}
    options = differing.pop("option", ())
    flags = [f"{name} {value}" for name, value in differing.items() if value != ""]
    return ", ".join([f"{paths.class_name(config.task)} {config.algo}", *options, *flags])


def curves(runs: list[Run], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Steps, and (runs, steps) values, as far as the shortest run goes."""
    points: list[np.ndarray] = []
    for run in runs:
        rows = read_rows(run.folder)
        if not (found := [(row["step"], row[key]) for row in rows if row.get(key) is not None]):
            raise UserError(
                f"{run.folder} has not logged {key}; it has {', '.join(rows[-1]) if rows else 'no rows yet'}"
            )
        points.append(np.array(found).T)
    steps = np.unique(np.concatenate([steps for steps, _ in points]))
    steps = steps[steps <= min(own[-1] for own, _ in points)]
    return steps, np.array([np.interp(steps, *own) for own in points])
