"""`python -m mjxsim view`: a scene in the browser."""

import importlib.util
from pathlib import Path

from mjxsim.scene import load_scene
from render.support import cli
from render.support.errors import UserError


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim view", "Show a scene in the browser, to pose its joints and drag its scans into place.")
    parser.add_argument("scene", nargs="?", default="tabletop", help="an MJCF file or a built-in name")
    parser.add_argument("--out", type=cli.output_file, help="where Save writes (default: NAME.aligned.xml beside it)")
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; anyone who reaches it can press Save")
    parser.add_argument("--port", type=cli.positive, default=8080, help="default: 8080, or the next that is free")
    options = parser.parse_args(arguments)
    if importlib.util.find_spec("viser") is None:
        raise UserError('the viewer needs viser; install it with: pip install "mjxsim[view]"')
    if options.port > 65535:
        raise UserError(f"--port must be 65535 at most, not {options.port}")
    source, files = Path(options.scene), None
    scene = load_scene(options.scene)
    if source.is_file():
        files = source, options.out or source.with_suffix(".aligned.xml")
        cli.check_output(files[1], (".xml",), source)
    elif options.out:
        raise UserError(f"--out needs a scene that is a file, and {options.scene} is built in")

    from mjxsim.tools.viewer import Viewer

    Viewer(scene, files, options.host, options.port).serve()
