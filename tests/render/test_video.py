"""A video is whole or absent."""

import resource

import imageio_ffmpeg
import numpy as np
import pytest

from render.video import write_video


def test_a_full_disk_leaves_the_earlier_video_and_no_other_file(tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(20, 64, 64, 3), dtype=np.uint8)
    path = tmp_path / "final.mp4"
    write_video(path, pictures[:2], fps=10)
    earlier = path.read_bytes()
    assert imageio_ffmpeg.count_frames_and_secs(path)[0] == 2

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)  # which ffmpeg inherits, and which stands in for a full disk
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier), limits[1]))
    try:
        with pytest.raises(OSError, match=r"ffmpeg could not write.*final\.mp4"):
            write_video(path, pictures, fps=10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == earlier
