"""What is public stays as it is. Only ever add to public.txt."""

import importlib
import inspect
from pathlib import Path

from commands import parsers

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
