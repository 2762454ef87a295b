"""Command lines to time, in the order in which they can run in one folder.

SCENE is the bench's scene. SCAN is its scan in the world's frame, and `scan.xml` a scene of that alone. OUT is new.
`photo.png` is a picture from CAMERA, and BOX holds a piece of the scan.
"""

from typing import NamedTuple


class Line(NamedTuple):
    words: str
    keep: str = ""  # the name under which later lines find its OUT
    status: int = 0


LINES = {
    "training": [
        Line("--help"),
        Line("train --stepz 1", status=2),
        Line("train --scene SCENE --out OUT", keep="run"),
        Line("train eval run"),
        Line("train plot run --out OUT.png"),
        Line("train export run --out OUT", keep="policy"),
        Line("train eval --policy policy --scene SCENE --out OUT"),
        Line("train record run --episodes 64 --out OUT"),
        Line("train record run --episodes 64 --format lerobot --out OUT", keep="dataset"),
        Line("train redraw dataset --scene SCENE --vary 1 --out OUT"),
        Line("train --scene SCENE --memory gru --steps 2048 --out OUT"),
    ],
    "scans": [
        Line("check SCENE --out OUT.png"),
        Line("demo SCENE --out OUT.mp4"),
        Line("fit SCENE --photo photo.png --camera CAMERA --out OUT.xml"),
        Line("render info SCAN --out OUT.png"),
        Line("render convert SCAN --out OUT.ply"),
        Line("render prune SCAN --floaters --out OUT.ply"),
        Line("align scan.xml --level 0 --out OUT.xml"),
        Line("plan scan.xml --out OUT.png"),
        Line("collide scan.xml --out OUT.xml"),
        Line("cut scan.xml --box BOX --name piece --out OUT.xml"),
    ],
}
