"""Writing a scene, with copies of its files, into a new folder."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import mujoco

import render
from mjxsim.scene import SCAN_SUFFIXES, Scene, load_scene
from render.common.errors import UserError
from render.common.files import drafted
from render.common.names import plain_name

SCENE_FILE = "scene.xml"
_HIDDEN_SITES = 5  # their group


@contextlib.contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `out` only if the block ends without an error."""
    with drafted(out.resolve()) as draft:
        draft.mkdir(parents=True)
        yield draft


def write_scene(scene: Scene, folder: Path) -> Scene:
    """Write a scene with copies of its meshes, textures and scans. Returns it as it is read back."""
    assert scene._new_spec is not None
    spec = scene._new_spec()
    for element in (*spec.texts, *spec.numerics):
        if element.name.endswith(SCAN_SUFFIXES):  # The splats have their scale and axes by now.
            spec.delete(element)
    (folder / "scans").mkdir()
    for site, splats in scene.splats.items():
        path = _unused(folder / "scans", plain_name(site))
        render.save_splats(path, splats)
        spec.add_text(name=f"{site}:splat", data=path.relative_to(folder).as_posix())

    # Only as an archive does MuJoCo gather the files of attached models too.
    archive = folder / "scene.mjz"
    model = spec.compile()
    try:
        spec.encode(str(archive), model)
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)
    except (mujoco.FatalError, zipfile.BadZipFile) as error:  # It does not notice that a small archive was cut short.
        raise UserError(f"MuJoCo could not write the scene, as when the disk is full ({error})") from None
    archive.unlink()
    (folder / "model.xml").rename(folder / SCENE_FILE)
    return load_scene(folder / SCENE_FILE)


def with_splats(scene: Scene, splats: dict[str, render.Splats]) -> Scene:
    """Return the same model with other scans. A site that is left with no splats has no scan."""
    assert scene._new_spec is not None
    kept = {site: scan for site, scan in splats.items() if len(scan)}
    return Scene(scene.model, kept)._made_by(scene._new_spec)


def add_scan_site(body: mujoco.MjsBody, name: str) -> None:
    """Add a hidden site in the body's own frame, whatever pose the scene's defaults give to sites."""
    site = body.add_site(name=name, pos=[0, 0, 0], quat=[1, 0, 0, 0], group=_HIDDEN_SITES)
    site.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT


def _unused(folder: Path, stem: str) -> Path:
    while (folder / f"{stem}.ply").exists():
        stem += "_"
    return folder / f"{stem}.ply"
