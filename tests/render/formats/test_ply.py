"""A .ply as tools really write it."""

import numpy as np
import pytest
from pictures import random_splats
from scipy.special import logit

import render
from render.common.errors import UserError
from render.maths.harmonics import C0

TRUTH = random_splats(20, degree=1)
TRUTH.opacities[:] = TRUTH.opacities.clip(0.1, 0.9)


def properties(splats=TRUTH):
    rest = splats.sh[:, 1:].transpose(0, 2, 1).reshape(len(splats), -1)
    groups = {"f_dc": splats.sh[:, 0], "f_rest": rest, "scale": np.log(splats.scales), "rot": splats.quats}
    named = {f"{group}_{i}": column for group, table in groups.items() for i, column in enumerate(table.T)}
    return dict(zip("xyz", splats.means.T, strict=True)) | named | {"opacity": logit(splats.opacities)}


def ply(columns, encoding="binary_little_endian", kind="float", newline="\n", before=("", b""), after=("", b"")):
    table = np.stack(list(columns.values()), 1)
    lines = ["ply", f"format {encoding} 1.0", "comment café, end_header", "obj_info x", before[0]]
    lines += [f"element vertex {len(table)}", *(f"property {kind} {name}" for name in columns), after[0], "end_header"]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + " " + newline for row in table.tolist()).encode()
    else:
        body = table.astype((">" if "big" in encoding else "<") + ("f8" if kind == "double" else "f4")).tobytes()
    return ("\n".join(filter(None, lines)) + "\n").replace("\n", newline).encode() + before[1] + body + after[1]


P = properties()
FACES = "element face 2\nproperty list uchar int vertex_indices\nproperty uchar flag"
FACE_BYTES = b"\x03" + bytes(12) + b"\x07" + b"\x04" + bytes(16) + b"\x07"
ALIKE = {
    "plain": ply(P),
    "ascii": ply(P, "ascii"),
    "ascii with CRLF": ply(P, "ascii", newline="\r\n"),
    "ascii with CR": ply(P, "ascii", newline="\r"),
    "big-endian doubles": ply(P, "binary_big_endian", "double"),
    "CRLF": ply(P, newline="\r\n"),
    "a byte order mark": b"\xef\xbb\xbf" + ply(P, "ascii"),
    "a comment that is not UTF-8": ply(P).replace("café".encode(), b"caf\xe9\x85"),
    "any order": ply(dict(reversed(P.items()))),
    "normals and more": ply({"nx": P["x"], "label": P["y"]} | P, kind="float32"),
    "an element before": ply(P, before=("element camera 2\nproperty short id", bytes(4))),
    "lists before": ply(P, before=(FACES, FACE_BYTES)),
    "lists before, in ascii": ply(P, "ascii", before=(FACES, b"3 0 1 2 7\n4 0 1 2 3 7\n")),
    "lists after": ply(P, after=(FACES, FACE_BYTES)),
    "trailing bytes": ply(P) + b"\x00junk\n",
    "unnormalised quaternions": ply(P | {f"rot_{i}": 7 * P[f"rot_{i}"] for i in range(4)}),
}


def load(folder, data):
    path = folder / "Mön scan (1).PLY"
    path.write_bytes(data)
    return render.load_splats(path)


@pytest.mark.parametrize("name", ALIKE)
def test_loads_alike(tmp_path, name):
    splats = load(tmp_path, ALIKE[name])
    for field in ("means", "quats", "scales", "opacities", "sh"):
        np.testing.assert_allclose(getattr(splats, field), getattr(TRUTH, field), atol=1e-6)


def test_two_scales_make_flat_splats(tmp_path):
    splats = load(tmp_path, ply({name: column for name, column in P.items() if name != "scale_2"}))
    np.testing.assert_allclose(splats.scales[:, :2], TRUTH.scales[:, :2], rtol=1e-5)
    assert (splats.scales[:, 2] < 0.01 * splats.scales[:, :2].min(1)).all()


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_infinite_logits_stay_and_other_non_finite_splats_are_counted(tmp_path, encoding):
    columns = {name: column.copy() for name, column in P.items()}
    columns["opacity"][:3] = (np.inf, -np.inf, np.nan)
    columns["x"][3] = np.inf
    columns["scale_1"][4] = 1e3
    with pytest.warns(UserWarning, match="dropped 3 of 20"):
        splats = load(tmp_path, ply(columns, encoding))
    assert len(splats) == 17 and splats.opacities[:2].tolist() == [1, 0]


