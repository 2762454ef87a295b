"""Meshes against MuJoCo's classic renderer."""

from pathlib import Path

import imageio.v3 as iio
import mujoco
import numpy as np
import pytest
from mujoco import mjx
from pictures import EVERYTHING, FRONT, SUN, world

import render
from bench.measure import psnr

FLOOR = '<geom type="plane" size="1.5 1.2 0.1" rgba="0.7 0.7 0.6 1"/>'
WEDGE = "0 0 0  0.3 0 0  0 0.3 0  0 0 0.4  0.3 0.3 0"
CHECKER = 'builtin="checker" rgb1="0.9 0.8 0.2" rgb2="0.1 0.3 0.7"'
PRIMITIVES = """
    <geom type="sphere" size="0.18" pos="-0.7 0.3 0.3" {0}/>
    <geom type="capsule" size="0.1 0.2" pos="-0.25 0.3 0.4" euler="20 50 0" {0}/>
    <geom type="ellipsoid" size="0.1 0.16 0.26" pos="0.25 0.3 0.4" euler="0 30 20" {0}/>
    <geom type="cylinder" size="0.14 0.2" pos="0.7 0.3 0.3" euler="30 0 0" {0}/>
    <geom type="box" size="0.2 0.12 0.1" pos="-0.4 -0.35 0.2" euler="10 10 30" {0}/>
    <geom type="mesh" mesh="wedge" pos="0.2 -0.5 0.02" euler="0 0 -60" {0}/>"""
MESH = f'<mesh name="wedge" vertex="{WEDGE}"/>'
HILLS = " ".join(f"{z:.3f}" for z in np.random.default_rng(0).random(9 * 12))

