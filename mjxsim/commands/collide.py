"""`mjxsim collide`: MJCF colliders for a scan, and a picture of them."""

from pathlib import Path

import mujoco
import numpy as np
from lxml import etree

from mjxsim.commands.scan_flags import box_around_splats, scan_site
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.colliders import BUDGET, CELL, Colliders, geom_attributes, make_colliders
from mjxsim.scans.frames import Pose, fixed_sites
from mjxsim.scene import Scene, load_scene
from mjxsim.tools.sheets import Pictures, labelled_row, write_sheet
from render.common.errors import UserError
from render.common.files import check_output, write_atomically
from render.common.flags import Box, Positive, PositiveFloat
from render.common.progress import waiting
from render.tools.interior import spread_out

_VIEWS = 3
_WELL_COVERED = 0.95


def collide(
    scene_file: str,
    /,
    *,
    site: str | None = None,
    out: Path,
    cell: PositiveFloat = CELL,
    budget: Positive = BUDGET,
    box: Box | None = None,
) -> None:
    """Make colliders for a scan: a plane for its floor and boxes for the rest, in an MJCF file to <include>.

    Args:
        scene_file: An MJCF file or a built-in name. Its scan must be level and in metres.
        site: The site that carries the scan; needed if there are several.
        out: The new MJCF file. The picture goes beside it, as a .png.
        cell: The side of a voxel, in metres.
        budget: The most boxes.
        box: Cover only this region: two opposite corners in the world, in metres.
    """
    check_output(out, (".xml",))
    picture = out.with_suffix(".png")
    for path in (out, picture):
        if path.exists():
            raise UserError(f"{path} exists, and is never overwritten; choose another --out")
    scene = load_scene(scene_file)
    site = scan_site(scene, list(scene.splats), site)
    if site not in fixed_sites(scene):
        raise UserError(f"the scan on site {site!r} moves; `mjxsim cut` makes colliders for objects")
    scan = Pose.of_site(posed(scene.model, home_keyframe(scene.model)), site).to_world(scene.splats[site])
    region = None if box is None else box_around_splats(box, scan)

    with waiting("looking at the scan, and fitting colliders"):
        colliders = make_colliders(scan, cell, budget, region)
    document = _document(colliders, out.stem)
    write_sheet(picture, _views(Scene.from_spec(mujoco.MjSpec.from_string(document), {"world": scan}), colliders))
    write_atomically(out, document.encode())
    _report(colliders, cell, budget)
    print(f"wrote {out}, and {picture} to judge it by. Add it to the scene with <include>.")


def _document(colliders: Colliders, prefix: str) -> str:
    root = etree.Element("mujoco")
    root.append(etree.Comment(" Made by `mjxsim collide`, in the world's frame. Make it again if the scan moves. "))
    world = etree.SubElement(root, "worldbody")
    for attributes in geom_attributes(colliders, prefix):
        etree.SubElement(world, "geom", {name: _text(value) for name, value in attributes.items()})
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _text(value: object) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(f"{number + 0:.9g}" for number in value)  # Adding zero turns -0.0 into 0.0.
    if isinstance(value, mujoco.mjtGeom):
        return value.name.removeprefix("mjGEOM_").lower()
    return str(value)


def _views(scene: Scene, colliders: Colliders) -> list[np.ndarray]:
    """Draw the scan from a few places, towards the middle of its colliders; and beneath that, the same with them."""
    pictures = Pictures.by_spectator(scene)
    data = posed(pictures.model, None)
    middle = np.median(data.geom_xpos, 0)
    distances = np.linalg.norm(colliders.eyes - middle, axis=1)
    far = colliders.eyes[distances >= np.percentile(distances, 60)]
    plain = {}
    outlined = {}
    for number, eye in enumerate(spread_out(far, _VIEWS, np.random.default_rng(0)), 1):
        pictures.aim(data, eye, np.append(middle[:2], min(middle[2], eye[2])))
        plain[f"view {number}"] = pictures.plain(data)
        outlined[f"view {number}, colliders"] = pictures.outlined(data)
    return [labelled_row(plain), labelled_row(outlined)]


def _report(colliders: Colliders, cell: float, budget: int) -> None:
    floor = colliders.floor
    if floor is None:
        print("floor: none in the box")
    else:
        length, width, _ = floor.high - floor.low
        tilt = np.degrees(np.arccos(min(floor.rotation.as_matrix()[2, 2], 1)))
        print(f"floor: {length:.2f} by {width:.2f} m at a height of {floor.top[2]:.3f} m")
        if tilt > 0:
            print(f"WARNING the floor leans by {tilt:.1f} degrees, so balls will roll; level it with `mjxsim align`")
    print(f"boxes: {len(colliders.boxes)} of {budget}; floaters left out: {colliders.floaters}")
    print(f"{colliders.covered:.1%} of the surface in view lies within {cell:g} m of a collider")
    if colliders.covered < _WELL_COVERED:
        print("WARNING robots will pass through the rest; raise --budget, or cover less with --box")
