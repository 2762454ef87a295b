"""`mjxsim collide`: MJCF colliders for a scan, and a picture of them."""

from pathlib import Path

import numpy as np

from mjxsim.commands.scan_flags import box_around_splats, scan_site
from mjxsim.keyframes import home_keyframe, posed
from mjxsim.scans.colliders import Colliders, make_colliders
from mjxsim.scans.colliders.judge import Verdict, judge
from mjxsim.scans.colliders.surface import DepthCamera
from mjxsim.scans.frames import Pose, fixed_sites
from mjxsim.scans.geoms import NEAR
from mjxsim.scene import Scene, load_scene
from mjxsim.tools.plans import Plan
from mjxsim.tools.sheets import Pictures, labelled_row, write_sheet
from render.common.errors import UserError
from render.common.files import check_output, write_atomically
from render.common.flags import Box, Positive, PositiveFloat
from render.common.progress import waiting
from render.tools.interior import spread_out

_VIEWS = 3
_SPENT = 0.9  # of the budget
_WELL_COVERED = 0.8


def collide(
    scene_file: str,
    /,
    *,
    site: str | None = None,
    out: Path,
    cell: PositiveFloat | None = None,
    budget: Positive | None = None,
    box: Box | None = None,
) -> None:
    """Make colliders for a scan: its floor, its tops and boxes for the rest, in an MJCF file to <include>.

    Args:
        scene_file: An MJCF file or a built-in name. Its scan must be level and in metres.
        site: The site that carries the scan; needed if there are several.
        out: The new MJCF file. Pictures go beside it, as NAME.png and NAME.plan.png.
        cell: The side of a voxel, in metres. If unset, 0.05, or more in a large place.
        budget: The most colliders besides the floor. If unset, 8 for each square metre of that, and at least 128.
        box: Cover only this region: two opposite corners in the world, in metres.
    """
    check_output(out, (".xml",))
    picture = out.with_suffix(".png")
    plan = out.with_suffix(".plan.png")
    for path in (out, picture, plan):
        if path.exists():
            raise UserError(f"{path} exists, and is never overwritten; choose another --out")
    scene = load_scene(scene_file)
    site = scan_site(scene, list(scene.splats), site)
    if site not in fixed_sites(scene):
        raise UserError(f"the scan on site {site!r} moves; `mjxsim cut` makes colliders for objects")
    scan = Pose.of_site(posed(scene.model, home_keyframe(scene.model)), site).to_world(scene.splats[site])
    region = None if box is None else box_around_splats(box, scan)

    with waiting("looking at the scan, and fitting colliders"):
        camera = DepthCamera(scan)
        colliders = make_colliders(scan, cell, budget, region, camera)
    with waiting("checking the colliders against the scan's pictures"):
        verdict = judge(colliders, camera, region)
        made = Scene.from_spec(colliders.spec(out.stem), {"world": scan})
        marks = {"the scan, with no collider": verdict.missing, "a collider, with no scan": verdict.phantom}
        write_atomically(plan, Plan(made).png(marks))
        write_sheet(picture, _views(made, colliders))
    write_atomically(out, colliders.mjcf(out.stem).encode())
    _report(colliders, verdict)
    print(f"wrote {out}; add it to the scene with <include>. {picture} shows it, and {plan} marks where it is wrong")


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


def _report(colliders: Colliders, verdict: Verdict) -> None:
    floor = colliders.floor
    if floor is None:
        print("floor: none in the box")
    else:
        length, width, _ = floor.grid.cell * (np.ptp(np.argwhere(colliders.has_floor), axis=0) + 1)
        area = colliders.has_floor.sum() * floor.grid.cell**2
        low, middle, high = np.percentile(floor.heights[colliders.has_floor], [1, 50, 99])
        height = f"at a height of {middle:z.3f} m" if floor.plane else f"uneven, from {low:z.2f} to {high:z.2f} m high"
        print(f"floor: {length:.2f} by {width:.2f} m, of which it fills {area:.1f} square metres, {height}")
        if floor.plane and (tilt := np.degrees(floor.plane.tilt.magnitude())) > 0:
            print(f"WARNING the floor leans by {tilt:.1f} degrees, so balls will roll; level it with `mjxsim align`")
    count = len(colliders.boxes) + len(colliders.prisms)
    found = f"{count}, of a budget of {colliders.budget}, on voxels of {colliders.cell:g} m"
    print(f"colliders: {found}; floaters left out: {colliders.floaters}")
    print(f"{verdict.share:.1%} of the depth pixels of fresh views lie within {NEAR} m of the scan's")
    if verdict.share < _WELL_COVERED:
        remedy = "raise --budget" if count >= _SPENT * colliders.budget else "give a smaller --cell"
        print(f"WARNING robots may pass through the rest; see the plan, and {remedy} or cover less with --box")
