"""The optional parts of SPZ, SOG and glTF, and files whose axes are not their format's."""

import dataclasses
import gzip
import json
import struct
import zipfile

import numpy as np
import pytest
from commands import cli
from pictures import plain_splats, random_splats

import mjxsim
import render
from bench.references.brute_force import harmonics
from render.common.errors import UserError
from render.maths.rotations import to_matrix

HALF_TURN_ABOUT_X = np.diag([1.0, -1, -1])
GLTF_TO_PLY = np.diag([-1.0, -1, 1])
COORDINATE_SYSTEM = 0xADBE0003


@pytest.fixture
def formats(data_dir):
    return data_dir / "splats" / "formats"


def covariances(splats):
    axes = to_matrix(splats.quats) * splats.scales[:, None]
    return axes @ axes.swapaxes(1, 2)


def assert_mapped(found, original, linear, turn=None):
    """`found` is `original` under a matrix. Its colours follow `turn`, which is that matrix unless it stretches."""
    turn = linear if turn is None else turn
    np.testing.assert_allclose(found.means, original.means @ linear.T, atol=1e-5)
    np.testing.assert_allclose(covariances(found), linear @ covariances(original) @ linear.T, atol=1e-5)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    count = original.sh.shape[1]
    seen = harmonics(directions @ turn.T, count) @ found.sh
    np.testing.assert_allclose(seen, harmonics(directions, count) @ original.sh, atol=1e-4)


def with_extension(spz, kind, value):
    """Version 3 has its extensions after its data. Version 4 has them before its table of contents."""
    extension = struct.pack("<III", kind, 4, value)
    if spz.startswith(b"NGSP"):
        contents = struct.pack("<I", 32 + len(extension))
        return spz[:14] + bytes([spz[14] | 2, spz[15]]) + contents + spz[20:32] + extension + spz[32:]
    plain = gzip.decompress(spz)
    return gzip.compress(plain[:14] + bytes([plain[14] | 2]) + plain[15:] + extension)


@pytest.mark.parametrize("version", ["v3", "v4"])
@pytest.mark.parametrize(
    ("system", "linear"),
    [(0, np.eye(3)), (4, np.eye(3)), (6, HALF_TURN_ABOUT_X), (8, np.diag([1.0, 1, -1]))],
    ids=["unspecified", "RUB", "RDF", "RUF, a mirror image"],
)
def test_an_spz_that_states_its_axes(formats, tmp_path, version, system, linear):
    plain = formats / f"pcshort.{version}.spz"
    (tmp_path / "a.spz").write_bytes(with_extension(plain.read_bytes(), COORDINATE_SYSTEM, system))
    assert_mapped(render.load_splats(tmp_path / "a.spz"), render.load_splats(plain), linear)


# Where Niantic's library (commit 21715c3) stores the .ply's point (1, 2, 3) in each of the rotated systems.
ROTATED = [(-1, -3, -2), (1, -3, -2), (-1, 3, -2), (1, 3, -2), (-1, -3, 2), (1, -3, 2), (-1, 3, 2), (1, 3, 2)]


@pytest.mark.parametrize(("system", "stored"), list(enumerate(ROTATED, 9)))
def test_an_spz_in_a_rotated_system_loads_as_its_library_wrote_it(tmp_path, system, stored):
    path = tmp_path / "a.spz"
    render.save_splats(path, plain_splats(HALF_TURN_ABOUT_X @ stored, [0.1] * 3, 0.5))
    path.write_bytes(with_extension(path.read_bytes(), COORDINATE_SYSTEM, system))
    np.testing.assert_array_equal(render.load_splats(path).means, [[1, 2, 3]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda splats: dataclasses.replace(splats, sh=splats.sh + 2), "too strong"),
        (lambda splats: splats.transform(scale=1e5), "too large or too small"),
        (lambda splats: splats.transform(scale=1e-3), "too large or too small"),
    ],
)
def test_what_an_spz_would_clip_is_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        render.save_splats(tmp_path / "a.spz", change(random_splats(30, degree=1)))


