"""`mjxsim plan`: a scene from above."""

from pathlib import Path

from mjxsim.scene import load_scene
from mjxsim.tools.plans import CUT, HEIGHT, RADIUS, Plan
from render.common.files import check_output, write_atomically
from render.common.flags import PositiveFloat
from render.common.mjcf import files_of
from render.common.progress import waiting

_LISTED = 12  # surfaces


def plan(
    scene_file: str,
    /,
    *,
    out: Path = Path("plan.png"),
    cut: PositiveFloat = CUT,
    radius: PositiveFloat = RADIUS,
    height: PositiveFloat = HEIGHT,
) -> None:
    """Draw a scene from above, in metres: its scan, colliders and free space, and the heights of its surfaces.

    Args:
        scene_file: An MJCF file or a built-in name. Its scan must be level and in metres.
        out: The plan, a .png.
        cut: Take away all that is more than this many metres over the floor.
        radius: Of the robot whose free space is drawn, in metres.
        height: Likewise.
    """
    check_output(out, (".png",), *files_of(Path(scene_file)))
    scene = load_scene(scene_file)
    with waiting("drawing the plan"):
        drawn = Plan(scene, cut, radius, height)
        write_atomically(out, drawn.png())
    print(f"floor: at a height of about {drawn.floor:z.2f} m")
    for x, y, top, area in drawn.surfaces[:_LISTED]:
        print(f"surface: {area:.2f} square metres at a height of {top:.2f} m, around x y = {x:z.2f} {y:z.2f}")
    if drawn.space:
        print(f"free space: {drawn.space._area:.1f} square metres")
    else:
        print("free space: none; `mjxsim collide` makes a scan's floor and colliders")
    print(f"wrote {out}")
