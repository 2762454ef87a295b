import numpy as np
import pytest
from commands import cli
from pictures import random_splats
from scipy.spatial.transform import Rotation

import mjxsim
import render
from mjxsim.tools.placement import placement
from mjxsim.tools.point_pairs import read_pairs

SCENE = """<mujoco>
  <!-- keep me: <site name="room"/> -->
  <compiler angle="degree"/>
  <worldbody><body pos="1 2 0.5" euler="10 20 30"><frame euler="0 50 0" pos="0 1 0">
    <site name='room' euler="90 0 0"
          group="5"/>
  </frame></body></worldbody>
  <custom><text name="room:splat" data="scan.ply"/></custom>
</mujoco>
"""


def align(folder, *arguments, out="new.xml", scene="scene.xml"):
    cli("align", folder / scene, "--site", "room", "--out", folder / out, *arguments)
    return mjxsim.load_scene(folder / out)


def in_world(scene):
    return placement(scene.model, "room")._replace(scale=1)(scene.splats["room"].means)


def write_pairs(folder, scan, world):
    np.savetxt(folder / "pairs.csv", np.c_[scan, world], "%.6g", ",")
    return folder / "pairs.csv"


@pytest.fixture(params=range(3))
def askew(request, data_dir, tmp_path):
    """The kitchen's scan turned, shifted and scaled at random, and where its splats belong."""
    kitchen, rng = mjxsim.load_scene(data_dir / "kitchen" / "scene.xml"), np.random.default_rng(request.param)
    scan = kitchen.splats["room"].transform(rng.normal(0, 5, 3), rng.normal(size=4), np.exp(rng.uniform(-3, 3)))
    render.save_splats(tmp_path / "scan.ply", scan)
    (tmp_path / "scene.xml").write_text(SCENE)
    return scan, in_world(kitchen)


def test_pairs_recover_the_kitchen_to_a_millimetre(askew, tmp_path, capsys):
    scan, truth = askew
    found = in_world(align(tmp_path, "--pairs", write_pairs(tmp_path, scan.means[::40_000], truth[::40_000])))
    assert np.linalg.norm(found - truth, axis=1).max() < 1e-3
    assert capsys.readouterr().out.count(" mm ") == 7


def test_levelling_recovers_the_kitchen_to_a_degree(askew, tmp_path):
    _, truth = askew
    found = in_world(align(tmp_path, "--level", 0.25))
    turn = Rotation.align_vectors(found - found.mean(0), truth - truth.mean(0))[0]
    assert np.degrees(np.arccos(turn.as_matrix()[2, 2])) < 1
    assert abs(np.median(found[np.abs(truth[:, 2]) < 0.03, 2]) - 0.25) < 0.005 * np.linalg.norm(found.std(0))


def test_the_text_is_kept_and_another_folder_works(tmp_path):
    render.save_splats(tmp_path / "scan.ply", scan := random_splats(9))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "t.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    (tmp_path / "robot.xml").write_text(
        '<mujoco><compiler meshdir="parts"/><asset><mesh file="t.obj"/></asset></mujoco>'
    )
    (tmp_path / "scene.xml").write_text(SCENE.replace("<worldbody>", '<include file="robot.xml"/><worldbody>'))
    (tmp_path / "a & b").mkdir()
    for source, out, scale in (("scene.xml", "a & b/new.xml", 3), ("a & b/new.xml", "again.xml", 0.5)):
        scene = align(
            tmp_path, "--pairs", write_pairs(tmp_path, scan.means, scale * scan.means + 1), out=out, scene=source
        )
        np.testing.assert_allclose(in_world(scene), scale * scan.means + 1, atol=1e-4)
        assert scene.model.nmesh == 1 and '<!-- keep me: <site name="room"/> -->' in (tmp_path / out).read_text()
    with pytest.raises(ValueError, match="is the input"):
        align(tmp_path, "--level", 0, out="scene.xml")
    with pytest.raises(ValueError, match="along one line"):
        align(tmp_path, "--pairs", write_pairs(tmp_path, np.outer(range(4), [1, 2, 3]), scan.means[:4]))
    with pytest.warns(UserWarning, match="poor fit"):
        align(tmp_path, "--pairs", write_pairs(tmp_path, scan.means, -scan.means))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [("------ arm ------", "utf-8"), ("épaule & <coude>", "utf-8-sig"), ("épaule", "cp1252")],
)
def test_xml_that_mujoco_takes_keeps_its_comments(tmp_path, comment, encoding):
    render.save_splats(tmp_path / "scan.ply", scan := random_splats(9))
    text = f"<!-- licence -->\n{SCENE}".replace("<compiler", f"<!-- {comment} --><compiler").replace("\n", "\r\n")
    (tmp_path / "scene.xml").write_bytes(text.encode(encoding))
    scene = align(tmp_path, "--pairs", write_pairs(tmp_path, scan.means, 2 * scan.means))
    np.testing.assert_allclose(in_world(scene), 2 * scan.means, atol=1e-4)
    written = (tmp_path / "new.xml").read_text()
    assert "<!-- licence -->" in written and "keep me" in written and comment in written


