"""`mjxsim view`: a scene in the browser."""

import dataclasses
import importlib.util
from pathlib import Path

from tyro.conf import Positional

from mjxsim.scene import load_scene
from render.support.errors import UserError
from render.support.flags import Positive, check_output, parse_flags
from render.support.mjcf import files_of

_LAST_PORT = 65535


@dataclasses.dataclass(frozen=True)
class ViewFlags:
    """Show a scene in the browser, to pose its joints and drag its scans into place."""

    scene: Positional[str] = "tabletop"
    """An MJCF file or a built-in name."""
    out: Path | None = None
    """Where Save writes. If unset, NAME.aligned.xml beside the scene."""
    host: str = "127.0.0.1"
    """The address to listen on. Anyone who reaches it can press Save."""
    port: Positive = 8080
    """The port to listen on. If it is taken, the next that is free."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(ViewFlags, "mjxsim view", arguments)
    if importlib.util.find_spec("viser") is None:
        raise UserError('the viewer needs viser; install it with: pip install "mjxsim[view]"')
    if flags.port > _LAST_PORT:
        raise UserError(f"--port must be {_LAST_PORT} at most, not {flags.port}")
    scene = load_scene(flags.scene)
    files = _source_and_output(flags)

    from mjxsim.tools.viewer import Viewer  # it imports viser, which is optional

    Viewer(scene, files, flags.host, flags.port).serve()


def _source_and_output(flags: ViewFlags) -> tuple[Path, Path] | None:
    """The files that Save reads and writes. A built-in scene has none."""
    source = Path(flags.scene)
    if not source.is_file():
        if flags.out:
            raise UserError(f"--out needs a scene that is a file, and {flags.scene} is built in")
        return None
    out = flags.out or source.with_suffix(".aligned.xml")
    check_output(out, (".xml",), *files_of(source))
    return source, out
