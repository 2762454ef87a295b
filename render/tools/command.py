"""`mjxsim render info|convert|prune`: the commands for splat files."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw
from tyro.conf import Positional, UseAppendAction

from render import formats
from render.maths import harmonics
from render.splats import Splats
from render.support.errors import UserError
from render.support.files import write_atomically
from render.support.flags import Positive, check_output, finite_numbers, parse_flags
from render.tools import prune, upright
from render.tools.cameras import read_cameras
from render.tools.survey import Pose, Survey

_PREVIEW_ROWS = 2
_PREVIEW_VIEWS = 6
_PREVIEW_SEED = 0
_PSNR_VIEWS = 16  # for each part of a scan
_MOST_OWN_VIEWS = 96
_PSNR_SEED = 2  # not that of the views which choose the splats for --budget

Box = Annotated[tuple[float, ...], finite_numbers("X0", "Y0", "Z0", "X1", "Y1", "Z1")]


@dataclasses.dataclass(frozen=True)
class _Choice:
    """Look at, convert and prune splat files. Each command has its own --help."""

    command: Positional[Literal["info", "convert", "prune"]]
    """info: describe and draw a scan. convert: write it in another format. prune: remove splats."""


@dataclasses.dataclass(frozen=True)
class InfoFlags:
    """Describe a scan and draw it from six sides."""

    file: Positional[Path]
    """A splat file, or a SOG folder."""
    out: Path | None = None
    """The preview, a .png. If unset, NAME.preview.png here."""


@dataclasses.dataclass(frozen=True)
class ConvertFlags:
    """Write a scan in another format."""

    file: Positional[Path]
    """A splat file, or a SOG folder."""
    out: Path
    """A .ply or .spz."""
    axes: Literal["ply", "spz", "gltf"] | None = None
    """The format whose axes the file has, if not its own. An .spz that is upside down needs ply."""


@dataclasses.dataclass(frozen=True)
class PruneFlags:
    """Remove splats, and print what that costs in the picture."""

    file: Positional[Path]
    """A splat file, or a SOG folder."""
    out: Path
    """A .ply or .spz."""
    box: Box | None = None
    """Keep what lies in this box, in the scan's coordinates."""
    cut: UseAppendAction[tuple[Box, ...]] = ()
    """Remove what lies in this box."""
    floaters: bool = False
    """Remove splats that are far from any others."""
    budget: Positive | None = None
    """Keep this many splats, those that show most."""
    cameras: Path | None = None
    """An MJCF scene or a cameras.json, whose views --budget keeps and the PSNR is of."""


def main(arguments: list[str]) -> None:
    match parse_flags(_Choice, "mjxsim render", arguments[:1]).command:
        case "info":
            _info(parse_flags(InfoFlags, "mjxsim render info", arguments[1:]))
        case "convert":
            _convert(parse_flags(ConvertFlags, "mjxsim render convert", arguments[1:]))
        case "prune":
            _prune(parse_flags(PruneFlags, "mjxsim render prune", arguments[1:]))


def _info(flags: InfoFlags) -> None:
    out = flags.out or Path(f"{flags.file.resolve().name}.preview.png")
    check_output(out, (".png",), flags.file)
    splats = formats.load_splats(flags.file)
    note = ", antialiased" if splats.antialiased else ""
    print(f"splats     {len(splats):,}{note}")
    print(f"SH degree  {harmonics.COUNTS.index(splats.sh.shape[1])}")
    if len(splats) == 0:
        return
    print(f"bounds     {_bounds(splats, trim_percent=0)}")
    print(f"inner 98%  {_bounds(splats, trim_percent=1)}")
    survey = Survey(splats)
    if survey.up.is_sure:
        print(f"likely up  {upright.axis_name(survey.up.direction)}")
        pictures = _pictures(survey, splats, survey.poses(_PREVIEW_VIEWS, _PREVIEW_SEED))
    else:
        print("likely up  unsure; find the upright picture in the preview, and give its axis to `mjxsim align --up`")
        pictures = _each_way_up(survey, splats)
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(pictures, _PREVIEW_ROWS)])
    write_atomically(out, iio.imwrite("<bytes>", sheet, extension=".png"))
    print(f"preview    {out}, {_whence(survey)}")