def test_an_unknown_spz_extension_or_system_is_named(formats, tmp_path):
    plain = (formats / "pcshort.v4.spz").read_bytes()
    (tmp_path / "a.spz").write_bytes(with_extension(plain, 0x12340001, 0))
    with pytest.warns(UserWarning, match="unknown extension 0x12340001"):
        assert len(render.load_splats(tmp_path / "a.spz")) == 100
    (tmp_path / "a.spz").write_bytes(with_extension(plain, COORDINATE_SYSTEM, 99))
    with pytest.raises(UserError, match="coordinate system 99"):
        render.load_splats(tmp_path / "a.spz")


def test_the_user_states_the_axes_in_python_in_a_scene_and_to_convert(tmp_path):
    render.save_splats(path := tmp_path / "a.spz", random_splats(30))
    (tmp_path / "scene.xml").write_text(
        '<mujoco><worldbody><site name="room"/></worldbody><custom><text name="room:splat" data="a.spz"/>'
        '<text name="room:splat_axes" data="ply"/></custom></mujoco>'
    )
    cli("render", "convert", str(path), "--axes", "ply", "--out", str(tmp_path / "b.ply"))
    for splats in (
        render.load_splats(path, axes="ply"),
        mjxsim.load_scene(tmp_path / "scene.xml").splats["room"],
        render.load_splats(tmp_path / "b.ply"),
    ):
        assert_mapped(splats, render.load_splats(path), HALF_TURN_ABOUT_X)
    with pytest.raises(UserError, match="axes must be one of ply, spz, gltf"):
        render.load_splats(path, axes="opencv")


@pytest.mark.parametrize("flag", [{"model": "antialiased"}, {"antialias": True}, {}])
def test_the_antialias_flag_of_a_sog(formats, tmp_path, flag):
    zipfile.ZipFile(formats / "pcshort.sog").extractall(tmp_path)
    meta = json.loads((tmp_path / "meta.json").read_text())
    (tmp_path / "meta.json").write_text(json.dumps(meta | flag))
    assert render.load_splats(tmp_path).antialiased == bool(flag)


class TestGltf:
    @pytest.fixture
    def original(self, formats):
        return render.load_splats(formats / "pcshort.glb")

    @pytest.fixture
    def document(self, formats, tmp_path):
        data = (formats / "pcshort.glb").read_bytes()
        (length,) = struct.unpack_from("<I", data, 12)
        (tmp_path / "splats.bin").write_bytes(data[28 + length :])
        document = json.loads(data[20 : 20 + length])
        document["buffers"][0]["uri"] = "splats.bin"
        return document

    @pytest.fixture
    def load(self, document, tmp_path):
        def load():
            (tmp_path / "a.gltf").write_text(json.dumps(document))
            return render.load_splats(tmp_path / "a.gltf")

        return load

    def test_indices_choose_the_splats(self, original, document, load, tmp_path):
        document["buffers"].append({"uri": "indices.bin", "byteLength": 6})
        document["bufferViews"].append({"buffer": 1, "byteLength": 6})
        view = len(document["bufferViews"]) - 1
        document["accessors"].append({"bufferView": view, "count": 3, "componentType": 5123, "type": "SCALAR"})
        document["meshes"][0]["primitives"][0]["indices"] = len(document["accessors"]) - 1
        (tmp_path / "indices.bin").write_bytes(struct.pack("<3H", 99, 4, 7))
        assert_mapped(load(), original[np.array([99, 4, 7])], np.eye(3))
        (tmp_path / "indices.bin").write_bytes(struct.pack("<3H", 100, 4, 7))
        with pytest.raises(UserError, match="indices do not all name one of its 100"):
            load()

    def test_an_unknown_required_extension_is_named(self, document, load):
        document["extensionsRequired"] = ["KHR_gaussian_splatting", "KHR_materials_unlit", "ACME_splat_hair"]
        with pytest.raises(UserError, match="requires the extension 'ACME_splat_hair'"):
            load()
        document["extensionsRequired"].pop()
        assert len(load()) == 100

    @pytest.mark.parametrize("scale", [[0.5, 3, 1.5], [-2, 2, 2]], ids=["stretched", "mirrored"])
    def test_a_node_with_unequal_scales(self, original, document, load, scale):
        document["nodes"] = [{"mesh": 0, "scale": scale, "rotation": [0.6, 0, 0, 0.8]}]
        turn = GLTF_TO_PLY @ to_matrix(np.array([0.8, 0.6, 0, 0])) @ GLTF_TO_PLY
        assert_mapped(load(), original, turn * scale, turn * np.sign(scale))