def test_bands_past_degree_3_are_dropped_with_a_warning(tmp_path):
    truth = random_splats(5, degree=4)
    with pytest.warns(UserWarning, match="past degree 3"):
        np.testing.assert_array_equal(load(tmp_path, ply(properties(truth))).sh, truth.sh[:, :16])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (ply({axis: P[axis] for axis in "xyz"}), "a plain point cloud"),
        (ply({axis: P[axis] for axis in "xyz"}, after=(FACES, FACE_BYTES)), "a triangle mesh"),
        (ply({k: v for k, v in P.items() if k != "f_rest_8"}), "8 f_rest properties"),
        (ply({k: v for k, v in P.items() if k != "opacity"}), "lack the properties opacity"),
        (ply(P).replace(b"vertex 20", b"vertex 99000000"), "cut off"),
        (ply(P, "ascii").replace(b"vertex 20", b"vertex 99000000"), "cut off"),
        (ply(P).replace(b"vertex 20", b"vertex 100000001"), "over the limit"),
        (ply(P, "ascii")[:-200], "cut off"),
        (ply(P)[:100], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_scan_is_named(tmp_path, data, words):
    with pytest.raises(UserError, match=rf"scan \(1\).PLY: .*{words}"):
        load(tmp_path, data)


def test_scales_without_their_logarithm_are_read_as_they_stand(tmp_path):
    truth = random_splats(500, degree=0, size=0.01)
    linear = {f"scale_{i}": truth.scales[:, i] for i in range(3)} | {"opacity": truth.opacities}
    with pytest.warns(UserWarning, match="scales cannot be logarithms"):
        splats = load(tmp_path, ply(properties(truth) | linear))
    np.testing.assert_array_equal(splats.scales, truth.scales)
    np.testing.assert_array_equal(splats.opacities, truth.opacities)


@pytest.mark.filterwarnings("error")
def test_a_scan_in_millimetres_keeps_its_logarithms(tmp_path):
    """They are all positive, as linear scales would be."""
    truth = random_splats(500, degree=0, spread=500, size=30)
    assert truth.scales.min() > 1
    np.testing.assert_allclose(load(tmp_path, ply(properties(truth))).scales, truth.scales, rtol=1e-5)


def test_map_coordinates_move_to_the_origin_and_keep_their_detail(tmp_path):
    origin = np.array([448_251.0, 5_411_932, 35])
    on_a_map = dict(zip("xyz", (TRUTH.means + origin).T, strict=True))
    with pytest.warns(UserWarning, match="its point 448251 5411932 35 is now the origin"):
        splats = load(tmp_path, ply(P | on_a_map, kind="double"))
    assert splats.means.dtype == np.float32
    np.testing.assert_allclose(splats.means, TRUTH.means, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "dtype", "full"), [("uchar", "u1", 255), ("ushort", "<u2", 65535), ("float", "<f4", 1)]
)
def test_colours_in_place_of_sh(tmp_path, kind, dtype, full):
    geometry = {name: column for name, column in P.items() if not name.startswith("f_")}
    header, _, _ = ply(geometry).rpartition(b"end_header")
    header += "".join(f"property {kind} {name}\n" for name in ("red", "green", "blue")).encode()
    rows = np.zeros(len(TRUTH), [("geometry", "<f4", len(geometry)), ("colour", dtype, 3)])
    rows["geometry"] = np.stack(list(geometry.values()), 1)
    rows["colour"] = [0, full * 2 / 5, full]
    splats = load(tmp_path, header + b"end_header\n" + rows.tobytes())
    np.testing.assert_allclose(splats.sh * C0 + 0.5, np.tile([0, 0.4, 1], (len(TRUTH), 1, 1)), atol=1e-6)


@pytest.mark.parametrize(
    ("comment", "antialiased"),
    [
        ("SplatRenderMode: mip", True),
        ("antialiased 1", True),
        ("antialiased 0", False),
        ("SplatRenderMode: default", False),
    ],
)
def test_the_antialias_comment_in_plain_and_compressed_files(data_dir, tmp_path, comment, antialiased):
    for data in (ply(P), (data_dir / "splats/formats/pcshort.compressed.ply").read_bytes()):
        commented = data.replace(b"element", f"comment {comment}\nelement".encode(), 1)
        assert load(tmp_path, commented).antialiased == antialiased
