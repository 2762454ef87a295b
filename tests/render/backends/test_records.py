"""Python, C++ and CUDA agree on the layout of every record."""

import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from render.backends import headers, native, records
from render.backends.gpu import call, self_check
from render.backends.xla.splats.project import Ellipse
from render.scene import cloud
from render.scene.clusters import CLUSTER
from render.view.types import Camera, Layer, Lights, Parts, Sites, Sky, View

BACKENDS = Path(__file__).parents[3] / "render/backends"


def test_the_headers_are_up_to_date():
    for path, text in headers.generate().items():
        if path.parent.is_dir():  # the wheel has no C++ source
            assert path.read_text() == text, f"{path.name} is stale; run `python -m render.backends.headers`"


@pytest.mark.parametrize(
    ("struct", "fields"),
    [
        (records.CAMERA, Camera),
        (records.PART, Parts),
        (records.LIGHT, Lights),
        (records.SITE, Sites),
        (records.SKY, Sky),
    ],
)
def test_a_struct_has_every_field_of_its_named_tuple(struct, fields):
    assert set(struct.fields) == set(fields._fields)


def test_the_row_that_cpu_blends_is_xlas():
    assert tuple(records.ELLIPSE_ROW.fields) == Ellipse._fields


def test_a_call_has_a_table_for_every_array():
    def names(tables):
        return {table.name for table in tables}

    assert names(records.SCENE_TABLES) == set(native.scene_arrays(self_check.scene()))
    assert names(records.WORLD_TABLES) == {*View._fields, "behind"}
    assert names(records.IMAGES) == set(Layer._fields) - {"overflow"}
    assert names(records.GPU_SCRATCH) == set(call.Scratch._fields)


def test_the_rows_of_a_scene_are_its_structs():
    arrays = native.scene_arrays(self_check.scene())
    rows = {
        records.MESHLET: arrays["corners"][0],
        records.SPHERE: arrays["spheres"][0],
        records.RANGE: arrays["levels"][0, 0],
        records.SLOT: arrays["slots"][0],
        records.MIP: arrays["mips"][0, 0],
        records.MIPS: arrays["mips"][0],
        records.SPLAT_CLUSTER: arrays["geometry"][0],
        records.OWNER: arrays["owners"][0],
    }
    for struct, row in rows.items():
        is_float = records.FLOAT.name in {kind.name for kind in struct.members.values()}
        assert (row.size, row.dtype) == (struct.words, np.float32 if is_float else np.int32), struct.name
    assert arrays["groups"].shape[1] == arrays["bounds"].shape[1] == records.CONSTANTS["kBoundFields"]

    cluster = records.SPLAT_CLUSTER
    field_of_row = np.repeat(list(cluster.fields), [cluster.words_of(field) // CLUSTER for field in cluster.fields])
    places = {"mean": cloud.MEAN, "covariance": cloud.COVARIANCE, "opacity": cloud.OPACITY, "parent": cloud.PARENT}
    for field, place in (places | {"growth": cloud.GROWTH}).items():
        assert np.all(field_of_row[place] == field)


READER = """
#include <cstdio>
#include "cpu/src/types.h"
using namespace mjxsim;
int main() {
  struct { Camera camera; Part part; Light light; Site site; Sky sky; } in;
  if (fread(&in, sizeof in, 1, stdin) != 1 || getchar() != EOF) return 1;
  for (float value : {%s}) printf("%%.9g\\n", value);
}
"""


def test_cpp_reads_by_name_what_python_packs(cpu, tmp_path):
    rng = np.random.default_rng(0)
    view = jax.tree.map(lambda field: rng.random(field.shape[1:], np.float32), self_check.views())
    expected = {
        "in.camera.rotation.x.y": view.camera.rotation[0, 1],
        "in.camera.fy": view.camera.focal[1],
        "in.camera.cx": view.camera.centre[0],
        "in.camera.far": view.camera.far,
        "in.part.rgb.z": view.parts.rgba[0, 2],
        "in.part.alpha": view.parts.rgba[0, 3],
        "in.part.texture_offset": view.parts.texture_offset[0],
        "in.light.share.x": view.lights.share[0, 0],
        "in.site.color[1][3]": view.sites.color[0, 1, 3],
        "in.sky.haze_peak": view.sky.haze_peak,
    }
    source = tmp_path / "reader.cc"
    source.write_text(READER % ", ".join(expected))
    subprocess.run(["g++", "-std=c++17", "-Wno-psabi", "-I", BACKENDS, source, "-o", tmp_path / "reader"], check=True)
    arrays = native.world_arrays(view, None)
    packed = b"".join(np.asarray(arrays[name]).tobytes() for name in ("camera", "parts", "lights", "sites", "sky"))
    printed = subprocess.run([tmp_path / "reader"], input=packed, capture_output=True, check=True).stdout
    np.testing.assert_array_equal(np.array(printed.split(), np.float32), list(expected.values()))