SCENES = {
    "primitives": (FRONT + SUN + FLOOR + PRIMITIVES.format('rgba="0.8 0.4 0.3 1"'), MESH),
    "lights and emission": (
        FRONT
        + FLOOR
        + PRIMITIVES.format('material="glossy"')
        + '<geom size="0.1" pos="0.8 -0.5 0.2" material="glow"/>'
        + '<geom size="0.1" pos="0 -0.8 0.2" material="glossy" rgba="0.1 0.9 0.2 1"/>'
        + '<light type="directional" pos="2 0 3" dir="-0.6 0.1 -1" diffuse="0.3 0.1 0.1" ambient="0.05 0 0"/>'
        + '<light type="directional" dir="0 1 -0.3" diffuse="0.1 0.1 0.3" castshadow="false"/>'
        + '<light pos="-1 -1 2.5" dir="0.4 0.4 -1" cutoff="40" exponent="6" attenuation="0.6 0.1 0.03"/>'
        + '<light pos="1 -1 1" mode="targetbody" target="mark" cutoff="25" diffuse="0 0.4 0" castshadow="false"/>'
        + '<light pos="0 0 2" diffuse="1 1 1" active="false"/><body name="mark" pos="0.3 0.3 0"/>',
        MESH + '<material name="glossy" rgba="0.6 0.6 0.7 1" specular="1" shininess="0.15"/>'
        '<material name="glow" rgba="1 0.6 0.1 1" emission="0.7"/>',
    ),
    "2D textures": (
        FRONT + SUN + '<geom type="plane" size="2 3 0.1" material="tiles"/>' + PRIMITIVES.format('material="even"'),
        f'{MESH}<texture name="t" type="2d" {CHECKER} width="64" height="64" mark="edge"/>'
        '<material name="tiles" texture="t" texrepeat="5 8"/>'
        '<material name="even" texture="t" texrepeat="6 6" texuniform="true" rgba="1 0.8 0.8 1"/>',
    ),
    "cube textures and UVs": (
        FRONT
        + SUN
        + PRIMITIVES.format('material="cube"')
        + '<geom type="box" size="0.3 0.1 0.1" pos="0 0.8 0.8" material="uniform"/>'
        + '<geom type="mesh" mesh="mapped" pos="0.7 -0.5 0" euler="0 0 160" material="flat"/>',
        f'{MESH}<texture name="c" type="cube" {CHECKER} mark="cross" markrgb="1 1 1" width="48"/>'
        f'<texture name="t" type="2d" {CHECKER} width="30" height="50" mark="edge" colorspace="sRGB"/>'
        '<material name="cube" texture="c"/><material name="uniform" texture="c" texuniform="true"/>'
        f'<material name="flat" texture="t" texrepeat="2 1"/>'
        f'<mesh name="mapped" vertex="{WEDGE}" texcoord="0 0 2 0 0 1 1 1 2 2"/>',
    ),
    "skybox and infinite plane": (
        '<camera name="eye" pos="3.3 -2 1.2" xyaxes="1 0 0 0 0.1 1" fovy="60"/>'
        + '<light type="directional" dir="0.3 0.3 -1" castshadow="false"/>'
        + '<geom type="plane" size="0 0 0.05" material="ground"/><geom size="0.3" pos="3 1 0.5"/>',
        '<texture type="skybox" builtin="gradient" rgb1="0.3 0.5 0.9" rgb2="0.1 0 0" width="64"/>'
        '<texture name="t" type="2d" builtin="checker" rgb1="0.2 0.3 0.4" rgb2="0.1 0.2 0.3" width="300" height="300"/>'
        '<material name="ground" texture="t" texuniform="true" texrepeat="2 2"/>',
    ),
    "sRGB cube and sky textures": (
        '<camera name="eye" pos="0 -2 0.4" xyaxes="1 0 0 0 0 1"/>' + PRIMITIVES.format('material="cube"'),
        f'{MESH}<texture type="skybox" builtin="gradient" rgb1="0.4 0.5 0.7" width="32" colorspace="sRGB"/>'
        f'<texture name="c" type="cube" {CHECKER} width="32" colorspace="sRGB"/><material name="cube" texture="c"/>',
    ),
    "lights inside shapes": (
        FRONT
        + FLOOR
        + '<light pos="-0.5 0 1.4" dir="0 0 -1"/><geom type="box" size="0.1 0.1 0.1" pos="-0.5 0 1.4"/>'
        + '<light pos="0.5 0 1.4" dir="0 0 -1"/><geom type="capsule" size="0.1 0.1" pos="0.5 0 1.5"/>',
        "",
    ),
    "height field": (
        FRONT + SUN + '<geom type="hfield" hfield="hills" euler="0 0 20" rgba="0.4 0.7 0.3 1"/>',
        f'<hfield name="hills" nrow="9" ncol="12" size="0.9 0.7 0.15 0.1" elevation="{HILLS}"/>',
    ),
    "transparent geoms": (
        FRONT
        + SUN
        + FLOOR
        + '<geom size="0.25" pos="0 0.6 0.3" rgba="0.2 0.8 0.2 1"/>'
        + '<geom type="box" size="0.3 0.05 0.3" pos="-0.15 0 0.4" rgba="0.9 0.2 0.2 0.4"/>'
        + '<geom size="0.22" pos="0.1 -0.6 0.6" rgba="0.2 0.3 0.9 0.3"/><geom size="0.5" rgba="1 1 1 0"/>',
        "",
    ),
    "a mesh far from its origin, over a huge floor, from inside a housing": (
        '<camera name="eye" pos="0 -0.12 0.06" xyaxes="1 0 0 0 0.3 1" fovy="60"/>'
        + '<light type="directional" dir="0.3 0.3 -1" castshadow="false"/>'
        + '<geom type="box" size="0.05 0.05 0.04" pos="0 -0.12 0.06"/>'
        + '<geom type="box" size="900 900 1" pos="0 0 -1" rgba="0.3 0.4 0.5 1"/>'
        + '<geom type="mesh" mesh="far" pos="-50 0 0" rgba="0.9 0.5 0.1 1"/>'
        + '<geom type="cylinder" size="0.01 0.1" pos="-0.025 -0.1 0.05" euler="90 0 0"/>',
        '<mesh name="far" vertex="50 0 0  50.04 0 0  50 0.04 0  50 0 0.05"/>',
    ),
}


def assert_matches(frame, truth, decibels, share=0.995):
    assert not frame.overflow
    assert psnr(frame.rgb, truth.color) >= decibels
    same = np.asarray(frame.segmentation[..., 0]) == truth.geom
    assert same.mean() >= share
    both = same & (truth.geom >= 0) & (truth.depth < 20)
    assert both.mean() > 0.03
    assert np.percentile(np.abs(np.asarray(frame.depth)[both] / truth.depth[both] - 1), 99) < 2e-3
    assert (np.asarray(frame.depth)[same & (truth.geom < 0)] == 0).all()


@pytest.mark.parametrize("name", SCENES)
def test_scene(name, backend, opengl):
    model, data = world(*SCENES[name])
    width, height = (90, 160) if name == "height field" else (160, 90)
    renderer = render.Renderer(
        model, {}, "eye", width=width, height=height, outputs=EVERYTHING, backend=backend, lod=False
    )
    assert_matches(renderer(model, data), opengl(model, width, height)(data, "eye"), 34)


