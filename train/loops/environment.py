"""The worlds that a run's flags describe."""

import ast
import inspect
from typing import Any

import mjxsim
from mjxsim.tasks import find_task
from render.support.errors import UserError
from train.config import Config


def make_env(config: Config) -> mjxsim.Env:
    kind, options = find_task(config.task), {}
    parameters = inspect.signature(kind).parameters
    for option in config.option:
        name, equals, text = option.partition("=")
        if not equals or not (name in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())):
            takes = f"NAME=VALUE with one of {', '.join(parameters)}" if parameters else "no options"
            raise UserError(f"--option {option}: {kind.__name__} takes {takes}")
        options[name] = _like(parameters[name].default if name in parameters else None, text, option)
    if missing := [
        n for n, p in parameters.items() if p.default is p.empty and n not in options and p.kind < p.VAR_POSITIONAL
    ]:
        raise UserError(f"{kind.__name__} needs --option {missing[0]}=VALUE")
    scene, stack = config.scene or None, config.frame_stack
    return mjxsim.make(kind(**options), config.worlds, scene, stack, physics=config.physics)


def _like(default: Any, text: str, option: str) -> Any:
    """`text` as the type of the parameter's default, or with no such type as the Python literal that it looks like."""
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(default, int | float | str):
            return type(default)(text)
    except (ValueError, KeyError):
        raise UserError(f"--option {option}: expected a value like {default!r}") from None
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
