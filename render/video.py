"""Videos of many worlds."""

import contextlib
import errno
import itertools
import math
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import ArrayLike

from render.common.files import drafted

_TO_WATCH = ("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-crf", "20", "-preset", "veryfast")


def grid(images: ArrayLike) -> np.ndarray:
    """Return (N, H, W, 3) as one picture, as near to square as whole rows allow."""
    tiles = np.asarray(images)
    count, height, width, _ = tiles.shape
    columns = math.ceil(math.sqrt(count))
    tiles = np.pad(tiles, ((0, -count % columns), (0, 0), (0, 0), (0, 0)))
    return tiles.reshape(-1, columns, height, width, 3).swapaxes(1, 2).reshape(-1, columns * width, 3)


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: float, codec: Sequence[str] = _TO_WATCH) -> None:
    """Write an .mp4 as the pictures come, with ffmpeg's options `codec`. It gets its name only once it is whole."""
    rest = iter(pictures)
    first = next(rest)
    height, width, _ = first.shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -".split()
    with drafted(path) as draft:
        # imageio's own writer forks in a way that can deadlock once JAX has started its threads.
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-xerror", "-loglevel", "fatal", *source, *codec]
        command += ["-f", "mp4", f"file:{draft}"]
        with contextlib.suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
            assert ffmpeg.stdin is not None
            for picture in itertools.chain([first], rest):
                ffmpeg.stdin.write(picture.tobytes())
        if ffmpeg.wait():
            raise OSError(errno.EIO, "ffmpeg could not write the video, as when the disk is full", str(path))
