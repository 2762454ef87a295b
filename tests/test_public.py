"""What is public stays as it is. Only ever add to public.txt."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest
import tyro
from commands import flags_class

from mjxsim.__main__ import _dispatch
from train import serve

HERE = Path(__file__).parent
COMMANDS = [
    *("mjxsim demo", "mjxsim check", "mjxsim view", "mjxsim align"),
    *("mjxsim collide", "mjxsim cut", "mjxsim skin", "mjxsim fit"),
    *("render info", "render convert", "render prune"),
    *("train", "train eval", "train export", "train plot", "train record", "train redraw"),
    "bench",
]


def signature(function):
    """Names, kinds and plain defaults."""
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in bare if not p.name.startswith("_")]))


def public():
    for module in map(
        importlib.import_module,
        ("render", "render.effects", "mjxsim", "mjxsim.tasks", "mjxsim.gym", "mjxsim.adapters", "train"),
    ):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (signature(thing) if callable(thing) else "")
            ours = [
                kind
                for kind in getattr(thing, "__mro__", ())
                if kind.__module__.startswith(("render", "mjxsim", "train"))
            ]
            for member in sorted({m for kind in ours for m in (*vars(kind), *inspect.get_annotations(kind))}):
                if not member.startswith(("_", "tree_")) or member in ("__call__", "__getitem__", "__len__"):
                    value = getattr(thing, member, None)
                    yield f"{path}.{member}" + (signature(value) if inspect.isroutine(value) else "")
    for command in COMMANDS:
        yield from (f"$ {command} {flag}" for flag in flags(flags_class(*words(command))))
    yield from (f"$ train serve {flag}" for flag in re.findall(r"--[\w-]+|export", serve.parser().format_usage()))


def words(command):
    return command.removeprefix("mjxsim ").split()


def flags(kind):
    """The flags and positional arguments in a command's dataclass, in order."""
    for field in dataclasses.fields(kind):
        if dataclasses.is_dataclass(field.type):
            yield from flags(field.type)
        elif tyro.conf.Positional in getattr(field.type, "__metadata__", ()):
            yield field.name
        else:
            yield "--" + field.name.replace("_", "-")


def test_the_public_names_and_signatures():
    assert list(public()) == (HERE / "public.txt").read_text().splitlines()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_lists_exactly_the_public_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")  # so that no line of the text begins with a flag
    with pytest.raises(SystemExit) as stopped:
        _dispatch([*words(command), "--help"])
    listed = re.findall(r"^[│ ]*(--\w\S*)", capsys.readouterr().out, re.MULTILINE)
    released = re.findall(rf"^\$ {command} (--\S+)$", (HERE / "public.txt").read_text(), re.MULTILINE)
    assert stopped.value.code == 0
    assert sorted(listed) == sorted(released)
