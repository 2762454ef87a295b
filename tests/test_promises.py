"""What is public stays as it is, and what was stored still opens. Only ever add to public.txt and stored/."""

import dataclasses
import importlib
import inspect
import json
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from commands import parsers

from train import training
from train.learners import prepare
from train.logs import read_rows
from train.replay.kept import Kept
from train.run import Run

HERE = Path(__file__).parent
COMMANDS = """mjxsim demo, mjxsim check, mjxsim view, mjxsim align, render info, render convert, render prune, train,
train eval, train export, train plot, train record, bench"""


def signature(function):
    """Names, kinds and plain defaults."""
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in bare if not p.name.startswith("_")]))


def public():
    for module in map(importlib.import_module, ("render", "render.effects", "mjxsim", "mjxsim.tasks", "mjxsim.gym")):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (signature(thing) if callable(thing) else "")
            ours = [kind for kind in getattr(thing, "__mro__", ()) if kind.__module__.startswith(("render", "mjxsim"))]
            for member in sorted({m for kind in ours for m in (*vars(kind), *inspect.get_annotations(kind))}):
                if not member.startswith(("_", "tree_")) or member in ("__call__", "__getitem__", "__len__"):
                    value = getattr(thing, member, None)
                    yield f"{path}.{member}" + (signature(value) if inspect.isroutine(value) else "")
    for command in map(str.split, COMMANDS.split(",")):
        flags = (" ".join(action.option_strings) or action.dest for action in parsers(*command)._actions[1:])
        yield from (f"$ {' '.join(command)} {flag}" for flag in flags)


def test_the_public_names_and_signatures():
    assert list(public()) == (HERE / "public.txt").read_text().splitlines()


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_run_of_format_1_opens_whole(cpu, tmp_path, algo):
    zipfile.ZipFile(HERE / "stored" / "format-1.zip").extractall(tmp_path)
    run, expected = Run.open(tmp_path / algo), json.loads((tmp_path / "actions.json").read_text())[algo]
    env, loop = prepare(run.config)
    step, progress = training._restored(run, loop)
    assert step == read_rows(run.folder)[-1]["step"] and not run.changed(env)
    np.testing.assert_allclose(loop.greedy(progress.learner.params, progress.worlds.obs), expected, atol=1e-5)
    # The stored worlds are those that the stored pictures show.
    again = env.reset(jax.random.key(0), progress.worlds.state, np.zeros(2, bool))[1]
    np.testing.assert_allclose(again["privileged"], progress.worlds.obs["privileged"], atol=1e-6)
    if algo == "dqn":
        recorded = Kept(env, dataclasses.replace(run.config, data=str(tmp_path / "recording")), tmp_path).replay
        for replay in (loop._kept.replay, recorded):
            assert np.any(replay.sample(np.random.default_rng(0), 4)[1].obs["side"])
