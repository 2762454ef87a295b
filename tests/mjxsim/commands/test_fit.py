"""`mjxsim fit`. Its pictures here are not photos: other renderers draw them, and they are then spoiled on purpose."""

import mujoco
import numpy as np
import pytest
from commands import cli
from pictures import FRONT, splat_floor, world
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import mjxsim
import render
from bench.measure import psnr
from bench.references.brute_force import draw_splats
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.tools import scene_files
from mjxsim.tools.sheets import read_photo
from render.common.errors import UserError

pytestmark = pytest.mark.usefixtures("cpu")
SIZE = (480, 360)
MIXING = np.array([[0.8, 0.15, 0.0], [0.05, 0.75, 0.05], [0.0, 0.1, 0.6]])


def fake_photo(scene, camera, opengl, seed):
    """Meshes by OpenGL and splats by the reference; then blurred, recoloured, darkened at its corners and noisy."""
    data = posed(scene.model, home_keyframe(scene.model))
    meshes = opengl(scene.model, *SIZE, shadows=False)(data, camera)
    splats = draw_splats(scene.model, data, scene.splats, camera, *SIZE, meshes.depth)
    picture = ndimage.gaussian_filter(splats.color + splats.transmittance[..., None] * meshes.color, (1.5, 1.5, 0))
    picture = picture.clip(0, 1) ** 1.2 @ MIXING.T + [0.1, 0.06, 0.12]
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in SIZE))
    picture *= 1 - 0.06 * (x**2 + y**2)[..., None]
    picture += np.random.default_rng(seed).normal(0, 0.03, picture.shape)
    return Image.fromarray((255 * picture.clip(0, 1)).astype(np.uint8))


def errors_after_fit(scene, camera, photo, folder, seed):
    """From a start 10 cm and 10 degrees off: the metres and degrees that are left, and the fitted scene."""
    shift, axis = Rotation.random(2, np.random.default_rng(seed)).apply([0, 0, 1])
    true = scene.model.camera(camera)

    def misplace(spec):
        turned = Rotation.from_quat(true.quat, scalar_first=True) * Rotation.from_rotvec(10 * axis, degrees=True)
        spec.camera(camera).pos = true.pos + 0.1 * shift
        spec.camera(camera).alt.type = mujoco.mjtOrientation.mjORIENTATION_XYAXES
        spec.camera(camera).alt.xyaxes = turned.as_matrix().T[:2].ravel()

    (folder / "in").mkdir()
    scene_files.write_scene(scene._edited(misplace), folder / "in")
    photo.save(folder / "real.jpg", quality=85)
    cli("fit", f"{folder}/in/scene.xml", "--camera", camera, "--photo", f"{folder}/real.jpg", "--out", f"{folder}/out")
    fitted = mjxsim.load_scene(folder / "out" / "scene.xml")
    found = fitted.model.camera(camera)
    turn = Rotation.from_quat(found.quat, scalar_first=True) * Rotation.from_quat(true.quat, scalar_first=True).inv()
    return np.linalg.norm(found.pos - true.pos), np.degrees(turn.magnitude()), fitted


@pytest.mark.parametrize(
    "name", [pytest.param("tabletop", marks=pytest.mark.slow), pytest.param("kitchen", marks=pytest.mark.long)]
)
def test_the_pose_and_the_colours_are_found(name, opengl, tmp_path, data_dir):
    scene = mjxsim.load_scene(data_dir / "kitchen" / "scene.xml" if name == "kitchen" else name)
    photo = fake_photo(scene, "front", opengl, 0)
    metres, degrees, fitted = errors_after_fit(scene, "front", photo, tmp_path, 0)
    assert metres < 0.005 and degrees < 0.5

    def likeness(scene):
        renderer = render.Renderer(scene.model, scene.splats, "front", width=120, height=90, samples=2)
        rgb = renderer(scene.model, posed(scene.model, home_keyframe(scene.model))).rgb
        return psnr(rgb, np.asarray(photo.resize((120, 90), Image.Resampling.BOX)))

    assert likeness(fitted) > max(likeness(scene) + 5, 25)


def test_a_cameras_colour_map_is_applied_to_its_pictures(backend):
    model, data = world(FRONT)
    affine = np.column_stack([MIXING, [0.1, -0.9, 0.2]])
    spec = mujoco.MjSpec.from_string(f'<mujoco><statistic extent="2"/><worldbody>{FRONT}</worldbody></mujoco>')
    spec.add_numeric(name="eye:color_map", data=affine.ravel(), size=12)
    splats = {"world": splat_floor()}
    plain = render.Renderer(model, splats, width=16, height=16, outputs=["color"], backend=backend)(model, data).color
    mapped = render.Renderer(spec.compile(), splats, width=16, height=16, backend=backend)(model, data).rgb
    np.testing.assert_allclose(mapped, 255 * (plain @ MIXING.T + affine[None, None, :, 3]).clip(0, 1), atol=0.51)


@pytest.mark.long
def test_a_photo_of_something_else_is_refused(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "other.png")
    with pytest.raises(UserError, match="no pose near camera 'side'"):
        cli("fit", "cartpole", "--photo", str(tmp_path / "other.png"), "--out", str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_a_blank_photo_is_refused(tmp_path):
    Image.new("RGB", (64, 48), (90, 120, 30)).save(tmp_path / "blank.png")
    with pytest.raises(UserError, match="photo is blank"):
        cli("fit", "cartpole", "--photo", str(tmp_path / "blank.png"), "--out", str(tmp_path / "out"))


def test_a_photo_of_16_bits_is_scaled_to_8(tmp_path):
    greys = np.arange(256).reshape(16, 16)
    Image.fromarray((257 * greys).astype(np.uint16)).save(tmp_path / "photo.png")
    np.testing.assert_array_equal(read_photo(tmp_path / "photo.png"), np.dstack([greys] * 3))


def test_an_empty_folder_is_filled_where_it_stands(tmp_path):
    inode = tmp_path.stat().st_ino
    with scene_files.new_folder(tmp_path) as draft:
        (draft / "scene.xml").touch()
    assert tmp_path.stat().st_ino == inode and (tmp_path / "scene.xml").exists()
