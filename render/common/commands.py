"""Command tree: `mjxsim`, which `python -m mjxsim`, `python -m train` and `python -m bench` enter too.

A command is a function, whose parameters cyclopts turns into flags, and whose docstring into `--help`. It is named in
`COMMANDS`, and only the one that is chosen is imported.
"""

import _thread
import atexit
import contextlib
import errno
import functools
import gc
import pkgutil
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from render.common.errors import MUJOCO_STOPPED, UserError, one_line, require_extra, user_notes
from render.common.flags import bind, parser_for
from render.common.known_flags import check_flags


class Command(NamedTuple):
    function: str  # as "module:name"
    summary: str
    uses_jax: bool = True
    is_brief: bool = False  # whether its JAX programs run so little that optimising them would cost more than it saves


COMMANDS = {
    "check": Command(
        "mjxsim.commands.check:check", "draw every camera, and report what may be wrong with a scene", is_brief=True
    ),
    "view": Command("mjxsim.commands.view:view", "browse a scene, and drag its scans into place"),
    "demo": Command("mjxsim.commands.demo:demo", "film a grid of worlds"),
    "align": Command("mjxsim.commands.align:align", "level, turn and scale a scan"),
    "plan": Command("mjxsim.commands.plan:plan", "draw a scene from above, in metres"),
    "collide": Command("mjxsim.commands.collide:collide", "make colliders for a scan"),
    "cut": Command("mjxsim.commands.cut:cut", "lift an object out of a scan"),
    "skin": Command("mjxsim.commands.skin:skin", "put a scanned robot's splats on its links"),
    "fit": Command("mjxsim.commands.fit:fit", "match a camera to a photo"),
    "robot": Command("mjxsim.commands.robot:robot", "make a scene from an arm's URDF, xacro or MJCF"),
    "identify": Command("mjxsim.commands.identify:identify", "fit a scene's servos to a real arm's recordings"),
    "deploy": Command("train.commands.deploy:deploy", "run an export on a real arm, or on a stand-in", uses_jax=False),
    "render info": Command("render.commands:info", "describe and draw a splat file"),
    "render convert": Command("render.commands:convert", "write a splat file in another format"),
    "render prune": Command("render.commands:prune", "remove splats"),
    "train": Command("train.commands.fit:fit", "train a policy"),
    "train eval": Command("train.commands.evaluate:evaluate", "score a run's policy, or anyone's"),
    "train plot": Command("train.commands.plot:plot", "draw learning curves"),
    "train export": Command("train.commands.export:export", "write a policy as ONNX", is_brief=True),
    "train serve": Command("train.serve:main", "serve an export by openpi's protocol"),
    "train record": Command("train.commands.record:record", "record a dataset"),
    "train redraw": Command("train.commands.redraw:redraw", "draw a dataset again in other scenes and cameras"),
    "bench": Command("bench.command:bench", "check the gates and measure speed"),
}

_NO_OPTIMISATIONS = "jax_disable_most_optimizations"
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Importing and tracing make millions, and few of them are garbage.
_MISTAKE = 2  # exit statuses
_INTERRUPTED = 130
_REPEAT_AFTER = 0.01  # seconds
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main(*prefix: str) -> NoReturn:
    """Run the process's command line, after the words of `prefix`, and exit with the command's status.

    What a user can mend without reading code is one `error:` line and status 2: a UserError, a file that cannot be
    read or written, and a lack of memory. Any other exception keeps its traceback.
    """
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"  # type: ignore[assignment]
    spare_the_collector()
    try:
        with interruptible():
            sys.exit(run([*prefix, *sys.argv[1:]]))
    except KeyboardInterrupt as interrupt:
        for note in user_notes(interrupt):
            print(note, file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except Exception as error:
        message = _message_for_user(error)
        if message is None:
            raise
        print(". ".join([f"error: {message}", *user_notes(error)]), file=sys.stderr)
        sys.exit(_MISTAKE)


def spare_the_collector() -> None:
    """Collect garbage seldom, and not at all on the way out. It is for a process of our own."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def run(words: list[str]) -> int | None:
    """Run the command that the words after `mjxsim` spell."""
    return parse(words)()


def parse(words: list[str]) -> functools.partial[Any]:
    """Bind the command that the words spell to its flags."""
    name = next((name for name in (" ".join(words[:2]), *words[:1]) if name in COMMANDS), None)
    if name is None:
        return functools.partial(_list_commands, words)
    arguments = words[len(name.split()) :]
    if name == "train serve":  # It stands alone, on a robot's computer that need not have JAX.
        require_extra("serve", "serving", "msgpack", "onnxruntime", "websockets")
        return functools.partial(pkgutil.resolve_name(COMMANDS[name].function), arguments)

    check_flags(name, arguments)
    function, bound = bind(parser_for(name, pkgutil.resolve_name(COMMANDS[name].function)), arguments)
    if COMMANDS[name].uses_jax:
        from render.common.cache import cache_compiled_programs  # only now, since it imports JAX

        cache_compiled_programs()
    if COMMANDS[name].is_brief:
        function = _without_optimisations()(function)
    return functools.partial(function, *bound.args, **bound.kwargs)


@contextlib.contextmanager
def _without_optimisations() -> Iterator[None]:
    import jax

    was_off = jax.config.values[_NO_OPTIMISATIONS]
    jax.config.update(_NO_OPTIMISATIONS, was_off or jax.default_backend() == "cpu")
    try:
        yield
    finally:
        jax.config.update(_NO_OPTIMISATIONS, was_off)


def _list_commands(words: list[str]) -> None:
    typed = " ".join(word for word in words[:2] if word not in ("-h", "--help"))
    listed = [name for name in COMMANDS if not typed or name.startswith(f"{typed} ")]
    if not listed:
        raise UserError(f"unknown command {typed!r}; use one of {', '.join(COMMANDS)}")
    print("Train robots from pixels inside scans. Each command has its own --help.\n")
    for name in listed:
        print(f"mjxsim {name:16}{COMMANDS[name].summary}")


def _message_for_user(error: Exception) -> str | None:
    is_about_a_file = isinstance(error, OSError) and (error.filename is not None or error.errno in _NO_ROOM)
    if isinstance(error, UserError) or is_about_a_file:
        return one_line(error)
    from_jax = one_line(error) if type(error).__name__ == "JaxRuntimeError" else ""
    if isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|[Oo]ut of memory", from_jax):
        return "out of memory; use fewer worlds or pixels, or prune the scan"
    if MUJOCO_STOPPED in from_jax:
        return MUJOCO_STOPPED + from_jax.rpartition(MUJOCO_STOPPED)[2]
    return None


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Repeat a Ctrl-C that Python drops, as it does one that lands in a finaliser or in JAX's callback for garbage."""
    earlier_hook = sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            threading.Timer(_REPEAT_AFTER, _thread.interrupt_main).start()  # At once, it would land in this hook.
        else:
            earlier_hook(dropped)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = earlier_hook