HEADER = "scan_x,scan_y,scan_z,world_x,world_y,world_z\n"
ROWS = "1.5,-2,3,0.25,0,1\n4,5,6e-1,1,2,3\n"


@pytest.mark.parametrize(
    "data",
    [
        ROWS.encode(),
        ROWS.replace(",", "  ").encode(),
        (HEADER + ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
        (HEADER + ROWS).replace(",", "\t").encode("utf-16"),
        ("sep=;\nMesures d'été;;\n;;\n" + (HEADER + ROWS).replace(",", ";").replace(".", ",")).encode("cp1252"),
        b'"1,5","-2","3","0,25","0","1",,\n,,,\n# later\n4,5,"0,6",1,2,3,,\n',
        "corner,1.5,\N{MINUS SIGN}2,3,0.25,0,1\ndoor 2,4,5,0.6,1,2,3\n".encode(),
        b"1,1.5,-2,3,0.25,0,1\n2,4,5,0.6,1,2,3\n",
        b"World X (mm),World Y (mm),World Z (mm),id,Scan X,Scan Y,Scan Z\n"
        b"250,0,1000,7,1.5,-2,3\n1000,2000,3000,9,4,5,.6",
        ("scan x,scan y,scan z,world x in metres,world y in robot frame,world z\n" + ROWS).encode(),
        b"# world_x,world_y,world_z,scan_x,scan_y,scan_z\n0.25,0,1,1.5,-2,3\n1,2,3,4,5,0.6\n",
        b"#,scan_x,scan_y,scan_z,world_x (centimetres),world_y,world_z\n1,1.5,-2,3,25,0,100\n2,4,5,.6,100,200,300\n",
        b"world,,,scan,,\nx,y,z,x,y,z\n0.25,0,1,1.5,-2,3\n1,2,3,4,5,0.6\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, data):
    (tmp_path / "a.csv").write_bytes(data)
    np.testing.assert_allclose(
        np.hstack(read_pairs(tmp_path / "a.csv")[1:]), [[1.5, -2, 3, 0.25, 0, 1], [4, 5, 0.6, 1, 2, 3]]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + ROWS + "1,2,,4,5,6\n", "line 4 has ''"),
        (HEADER + ROWS + "1,2,3,4,5,nan\n", "line 4 has 'nan'"),
        (HEADER + "1,5,2,3,4,5,6\n" + ROWS, "line 2 has more numbers"),
        (ROWS + "1,5,2,3,4,5,6\n", "line 3 has more numbers"),
        ("a,c,e,b,d,f,g\n" + ROWS.replace("\n", ",7\n"), "7 columns"),
        ("x1,x2,y1,y2,z1,z2\n" + ROWS, "usual order"),
        ("1,2,3\n", "no row holds six"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, words):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=f"a.csv: .*{words}"):
        read_pairs(tmp_path / "a.csv")


def test_the_user_says_which_way_is_up_where_the_shape_does_not(tmp_path):
    pillar = random_splats(3000, degree=0, size=0.01)
    pillar.means[:] = np.random.default_rng(0).uniform(0, [2, 0.3, 0.3], (3000, 3))
    pillar.means[:1000, 1] = 0
    pillar.means[1000:2000, 1] = 0.3
    render.save_splats(tmp_path / "scan.ply", pillar)
    (tmp_path / "scene.xml").write_text(SCENE)
    with pytest.warns(UserWarning, match="unsure which way is up.*--up"):
        align(tmp_path, "--level", 0, out="guess.xml")
    heights = in_world(align(tmp_path, "--level", 0.5, "--up=-x"))[:, 2]
    np.testing.assert_allclose(heights, 2.5 - pillar.means[:, 0], atol=0.02)
