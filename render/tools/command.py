"""`mjxsim render info|convert|prune`."""

import argparse
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np

from render import formats
from render.maths import harmonics
from render.splats import Splats
from render.support import cli
from render.support.errors import UserError
from render.support.files import write_atomically
from render.tools import prune
from render.tools.planes import axis_name
from render.tools.survey import SIZE, Survey

_CORNERS = ("X0", "Y0", "Z0", "X1", "Y1", "Z1")
_VIEWS = 16


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim render", "Look at, convert and prune splat files.")
    commands = parser.add_subparsers(required=True, metavar="info|convert|prune")
    for name, run in (("info", _info), ("convert", _convert), ("prune", _prune)):
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("file", type=Path, help="a splat file, or a SOG folder")
        kind = "the preview, a .png (default: NAME.preview.png here)" if run is _info else "a .ply or .spz"
        command.add_argument("--out", type=cli.output_file, required=run is not _info, help=kind)
    box: dict[str, Any] = {"nargs": 6, "type": cli.finite, "metavar": _CORNERS}
    command.add_argument("--box", **box, help="keep what lies in this box, in the scan's coordinates")
    command.add_argument("--cut", **box, action="append", default=[], help="remove what lies in it; may be repeated")
    command.add_argument("--floaters", action="store_true", help="remove splats that are far from any others")
    command.add_argument("--budget", type=cli.positive, help="keep this many, those that show most")
    options = parser.parse_args(arguments)
    options.run(options)


def _info(options: argparse.Namespace) -> None:
    """Describe a scan and draw it from six sides."""
    out = options.out or Path(f"{options.file.resolve().name}.preview.png")
    cli.check_output(out, (".png",), options.file)
    splats = formats.load_splats(options.file)
    print(f"splats     {len(splats):,}" + ", antialiased" * splats.antialiased)
    print(f"SH degree  {harmonics.COUNTS.index(splats.sh.shape[1])}")
    if len(splats) == 0:
        return
    for label, share in (("bounds", 0), ("inner 98%", 1)):
        low, high = (" ".join(f"{v:.4g}" for v in end) for end in np.percentile(splats.means, [share, 100 - share], 0))
        print(f"{label:11}{low}  to  {high}")
    survey = Survey(splats)
    print(f"likely up  {axis_name(survey.up)} (from the dominant plane)")
    pictures = np.array([frame.rgb for frame in survey.pictures(splats, survey.poses(6, seed=0))])
    sheet = pictures.reshape(2, 3, SIZE, SIZE, 3).swapaxes(1, 2).reshape(2 * SIZE, 3 * SIZE, 3)
    write_atomically(out, iio.imwrite("<bytes>", sheet, extension=".png"))
    print(f"preview    {out}, from {'inside' if survey.inside else 'outside'}")


def _convert(options: argparse.Namespace) -> None:
    """Write a scan in another format."""
    cli.check_output(options.out, formats.WRITTEN, options.file)
    _save(options.out, formats.load_splats(options.file))


def _prune(options: argparse.Namespace) -> None:
    """Remove splats, and print what that costs in the picture."""
    cli.check_output(options.out, formats.WRITTEN, options.file)
    if not (options.box or options.cut or options.floaters or options.budget):
        raise UserError("say what to remove, with --box, --cut, --floaters or --budget")
    splats = formats.load_splats(options.file)

    def keep(mask: np.ndarray, flag: str) -> Splats:
        if not mask.any():
            raise UserError(f"{flag} would leave no splats; `mjxsim render info` gives the scan's bounds")
        print(f"{flag} removed {len(mask) - mask.sum():,} of {len(mask):,}")
        return splats[mask]

    if len(splats) == 0:
        raise UserError(f"{options.file}: it holds no splats")
    original = splats
    if options.box:
        splats = keep(prune.in_box(splats, options.box), "--box")
    for corners in options.cut:
        splats = keep(~prune.in_box(splats, corners), "--cut")
    cropped, survey = splats, Survey(splats)
    if options.floaters:
        splats = keep(prune.attached(splats), "--floaters")
    if options.budget:
        splats = keep(prune.most_important(splats, options.budget, survey), "--budget")
    _save(options.out, splats)
    written = formats.load_splats(options.out)  # so that the cost includes the format's own
    _print_cost("the input", original, written, survey)
    if len(original) > len(cropped) > len(splats):
        _print_cost("the cropped input", cropped, written, survey)


def _print_cost(name: str, before: Splats, after: Splats, survey: Survey) -> None:
    poses = survey.poses(_VIEWS, seed=2)  # not the views that chose the splats
    old, new = (np.array([frame.rgb for frame in survey.pictures(s, poses)]) / 255 for s in (before, after))
    with np.errstate(divide="ignore"):
        mean, worst = -10 * np.log10([(errors := ((old - new) ** 2).mean((1, 2, 3))).mean(), errors.max()])
    print(f"PSNR against {name}: {mean:.1f} dB over {_VIEWS} views, {worst:.1f} dB in the worst")


def _save(path: Path, splats: Splats) -> None:
    formats.save_splats(path, splats)
    print(f"wrote {len(splats):,} splats to {path}")