def _each_way_up(survey: Survey, splats: Splats) -> np.ndarray:
    """A picture with each axis up, labelled with it."""
    poses = [survey.upright_pose(upright.unit_vector(axis)) for axis in upright.AXES]
    labelled = []
    for axis, picture in zip(upright.AXES, _pictures(survey, splats, poses), strict=True):
        image = Image.fromarray(picture)
        ImageDraw.Draw(image).text((6, 4), f"up {axis}", "white", font_size=18, stroke_width=2, stroke_fill=0)
        labelled.append(np.asarray(image))
    return np.array(labelled)


def _whence(survey: Survey) -> str:
    return "from inside" if survey.inside else "from outside"


def _bounds(splats: Splats, trim_percent: float) -> str:
    corners = np.percentile(splats.means, [trim_percent, 100 - trim_percent], axis=0)
    return "  to  ".join(f"{x:.4g} {y:.4g} {z:.4g}" for x, y, z in corners)


def _convert(flags: ConvertFlags) -> None:
    check_output(flags.out, formats.WRITTEN, flags.file)
    _save(flags.out, formats.load_splats(flags.file, axes=flags.axes))


def _prune(flags: PruneFlags) -> None:
    check_output(flags.out, formats.WRITTEN, flags.file)
    if not (flags.box or flags.cut or flags.floaters or flags.budget):
        raise UserError("say what to remove, with --box, --cut, --floaters or --budget")
    cameras = read_cameras(flags.cameras, flags.file) if flags.cameras else []
    original = formats.load_splats(flags.file)
    if len(original) == 0:
        raise UserError(f"{flags.file}: it holds no splats")

    cropped = original
    if flags.box:
        cropped = _select(cropped, prune.in_box(cropped, flags.box), "--box")
    for box in flags.cut:
        cropped = _select(cropped, ~prune.in_box(cropped, box), "--cut")

    survey = Survey(cropped)
    pruned = cropped
    if flags.floaters:
        pruned = _select(pruned, prune.attached(pruned), "--floaters")
    if flags.budget:
        views = prune.views_to_keep(survey, cameras)
        pruned = _select(pruned, prune.most_important(pruned, flags.budget, survey, views), "--budget")
    _save(flags.out, pruned)

    written = formats.load_splats(flags.out)  # so that the cost includes the format's own
    judges = {"from your cameras": cameras[:: len(cameras) // _MOST_OWN_VIEWS + 1]} if cameras else {}
    judges[_whence(survey)] = survey.poses(_PSNR_VIEWS * survey.parts, _PSNR_SEED)
    references = {"the input": original}
    if len(original) > len(cropped) > len(pruned):
        references["the cropped input"] = cropped
    for name, reference in references.items():
        for whence, poses in judges.items():
            mean, worst = _psnr(_pictures(survey, reference, poses), _pictures(survey, written, poses))
            print(f"PSNR against {name}: {mean:.1f} dB over {len(poses)} views {whence}, {worst:.1f} dB in the worst")


def _select(splats: Splats, mask: np.ndarray, flag: str) -> Splats:
    """The splats in `mask`. Prints how many `flag` removed."""
    if not mask.any():
        raise UserError(f"{flag} would leave no splats; `mjxsim render info` gives the scan's bounds")
    print(f"{flag} removed {len(mask) - mask.sum():,} of {len(mask):,}")
    return splats[mask]


def _psnr(expected: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    """Decibels over all the pictures, and in the worst."""
    squared_errors = np.array([np.mean((a / 255 - b / 255) ** 2) for a, b in zip(expected, found, strict=True)])
    with np.errstate(divide="ignore"):
        return -10 * np.log10(squared_errors.mean()), -10 * np.log10(squared_errors.max())


def _pictures(survey: Survey, splats: Splats, poses: list[Pose]) -> np.ndarray:
    """(views, H, W, 3) uint8."""
    return np.array([frame.rgb for frame in survey.pictures(splats, poses)])


def _save(path: Path, splats: Splats) -> None:
    formats.save_splats(path, splats)
    print(f"wrote {len(splats):,} splats to {path}")
