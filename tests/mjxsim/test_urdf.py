"""URDF and xacro, as makers publish them."""

import arms
import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image

import mjxsim
from mjxsim.scans.geoms import corners
from mjxsim.urdf import read_urdf
from render.common.errors import UserError


def bounds(model, geom):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    points = corners(model, data, geom)
    return points.min(0), points.max(0)


def coloured(mesh, rgb):
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=[*rgb, 255])
    mesh.visual = trimesh.visual.TextureVisuals(uv=np.zeros((len(mesh.vertices), 2)), material=material)
    return mesh


@pytest.mark.parametrize("suffix", ["dae", "glb", "DAE"])
def test_a_visual_mesh_keeps_its_parts_places_and_colours_and_hides_the_collider(tmp_path, suffix):
    shapes = arms.mesh(f"two parts.{suffix}", kinds=["visual"]) + arms.shape(
        '<sphere radius=".1"/>', kinds=["collision"]
    )
    file = arms.package(tmp_path, arms.link("a", 1, "0 0 0", shapes))
    parts = [
        coloured(arms.box([0, 0, 0], [1, 2, 3]), [255, 0, 0]),
        coloured(arms.box([4, 0, 0], [5, 1, 1]), [0, 0, 255]),
    ]
    data = (
        trimesh.exchange.dae.export_collada(parts) if suffix != "glb" else trimesh.Scene(parts).export(file_type="glb")
    )
    (tmp_path / f"checkout/meshes/two parts.{suffix}").write_bytes(data)
    model = mjxsim.load_scene(file).model
    drawn = sorted(np.flatnonzero(model.geom_group <= 2), key=lambda geom: model.geom_rgba[geom, 2])
    assert model.geom_type[model.geom_group > 2].tolist() == [mujoco.mjtGeom.mjGEOM_SPHERE]
    np.testing.assert_allclose(model.geom_rgba[drawn], [[1, 0, 0, 1], [0, 0, 1, 1]])
    np.testing.assert_allclose([bounds(model, geom) for geom in drawn], [part.bounds for part in parts], atol=1e-5)


def test_a_dae_in_millimetres_an_ascii_stl_and_a_flat_textured_sheet(tmp_path):
    shapes = [arms.mesh(name, kinds=["visual"]) for name in ("mm.dae", "text.stl", "sheet.glb")]
    file = arms.package(tmp_path, arms.link("a", 1, "0 0 0", *shapes))
    meshes = tmp_path / "checkout/meshes"
    dae = trimesh.exchange.dae.export_collada(arms.box([0, 0, 0], [100, 200, 300])).decode()
    (meshes / "mm.dae").write_text(dae.replace("<up_axis>", '<unit meter="0.001" name="millimeter"/><up_axis>'))
    (meshes / "text.stl").write_text(trimesh.exchange.stl.export_stl_ascii(arms.box([0, 0, 0], [0.1, 0.2, 0.3])))
    sheet = trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    sheet.visual = trimesh.visual.TextureVisuals(uv=sheet.vertices[:, :2], image=Image.new("RGB", (8, 8), (0, 200, 0)))
    sheet.export(meshes / "sheet.glb")
    model = mjxsim.load_scene(file).model
    np.testing.assert_allclose([bounds(model, geom)[1] for geom in (0, 1)], [[0.1, 0.2, 0.3]] * 2, atol=1e-5)
    assert model.geom_matid[2] >= 0 and model.tex_data[:3].tolist() == [0, 200, 0] and model.nmeshtexcoord == 4


def test_a_mimic_joint_follows(tmp_path):
    model = mjxsim.load_scene(arms.large_arm(tmp_path)).model
    model.opt.gravity = 0
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    data = mujoco.MjData(model)
    data.joint("p").qfrc_applied = 0.1
    mujoco.mj_step(model, data, 500)
    assert data.joint("p").qpos[0] > 0.039 and data.joint("q").qpos[0] == pytest.approx(-0.04, abs=1e-3)


def test_xacro_finds_its_package_and_takes_arguments(tmp_path):
    folder = arms.package(tmp_path, "").parent
    namespace = 'xmlns:xacro="http://wiki.ros.org/xacro"'
    ball = arms.link("a", 1, "0 0 0", arms.shape('<sphere radius="${2 * r}"/>', kinds=["visual"]))
    (folder / "ball.xacro").write_text(
        f'<robot {namespace}><xacro:macro name="ball" params="r">{ball}</xacro:macro></robot>'
    )
    (folder / "top.urdf.xacro").write_text(
        f'<robot name="t" {namespace}><xacro:arg name="radius" default="0.1"/>'
        '<xacro:include filename="$(find toy_description)/urdf/ball.xacro"/><xacro:ball r="$(arg radius)"/></robot>'
    )
    assert mjxsim.load_scene(folder / "top.urdf.xacro").model.geom_size[0, 0] == 0.2
    assert read_urdf(folder / "top.urdf.xacro", {"radius": "0.3"}).compile().geom_size[0, 0] == 0.6
    (folder / "top.urdf.xacro").write_text((folder / "top.urdf.xacro").read_text().replace(' default="0.1"', ""))
    with pytest.raises(UserError, match="--arg NAME=VALUE` sets any of radius"):
        read_urdf(folder / "top.urdf.xacro")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    file = arms.small_arm(tmp_path)
    file.write_text(file.read_text().replace("><", ">\r\n<"), encoding)
    assert mjxsim.load_scene(file).model.njnt == 6


def test_a_missing_or_damaged_mesh_is_named(tmp_path):
    file = arms.package(tmp_path, arms.link("a", 1, "0 0 0", arms.mesh("gone.dae")))
    with pytest.raises(UserError, match=r"meshes/gone\.dae is not there"):
        mjxsim.load_scene(file)
    (tmp_path / "checkout/meshes/gone.dae").write_text("<COLL")
    with pytest.raises(UserError, match=r"gone\.dae cannot be read"):
        mjxsim.load_scene(file)