@pytest.mark.parametrize(
    "shape", ['type="box" size="1 1 1"', 'type="cylinder" size="1 1"', 'type="plane" size="2 2 0.5"']
)
def test_highlights_on_coarse_faces_are_opengls_from_every_side(cpu, opengl, shape):
    """They show which way each cell is split into triangles."""
    model, data = world(
        f'<camera name="eye" fovy="90"/><geom {shape}/>', visual='<quality numslices="8" numstacks="4"/>'
    )
    renderer = render.Renderer(model, width=48, height=48, lod=False)
    reference = opengl(model, 48, 48)
    for back in np.eye(3)[2:] if "plane" in shape else [*np.eye(3), *-np.eye(3)]:
        data.cam_xpos = 1.7 * back + 0.03
        data.cam_xmat = np.column_stack([np.roll(back, 1), np.cross(back, np.roll(back, 1)), back]).ravel()
        assert psnr(renderer(model, data).rgb, reference(data, "eye").color) > 50


@pytest.mark.long_on_xla
@pytest.mark.parametrize("alpha", [1, 0.99, 0.6])
def test_a_textures_alpha_counts_where_the_geom_is_transparent(backend, opengl, tmp_path, alpha):
    texels = np.full((32, 32, 4), (255, 0, 0, 0), np.uint8)
    texels[8:24, 8:24] = (0, 0, 255, 255)
    texels[:4] = (255, 255, 0, 128)
    iio.imwrite(tmp_path / "sticker.png", texels)
    model, data = world(
        FRONT + FLOOR + '<geom type="plane" size="0.6 0.6 0.05" pos="0 0 0.3" material="sticker"/>',
        f'<texture name="t" type="2d" file="{tmp_path / "sticker.png"}" nchannel="4"/>'
        f'<material name="sticker" texture="t" rgba="1 1 1 {alpha}"/>',
    )
    frame = render.Renderer(model, width=96, height=64, backend=backend, lod=False)(model, data)
    assert psnr(frame.rgb, opengl(model, 96, 64)(data, "eye").color) > 40


@pytest.mark.parametrize("in_the_scene", [False, True])
def test_a_camera_chooses_its_geom_groups(cpu, opengl, in_the_scene):
    geoms = "".join(f'<geom size="0.12" pos="{0.3 * group - 0.75} 0 0.3" group="{group}"/>' for group in range(6))
    numeric = '</worldbody><custom><numeric name="eye:groups" data="1 4"/></custom><worldbody>' * in_the_scene
    model, data = world(FRONT + SUN + FLOOR.replace("/>", ' group="4"/>') + geoms + numeric)
    groups = None if in_the_scene else (1, 4)
    reference = opengl(model, 160, 90)
    reference._options.geomgroup[:] = [0, 1, 0, 0, 1, 0]
    frame = render.Renderer(model, width=160, height=90, outputs=EVERYTHING, lod=False, groups=groups)(model, data)
    assert_matches(frame, reference(data, "eye"), 34)
    assert set(np.unique(frame.segmentation[..., 0])) == {-1, 0, 2, 5}
    assert model.geom_group.tolist() == [4, *range(6)]


@pytest.mark.long_on_xla
@pytest.mark.filterwarnings("ignore:the model has")
@pytest.mark.parametrize(
    "file", ["humanoid/humanoid.xml", "shadow_hand/scene_right.xml", "barkour_v0/assets/barkour_v0_mjx.xml"]
)
def test_robot_from_mjx(file, backend, opengl):
    spec = mujoco.MjSpec.from_file(str(Path(mjx.__file__).with_name("test_data") / file))
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    robot = data.geom_xpos[model.body_weldid[model.geom_bodyid] > 0]
    place = robot.mean(0) + np.ptp(robot, axis=0).max() * np.array([0.9, -0.9, 0.6])
    # MuJoCo spreads its shadow map over the whole scene, which on a terrain is blocky and speckles the ground.
    for geom in spec.worldbody.geoms:
        geom.castshadow = False
    spec.visual.map.shadowclip = min(model.vis.map.shadowclip, 3 / model.stat.extent)
    spec.worldbody.add_camera(name="eye", pos=place, xyaxes=[1, 1, 0, -1, 1, 3])
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer = render.Renderer(model, {}, "eye", width=192, height=144, outputs=EVERYTHING, backend=backend, lod=False)
    assert_matches(renderer(model, data), opengl(model, 192, 144)(data, "eye"), 34)


