"""Generated parts of the docs: `make docs` writes the references of the commands and the API, and the result tables.

A table lies between `<!-- NAME SECTION -->` and `<!-- end -->` in any page, and comes from docs/results/NAME.json.
"""

import importlib
import inspect
import json
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docstring_parser

from bench import report
from bench.report import robots_summary, tables
from render.common import known_flags
from render.common.commands import COMMANDS
from render.common.flags import parser_for
from train import serve
from train.commands.fit import declare_groups
from train.defaults import configure

DOCS = Path(__file__).parents[1]
_PUBLIC = ("mjxsim", "mjxsim.tasks", "mjxsim.gym", "mjxsim.adapters", "train", "render", "render.effects")
_SPECIAL_METHODS = ("__call__", "__getitem__", "__len__")
_MARKED_TABLE = re.compile(r"<!-- (\S+) (\S+) -->\n.*?<!-- end -->", re.DOTALL)


def pages() -> dict[Path, str]:
    """Make the text of every page that is generated, wholly or in part."""
    texts = {page: page.read_text(encoding="utf-8") for page in sorted(DOCS.rglob("*.md"))}
    filled = {
        page: _MARKED_TABLE.sub(_result_table, text) for page, text in texts.items() if _MARKED_TABLE.search(text)
    }
    references = {DOCS / "reference/commands.md": _commands(), DOCS / "reference/api.md": _api()}
    filled[known_flags.FILE] = _known_flags()
    return filled | {page: "\n\n".join(paragraphs) + "\n" for page, paragraphs in references.items()}


def _known_flags() -> str:
    """Write a line of JSON for each command. `train serve` checks its own flags."""
    lines = []
    for name, command in COMMANDS.items():
        if name != "train serve":
            kinds = known_flags.kinds_of(parser_for(name, pkgutil.resolve_name(command.function)))
            lines.append(f"{json.dumps(name)}: {json.dumps(kinds)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _result_table(match: re.Match[str]) -> str:
    name, section = match.groups()
    results = report.load(DOCS / "results" / f"{name}.json")
    is_summary = section == robots_summary.SECTION
    table = robots_summary.table(results) if is_summary else tables.table(section, results[section])
    hardware = results["hardware"]
    title = f"{table.title}. On {hardware['cpu'] if hardware['device'] == 'cpu' else hardware['device']}:"
    return f"<!-- {name} {section} -->\n{title}\n\n{_table(table.headings, table.cells)}\n<!-- end -->"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join(map(line, [headings, ["---"] * len(headings), *rows]))


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "`make docs` writes this page from the commands' flags. Each switch has an opposite, as in `--no-freeze`. "
        "The defaults of `mjxsim train` are those for `reach`; its `--help` shows those for any other task or learner."
    )
    links = [[f"[`mjxsim {name}`](#mjxsim-{name.replace(' ', '-')})", each.summary] for name, each in COMMANDS.items()]
    yield _table(["command", "use it to"], links)
    for name, command in COMMANDS.items():
        yield f"## mjxsim {name}"
        if name == "train serve":
            rows = [
                [f"`{' '.join(flag.option_strings) or flag.dest}`", flag.help or ""]
                for flag in serve.parser()._actions[1:]
            ]
            yield from (str(serve.parser().description), _table(["flag", "meaning"], rows))
        else:
            yield from _flags(name, pkgutil.resolve_name(command.function))


def _flags(name: str, function: Any) -> Iterator[str]:
    if name == "train":
        declare_groups(configure({}))
    yield inspect.cleandoc(function.__doc__).partition("\n\n")[0].replace("<", "&lt;")
    groups: dict[str, list[list[str]]] = {}
    for argument in parser_for(name, function).assemble_argument_collection(parse_docstring=True):
        if argument.children:
            continue
        default = argument.field_info.default
        is_plain = default in (argument.field_info.empty, None, ()) or default is False
        meaning = (argument.parameter.help or "").replace("<", "&lt;") + ("" if is_plain else f" [default: {default}]")
        meaning += " One of: " + ", ".join(choices) + "." if (choices := argument.get_choices()) else ""
        meaning += " [required]" if argument.required else ""
        group = getattr(argument.parameter.group[0], "name", argument.parameter.group[0])
        groups.setdefault("flag" if group in ("Arguments", "Parameters") else group, []).append(
            [f"`{argument.name}`", meaning]
        )
    for group, rows in groups.items():
        yield _table([group, "meaning"], rows)


def _api() -> Iterator[str]:
    yield "# API reference"
    yield "Every [public name](../conventions.md#what-is-public). `make docs` writes this page from the docstrings."
    for module in map(importlib.import_module, _PUBLIC):
        yield f"## {module.__name__}"
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.ismodule(thing):
                continue
            yield f"### {module.__name__}.{name}"
            yield from _entry(name, thing) if callable(thing) else [f"`{thing!r}`"]
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                is_public = not member.startswith(("_", "tree_")) or member in _SPECIAL_METHODS
                if is_public and (isinstance(value, property) or inspect.isroutine(value)) and value.__doc__:
                    yield from _entry(f"{name}.{member}", getattr(thing, member))


def _entry(name: str, thing: Any) -> Iterator[str]:
    """Write a function, class or property as its signature, its docstring's text and a list of the rest."""
    parsed = docstring_parser.parse(inspect.getdoc(thing) or "", docstring_parser.Style.GOOGLE)
    if callable(thing):
        parameters = inspect.signature(thing).parameters.items()
        shown = [each.replace(annotation=each.empty) for own, each in parameters if own != "self" and own[0] != "_"]
        name += str(inspect.Signature(shown))
    bases = [base.__name__ for base in getattr(thing, "__bases__", ()) if base.__module__.startswith("mjxsim")]
    yield f"**`{name}`**" + "".join(f", a `{base}`" for base in bases) + f". {parsed.description or ''}".rstrip()
    entries = [f"- {_label(entry)}: {' '.join((entry.description or '').split())}" for entry in parsed.meta]
    if entries:
        yield "\n".join(entries)


def _label(entry: docstring_parser.DocstringMeta) -> str:
    kind, *rest = entry.args
    return {"param": "`{}`", "attribute": "`.{}`", "raises": "Raises `{}`"}.get(kind, kind.title()).format(*rest)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
