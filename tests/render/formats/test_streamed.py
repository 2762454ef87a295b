"""Streamed SOG: its levels, its parts and its detail box."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from commands import cli

import mjxsim
import render
from render.common.errors import UserError

# Each file is the same hundred splats. A region's rows at level 0 and at level 1:
ROWS = {"first": (range(40), range(10)), "second": (range(50, 100), range(50, 65))}


@pytest.fixture
def whole(data_dir):
    return render.load_splats(data_dir / "splats" / "formats" / "pcshort.sog")


@pytest.fixture
def index(data_dir, whole, tmp_path):
    """Index of two regions, each with a file of its own at each level. The second lies far away, it says."""
    index = {"lodLevels": 2, "filenames": [], "tree": {"children": []}}
    for part, (levels, shift) in enumerate(zip(ROWS.values(), (0, 1000), strict=True)):
        region = {"bound": {"min": (whole.means.min(0) + shift).tolist(), "max": (whole.means.max(0) + shift).tolist()}}
        region["lods"] = {}
        for level, rows in enumerate(levels):
            zipfile.ZipFile(data_dir / "splats" / "formats" / "pcshort.sog").extractall(tmp_path / f"{level}_{part}")
            region["lods"][level] = {"file": len(index["filenames"]), "offset": rows.start, "count": len(rows)}
            index["filenames"].append(f"{level}_{part}/meta.json")
        index["tree"]["children"].append(region)
    (tmp_path / "lod-meta.json").write_text(json.dumps(index))
    return index


def at_level(whole, level):
    return whole.means[[*ROWS["first"][level], *ROWS["second"][level]]]


@pytest.fixture
def box(whole):
    """Box that holds about half of the splats."""
    high = whole.means.max(0) + 1
    high[0] = np.median(whole.means[:40, 0])
    return np.stack([whole.means.min(0) - 1, high])


@pytest.mark.parametrize(("asked", "level"), [(None, 0), (0, 0), (1, 1)])
def test_a_level_is_all_its_parts_and_needs_no_other_file(whole, index, tmp_path, asked, level):
    shutil.rmtree(tmp_path / f"{1 - level}_0")
    for path in (tmp_path, tmp_path / "lod-meta.json"):
        np.testing.assert_array_equal(render.load_splats(path, level=asked).means, at_level(whole, level))


@pytest.mark.parametrize("part", ["1_0", "1_1/meta.json"])
def test_a_part_stands_for_its_whole_level(whole, index, tmp_path, part):
    with pytest.warns(UserWarning, match="one of the 2 parts of level 1"):
        np.testing.assert_array_equal(render.load_splats(tmp_path / part).means, at_level(whole, 1))


def test_the_detail_box_has_the_finest_level_and_reads_no_region_beside_it(whole, index, box, tmp_path):
    shutil.rmtree(tmp_path / "0_1")
    fine, coarse = whole.means[:40], at_level(whole, 1)
    expected = np.concatenate([fine[fine[:, 0] <= box[1, 0]], coarse[coarse[:, 0] > box[1, 0]]])
    np.testing.assert_array_equal(render.load_splats(tmp_path, detail_box=box[::-1].ravel()).means, expected)


def test_a_scene_and_convert_say_the_same(index, box, tmp_path):
    expected = render.load_splats(tmp_path, level=1, detail_box=box).means
    corners = [repr(float(side)) for side in box.ravel()]
    (tmp_path / "scene.xml").write_text(f"""<mujoco><worldbody><site name="room"/></worldbody><custom>
        <text name="room:splat" data="lod-meta.json"/><numeric name="room:splat_level" data="1"/>
        <numeric name="room:splat_detail_box" data="{" ".join(corners)}"/></custom></mujoco>""")
    np.testing.assert_array_equal(mjxsim.load_scene(tmp_path / "scene.xml").splats["room"].means, expected)
    cli(
        "render",
        "convert",
        tmp_path / "lod-meta.json",
        "--level",
        1,
        "--detail-box",
        *corners,
        "--out",
        tmp_path / "a.ply",
    )
    np.testing.assert_array_equal(render.load_splats(tmp_path / "a.ply").means, expected)


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        (".", {"level": 2}, "levels are 0, the finest, to 1, not 2"),
        (".", {"level": 0.5}, "whole number"),
        (".", {"detail_box": [0, 0, 0, 1, 1]}, "two opposite corners"),
        (".", {"detail_box": [500, 500, 500, 501, 501, 501]}, "no splat lies in the detail box"),
        ("1_0", {"level": 0}, "a part of level 1, not of 0"),
    ],
)
def test_a_wrong_choice_is_refused(index, tmp_path, path, options, cause):
    with pytest.raises(UserError, match=cause):
        render.load_splats(tmp_path / path, **options)


def test_a_plain_file_has_no_levels(data_dir):
    with pytest.raises(UserError, match="only for a streamed SOG"):
        render.load_splats(data_dir / "splats" / "formats" / "pcshort.sog", level=1)


def test_an_index_that_names_what_is_not_there_is_refused(index, tmp_path):
    index["tree"]["children"][1]["lods"][0]["count"] = 51
    (tmp_path / "lod-meta.json").write_text(json.dumps(index))
    with pytest.raises(UserError, match=r"names splats that 0_1/meta\.json lacks"):
        render.load_splats(tmp_path)
    index["filenames"][0] = "../0_0/meta.json"
    (tmp_path / "lod-meta.json").write_text(json.dumps(index))
    with pytest.raises(UserError, match="not in its folder"):
        render.load_splats(tmp_path)
