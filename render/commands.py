"""`mjxsim render info|convert|prune`: the commands for splat files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw

from render import formats
from render.common.errors import UserError
from render.common.files import check_output, write_atomically
from render.common.flags import Box, Positive, Whole
from render.common.progress import waiting
from render.maths import harmonics
from render.splats import Splats
from render.tools import pruning, upright
from render.tools.cameras import read_cameras
from render.tools.survey import Pose, Survey

_PREVIEW_ROWS = 2
_PREVIEW_VIEWS = 6
_PREVIEW_SEED = 0
_PSNR_VIEWS = 16  # for each part of a scan
_MOST_OWN_VIEWS = 96
_PSNR_SEED = 2  # not that of the views which choose the splats for --budget


def info(file: Path, /, *, out: Path | None = None) -> None:
    """Describe a scan and draw it from six sides.

    Args:
        file: A splat file, or a SOG folder.
        out: The preview, a .png. If unset, NAME.preview.png here.
    """
    out = out or Path(f"{file.resolve().name}.preview.png")
    check_output(out, (".png",), file)
    splats = formats.load_splats(file)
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
    """Draw a picture with each axis up, labelled with it."""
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


def convert(
    file: Path,
    /,
    *,
    out: Path,
    axes: Literal["ply", "spz", "gltf"] | None = None,
    level: Whole | None = None,
    detail_box: Box | None = None,
) -> None:
    """Write a scan in another format.

    Args:
        file: A splat file, or a SOG folder.
        out: A .ply or .spz.
        axes: The format whose axes the file has, if not its own. An .spz that is upside down needs ply.
        level: Of a streamed SOG. If unset, 0, the finest; or with --detail-box, the coarsest.
        detail_box: Take a streamed SOG's finest level inside this box, in the scan's coordinates.
    """
    check_output(out, formats.WRITTEN, file)
    _save(out, formats.load_splats(file, axes=axes, level=level, detail_box=detail_box))


def prune(
    file: Path,
    /,
    *,
    out: Path,
    box: Box | None = None,
    cut: Sequence[Box] = (),
    floaters: bool = False,
    budget: Positive | None = None,
    cameras: Path | None = None,
) -> None:
    """Remove splats, and print what that costs in the picture.

    Args:
        file: A splat file, or a SOG folder.
        out: A .ply or .spz.
        box: Keep what lies in this box, in the scan's coordinates.
        cut: Remove what lies in this box.
        floaters: Remove splats that are far from any others.
        budget: Keep this many splats, those that show most, and fit them to stand for the rest.
        cameras: An MJCF scene or a cameras.json, whose views --budget keeps and the PSNR is of.
    """
    check_output(out, formats.WRITTEN, file)
    if not (box or cut or floaters or budget):
        raise UserError("say what to remove, with --box, --cut, --floaters or --budget")
    own_views = read_cameras(cameras, file) if cameras else []
    original = formats.load_splats(file)
    if len(original) == 0:
        raise UserError(f"{file}: it holds no splats")

    cropped = original
    if box:
        cropped = _select(cropped, pruning.in_box(cropped, box), "--box")
    for removed in cut:
        cropped = _select(cropped, ~pruning.in_box(cropped, removed), "--cut")

    survey = Survey(cropped)
    pruned = cropped
    if floaters:
        pruned = _select(pruned, pruning.attached(pruned, is_room=survey.inside), "--floaters")
    if budget:
        print(f"--budget removed {max(len(pruned) - budget, 0):,} of {len(pruned):,}")
        with waiting("choosing splats, and fitting them to stand for the rest") as wait:
            pruned = pruning.within_budget(pruned, budget, survey, own_views, wait.report)
    _save(out, pruned)

    written = formats.load_splats(out)  # so that the cost includes the format's own
    judges = {"from your cameras": own_views[:: len(own_views) // _MOST_OWN_VIEWS + 1]} if own_views else {}
    judges[_whence(survey)] = survey.poses(_PSNR_VIEWS * survey.parts, _PSNR_SEED)
    references = {"the input": original}
    if len(original) > len(cropped) > len(pruned):
        references["the cropped input"] = cropped
    for name, reference in references.items():
        for whence, poses in judges.items():
            mean, worst = _psnr(_pictures(survey, reference, poses), _pictures(survey, written, poses))
            print(f"PSNR against {name}: {mean:.1f} dB over {len(poses)} views {whence}, {worst:.1f} dB in the worst")


def _select(splats: Splats, mask: np.ndarray, flag: str) -> Splats:
    """Select the splats in `mask`. Prints how many `flag` removed."""
    if not mask.any():
        raise UserError(f"{flag} would leave no splats; `mjxsim render info` gives the scan's bounds")
    print(f"{flag} removed {len(mask) - mask.sum():,} of {len(mask):,}")
    return splats[mask]


def _psnr(expected: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    """Measure decibels over all the pictures, and in the worst."""
    squared_errors = np.array([np.mean((a / 255 - b / 255) ** 2) for a, b in zip(expected, found, strict=True)])
    with np.errstate(divide="ignore"):
        return -10 * np.log10(squared_errors.mean()), -10 * np.log10(squared_errors.max())


def _pictures(survey: Survey, splats: Splats, poses: list[Pose]) -> np.ndarray:
    """Draw (views, H, W, 3) uint8."""
    return np.array([frame.rgb for frame in survey.pictures(splats, poses)])


def _save(path: Path, splats: Splats) -> None:
    formats.save_splats(path, splats)
    print(f"wrote {len(splats):,} splats to {path}")