@pytest.mark.long_on_xla
def test_a_huge_solid_floor_takes_sharp_shadows_and_casts_its_own(backend):
    things = FRONT + SUN + '<body pos="0 0 0.3"><freejoint/><geom type="box" size="0.3 0.1 0.02"/></body>'
    floor = '<geom type="box" size="30 30 1" pos="0 0 -1"/>'
    wall = '<geom type="box" size="30 0.1 3" pos="0 -3 0"/>'
    sunset = SUN.replace("0.4 0.3 -1", "0 3 -1").replace("-1 -1 3", "0 -9 3")

    def dark(body):
        model, data = world(body, visual='<map shadowclip="20"/>')
        rgb = render.Renderer(model, backend=backend, width=96, height=64)(model, data).rgb
        return np.asarray(rgb)[20:, :, 0] < 50

    on_plane = dark(things + '<geom type="plane" size="30 30 1"/>')
    on_box = dark(things + floor)
    assert on_plane.sum() > 10 and (on_plane != on_box).sum() <= 0.1 * on_plane.sum()
    low = things.replace(SUN, sunset) + floor
    assert dark(low + wall)[20:].all() and not dark(low)[20:].any()


def test_calibrated_camera(kernel, opengl):
    camera = FRONT.replace('fovy="50"', 'sensorsize="0.008 0.006" focal="0.007 0.006" principal="0.001 -0.0007"')
    model, data = world(camera + SUN + FLOOR + PRIMITIVES.format(""), MESH)
    renderer = render.Renderer(model, {}, "eye", width=160, height=120, outputs=EVERYTHING, lod=False, backend=kernel)
    assert_matches(renderer(model, data), opengl(model, 160, 120)(data, "eye"), 34)


def test_materials_textures_and_repeats_change_at_each_call(kernel, opengl):
    assets = (
        f'{MESH}<texture name="a" type="2d" {CHECKER} width="64" height="64"/>'
        '<texture name="b" type="2d" builtin="gradient" rgb1="1 0 0" width="32" height="32"/>'
        '<material name="plain"/><material name="tiles" texture="a"/>'
    )
    model, data = world(FRONT + FLOOR + PRIMITIVES.format('material="plain"'), assets)
    renderer = render.Renderer(model, width=160, height=90, outputs=EVERYTHING, lod=False, backend=kernel)
    before = renderer(model, data).rgb
    for field, index, value in (
        (model.geom_matid, slice(None), 1),
        (model.mat_texrepeat, 1, [3, 5]),
        (model.mat_texuniform, 1, True),
        (model.mat_texid, (1, mujoco.mjtTextureRole.mjTEXROLE_RGB), 1),
    ):
        field[index] = value
        frame = renderer(model, data)
        assert_matches(frame, opengl(model, 160, 90)(data, "eye"), 34)
        assert psnr(frame.rgb, before) < 30
        before = frame.rgb


def test_textures_left_by_reference(cpu, tmp_path):
    iio.imwrite(tmp_path / "noise.png", np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8))

    def draw(compiler):
        model = mujoco.MjModel.from_xml_string(
            f'<mujoco><compiler {compiler}/><asset><texture name="t" type="2d" file="{tmp_path}/noise.png"/>'
            f'<material name="m" texture="t"/></asset>'
            f'<worldbody>{FRONT}<geom type="plane" size="1 1 1" material="m"/></worldbody></mujoco>'
        )
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        return render.Renderer(model)(model, data).rgb

    np.testing.assert_array_equal(draw('passthrough="textures"'), draw(""))


def marked_model():
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><statistic extent="2"/><worldbody>{FRONT}{SUN}{FLOOR}
          <site name="goal" size="0.2" pos="-0.5 0 0.3" rgba="1 0 0 1"/>
          <site type="box" size="0.15 0.1 0.2" pos="0 -0.4 0.3" euler="0 20 30" rgba="0 1 0 0.4"/>
          <site size="0.5" group="3"/>
          <body pos="0.6 0.2 0.6"><joint type="slide"/><geom size="0.05"/>
            <site name="tip" type="capsule" size="0.08 0.1" rgba="0 0 1 1"/>
          </body></worldbody>
          <tendon><spatial width="0.04" rgba="1 1 0 1"><site site="goal"/><site site="tip"/></spatial></tendon>
        </mujoco>"""
    )


@pytest.mark.filterwarnings("error:the model has")
def test_markers_are_sites_and_tendons(backend, opengl):
    model = marked_model()
    data = mujoco.MjData(model)
    renderer = render.Renderer(
        model, width=160, height=90, outputs=EVERYTHING, backend=backend, lod=False, markers=True
    )
    data.qpos = 0.2
    mujoco.mj_forward(model, data)
    frame = renderer(model, data)
    assert psnr(frame.rgb, opengl(model, 160, 90, markers=True)(data, "eye").color) >= 34
    kinds = {mujoco.mjtObj(kind).name for kind in np.unique(frame.segmentation[..., 1]) if kind >= 0}
    assert kinds == {"mjOBJ_GEOM", "mjOBJ_SITE", "mjOBJ_TENDON"}


def test_without_that_option_the_warning_names_them(cpu):
    with pytest.warns(UserWarning, match="tendons, visible sites, .*markers=True"):
        render.Renderer(marked_model())
