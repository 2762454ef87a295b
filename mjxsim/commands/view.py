"""`mjxsim view`: a scene in the browser."""

from pathlib import Path

from mjxsim.scene import load_scene
from render.common.errors import UserError, require_extra
from render.common.files import check_output
from render.common.flags import Port
from render.common.mjcf import files_of


def view(
    scene_file: str = "tabletop", /, *, out: Path | None = None, host: str = "127.0.0.1", port: Port = 8080
) -> None:
    """Show a scene in the browser, to pose its joints and drag its scans into place.

    Args:
        scene_file: An MJCF file or a built-in name.
        out: Where Save writes. If unset, NAME.aligned.xml beside the scene.
        host: The address to listen on. Anyone who reaches it can press Save.
        port: The port to listen on. If it is taken, the next that is free.
    """
    require_extra("view", "the viewer", "viser")
    scene = load_scene(scene_file)
    files = _source_and_output(scene_file, out)

    from mjxsim.tools.viewer import Viewer  # it imports viser, which is optional

    Viewer(scene, files, host, port).serve()


def _source_and_output(scene_file: str, out: Path | None) -> tuple[Path, Path] | None:
    """Return the files that Save reads and writes. A built-in scene has none."""
    source = Path(scene_file)
    if not source.is_file():
        if out:
            raise UserError(f"--out needs a scene that is a file, and {scene_file} is built in")
        return None
    out = out or source.with_suffix(".aligned.xml")
    check_output(out, (".xml",), *files_of(source))
    return source, out
