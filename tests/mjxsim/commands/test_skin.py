"""`mjxsim skin`, on splats that are sampled from the UR5e's meshes."""

import mujoco
import numpy as np
import pytest
from commands import cli
from pictures import plain_splats, splat_floor
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import mjxsim
import render
from mjxsim.keyframes import posed
from render.common.errors import UserError

pytestmark = pytest.mark.usefixtures("cpu")
SPLATS_PER_SQUARE_METRE = 40_000


def scan_of(model, data):
    """Flat splats a millimetre or so off the drawn meshes, and the body of each."""
    rng = np.random.default_rng(1)
    parts = []
    bodies = []
    for geom in np.flatnonzero(model.geom_group == 2):
        mesh = model.mesh(model.geom_dataid[geom])
        vertices = model.mesh_vert[mesh.vertadr[0] :][model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]]
        faces = vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
        normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
        areas = np.linalg.norm(normals, axis=1) / 2
        chosen = rng.choice(len(faces), int(areas.sum() * SPLATS_PER_SQUARE_METRE), p=areas / areas.sum())
        points = np.einsum("nc,ncd->nd", rng.dirichlet([1] * 3, len(chosen)), faces[chosen])
        colour = model.mat_rgba[model.geom_matid[geom], :3]
        part = plain_splats(points + rng.normal(0, 0.001, points.shape), [0.004, 0.004, 0.0003], colour)
        x, y, z = (normals[chosen] / (2 * areas[chosen, None])).T
        part.quats[:] = Rotation.from_euler("ZY", np.c_[np.arctan2(y, x), np.arccos(z.clip(-1, 1))]).as_quat(
            scalar_first=True
        )
        parts.append(part)
        bodies += [model.geom_bodyid[geom]] * len(part)
    return render.concatenate(parts), np.array(bodies)


def write_scene(folder, data_dir, site):
    (folder / "scene.xml").write_text(
        f'<mujoco><asset><model name="ur5e" file="{data_dir}/robots/universal_robots_ur5e/ur5e.xml"/></asset>'
        '<option integrator="implicitfast"/><worldbody><attach model="ur5e" body="base" prefix="arm/"/>'
        f'<site name="robot_scan" group="5" {site}/><geom type="plane" size="1 1 1" group="3"/>'
        '<camera pos="0 -2 0.4" xyaxes="1 0 0 0 0 1"/></worldbody>'
        '<custom><text name="robot_scan:splat" data="scan.ply"/></custom></mujoco>'
    )
    return str(folder / "scene.xml")


@pytest.mark.slow
def test_splats_follow_their_links_into_other_poses(tmp_path, data_dir):
    source = write_scene(tmp_path, data_dir, 'pos="0.5 0 0" quat="1 1 0 0"')
    model = mujoco.MjModel.from_xml_path(source)
    scan, _ = scan_of(model, posed(model, "arm/home"))
    floor = splat_floor(0.4, 0.01)
    floor = floor[np.linalg.norm(floor.means, axis=1) > 0.085]
    render.save_splats(
        tmp_path / "scan.ply", render.concatenate([scan, floor]).transform((-0.5, 0, 0)).transform(quat=(1, -1, 0, 0))
    )
    cli("skin", source, "--site", "robot_scan", "--keyframe", "arm/home", "--out", str(tmp_path / "out"))

    scene = mjxsim.load_scene(tmp_path / "out" / "scene.xml")
    links = {site: splats for site, splats in scene.splats.items() if site != "robot_scan"}
    assert len(links) == 7 and sum(map(len, scene.splats.values())) == len(scan) + len(floor)
    assert len(scene.splats["robot_scan"]) == pytest.approx(len(floor), rel=0.03)
    np.testing.assert_allclose(scene.model.body_mass, model.body_mass, rtol=1e-5)
    skinned = render.Renderer(scene.model, links, width=256, height=256, outputs=["segmentation"])
    meshes = render.Renderer(model, width=256, height=256, outputs=["segmentation"])

    for qpos in np.random.default_rng(0).uniform(-2.5, 2.5, (3, 6)):
        data, true_data = mujoco.MjData(scene.model), mujoco.MjData(model)
        data.qpos = true_data.qpos = qpos
        mujoco.mj_forward(scene.model, data)
        mujoco.mj_forward(model, true_data)
        moved = [
            splats.means @ data.site(site).xmat.reshape(3, 3).T + data.site(site).xpos for site, splats in links.items()
        ]
        errors, _ = KDTree(scan_of(model, true_data)[0].means).query(np.concatenate(moved))
        assert errors.max() < 0.01  # The two samples are 5 mm apart.

        kinds = np.asarray(skinned(scene.model, data).segmentation)[..., 1]
        true_kinds = np.asarray(meshes(model, true_data).segmentation)[..., 1]
        assert set(kinds.ravel()) == {-1, int(mujoco.mjtObj.mjOBJ_SITE)}
        assert ((kinds >= 0) & (true_kinds >= 0)).sum() > 0.8 * ((kinds >= 0) | (true_kinds >= 0)).sum()


@pytest.mark.slow
def test_a_scan_that_is_not_on_the_robot_is_refused(tmp_path, data_dir):
    render.save_splats(tmp_path / "scan.ply", splat_floor())
    with pytest.raises(UserError, match=r"does not lie within 0\.02 m of the robot.*mjxsim align"):
        cli("skin", write_scene(tmp_path, data_dir, 'pos="0 0 5"'), "--out", str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_a_scene_without_a_robot_is_refused(tmp_path):
    with pytest.raises(UserError, match="no robot"):
        cli("skin", "room", "--out", str(tmp_path / "out"))
