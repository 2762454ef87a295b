"""Every format gives the scene that its .ply gives."""

import base64
import dataclasses
import json
import struct
import zipfile

import gaussforge
import numpy as np
import pytest
from pictures import random_splats
from scipy.spatial import KDTree

import render
from bench.measure import psnr
from render.common.errors import UserError
from render.formats import FORMATS, Format
from render.maths.rotations import to_matrix
from render.tools.survey import Survey

PLAYBOT = ["compressed.ply", "glb", "sog", "v3.spz", "v4.spz", "c0.ksplat", "c1.ksplat", "c2.ksplat"]


@pytest.fixture(scope="module")
def formats(data_dir):
    return data_dir / "splats" / "formats"


@pytest.fixture(scope="module")
def playbot(formats, cpu):
    splats = render.load_splats(formats / "playbot8k.ply")
    survey = Survey(splats)
    return splats, lambda splats: [frame.rgb for frame in survey.pictures(splats, survey.poses(6, 0))]


def worst(draw, a, b):
    return min(map(psnr, draw(a), draw(b)))


@pytest.mark.parametrize("suffix", PLAYBOT)
def test_each_format_draws_the_same_picture(formats, playbot, suffix):
    truth, draw = playbot
    splats = render.load_splats(formats / f"playbot8k.{suffix}")
    assert len(splats) == 8406 and splats.sh.shape[1] == 9
    assert worst(draw, splats, truth) >= 38
    assert worst(draw, dataclasses.replace(splats, sh=splats.sh[:, :1]), truth) < 38  # so that SH counts


@pytest.mark.parametrize("suffix", ["compressed.ply", "glb", "sog", "v3.spz", "v4.spz"])
def test_every_sh_band_keeps_its_sign(formats, suffix):
    truth, splats = (render.load_splats(formats / f"pcshort.{s}") for s in ("ply", suffix))
    truth = truth[KDTree(truth.means).query(splats.means)[1]]
    likeness = (truth.sh * splats.sh).sum((0, 2)) / np.sqrt((truth.sh**2).sum((0, 2)) * (splats.sh**2).sum((0, 2)))
    assert likeness.shape == (16,) and likeness.min() > 0.5


def test_a_splat_file_holds_the_picture_without_sh(playbot, tmp_path):
    truth, draw = playbot
    rows = np.zeros(len(truth), [("numbers", "<6f4"), ("bytes", "8u1")])
    rows["numbers"] = np.c_[truth.means, truth.scales]
    levels = np.c_[255 * (0.5 + 0.28209479 * truth.sh[:, 0]), 255 * truth.opacities, 128 + 128 * truth.quats]
    rows["bytes"] = levels.round().clip(0, 255)
    (tmp_path / "a.splat").write_bytes(rows.tobytes())
    assert worst(draw, render.load_splats(tmp_path / "a.splat"), dataclasses.replace(truth, sh=truth.sh[:, :1])) >= 38


def test_a_sog_folder_is_its_bundle(formats, tmp_path):
    zipfile.ZipFile(formats / "pcshort.sog").extractall(tmp_path)
    np.testing.assert_array_equal(render.load_splats(tmp_path).sh, render.load_splats(formats / "pcshort.sog").sh)


def converted(path, out):
    """The file as a .ply, by an independent reader, which leaves an .spz in its own frame."""
    result = gaussforge.GaussForge().convert(path.read_bytes(), path.suffix[1:], "ply")
    out.write_bytes(bytes(result["data"]))
    return render.load_splats(out).transform(quat=[0, 1, 0, 0] if path.suffix == ".spz" else [1, 0, 0, 0])


@pytest.mark.parametrize("suffix", [".ply", ".spz"])
def test_an_independent_reader_agrees_with_what_is_saved(playbot, tmp_path, suffix):
    truth, draw = playbot
    path = tmp_path / f"saved{suffix}"
    render.save_splats(path, truth)
    ours = render.load_splats(path)
    other = converted(path, tmp_path / "other.ply")
    assert worst(draw, ours, truth) >= 38 and worst(draw, ours, other) >= 55


def test_an_independent_reader_agrees_on_spz_2(data_dir, tmp_path):
    path = data_dir / "kitchen" / "kitchen.spz"
    ours = render.load_splats(path)
    other = converted(path, tmp_path / "other.ply")
    assert ours.antialiased and len(ours) == 213_944
    for name in ("means", "scales", "opacities", "sh"):
        np.testing.assert_allclose(getattr(ours, name), getattr(other, name), atol=1e-4)
    assert np.abs((to_matrix(ours.quats) * to_matrix(other.quats)).sum(1)).min() > 0.9999  # axes, either way round


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("suffix", [".ply", ".spz"])
def test_saving_keeps_the_count_the_degree_and_the_filter(tmp_path, suffix, count, degree):
    splats = random_splats(count, degree=degree, antialiased=bool(degree % 2))
    render.save_splats(tmp_path / f"a{suffix}", splats)
    back = render.load_splats(tmp_path / f"a{suffix}")
    assert back.sh.shape == splats.sh.shape and back.antialiased == splats.antialiased
    np.testing.assert_allclose(back.means, splats.means, atol=1e-5)


@pytest.mark.parametrize("embedded", [True, False])
def test_gltf_nodes_place_their_splats(formats, tmp_path, embedded):
    data = (formats / "pcshort.glb").read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    document = json.loads(data[20 : 20 + length])
    binary = data[28 + length :]
    (tmp_path / "my data.bin").write_bytes(binary)
    inline = "data:application/octet-stream;base64," + base64.b64encode(binary).decode()
    document["buffers"][0]["uri"] = inline if embedded else "my%20data.bin"
    document["nodes"] = [
        {"children": [1, 2], "translation": [1, 2, 3]},
        {"mesh": 0},
        {"mesh": 0, "rotation": [0, 0, 0.6, 0.8], "scale": [2, 2, 2]},
    ]
    (tmp_path / "a.gltf").write_text(json.dumps(document))
    one = render.load_splats(formats / "pcshort.glb")
    both = render.load_splats(tmp_path / "a.gltf")
    expected = render.concatenate([one, one.transform(quat=[0.8, 0, 0, 0.6], scale=2)]).transform(pos=[-1, -2, 3])
    for name in ("means", "scales", "sh"):
        np.testing.assert_allclose(getattr(both, name), getattr(expected, name), atol=1e-5)


def test_one_far_splat_does_not_coarsen_an_spz_silently(tmp_path):
    splats = random_splats(50)
    splats.means[0] = 1e6
    with pytest.raises(UserError, match="too coarse"):
        render.save_splats(tmp_path / "a.spz", splats)


def test_a_new_format_needs_only_a_row_in_the_table(tmp_path, monkeypatch):
    path = tmp_path / "a.count"
    path.touch()
    with pytest.raises(UserError, match=r"a.count: unknown kind of splat file; use one of .ply, .spz, .splat"):
        render.load_splats(path)
    with pytest.raises(UserError, match=r"a.count: cannot write this kind of file; use one of .ply, .spz"):
        render.save_splats(path, random_splats(7))

    count = Format(read=lambda path: random_splats(int(path.read_text())), encode=lambda splats: b"%d" % len(splats))
    monkeypatch.setitem(FORMATS, ".count", count)
    render.save_splats(path, random_splats(7))
    assert len(render.load_splats(path)) == 7
