"""Where a scan sits in the world, and saving that into a copy of its MJCF. The rest of the text stays as it is."""

import html
import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.keyframes import home_keyframe, posed
from render.support.errors import UserError

_ATTRIBUTE = re.compile(r"""\s+([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_TAG = re.compile(rf"<!--.*?-->|<(\w+)((?:{_ATTRIBUTE.pattern})*)(\s*/?>)", re.DOTALL)
_POSE = ("pos", "quat", "euler", "axisangle", "xyaxes", "zaxis", "fromto")

Attributes = dict[str, str]


class Placement(NamedTuple):
    """Takes a point of the scan's file to position + scale * rotation(point)."""

    position: np.ndarray
    rotation: Rotation
    scale: float

    @classmethod
    def of(cls, data: mujoco.MjData, site: str, scale: float) -> "Placement":
        pose = data.site(site)
        return cls(pose.xpos.copy(), Rotation.from_matrix(pose.xmat.reshape(3, 3)), scale)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.position + self.scale * self.rotation.apply(points)


def placement(model: mujoco.MjModel, site: str) -> Placement:
    """With the robot at its home keyframe."""
    numeric = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, f"{site}:splat_scale")
    scale = float(model.numeric(numeric).data[0]) if numeric >= 0 else 1.0
    return Placement.of(posed(model, home_keyframe(model)), site, scale)


def save_placements(source: Path, out: Path, placements: dict[str, Placement]) -> None:
    """Write `source` with these sites moved to `out`, once MuJoCo has confirmed that it puts them there."""
    text = _rebased(_read(source), source, out)
    draft = out.with_name(f".{uuid.uuid4().hex}.xml")

    def placed(text: str, site: str) -> Placement:
        draft.write_bytes(text.encode("utf-8", "surrogateescape"))
        try:
            return placement(mujoco.MjModel.from_xml_path(str(draft.absolute())), site)
        except ValueError as error:
            raise UserError(f"{out} would not load ({error}); write it in the folder of {source}") from None

    try:
        for site, wanted in placements.items():
            # With no pose of its own, the site shows the frame that it is written in.
            parent = placed(_with_placement(text, source, site, Placement(np.zeros(3), Rotation.identity(), 1)), site)
            back = parent.rotation.inv()
            local = Placement(back.apply(wanted.position - parent.position), back * wanted.rotation, wanted.scale)
            text = _with_placement(text, source, site, local)
            if not np.allclose(placed(text, site)(np.eye(3)), wanted(np.eye(3)), atol=1e-6):
                raise UserError(f"{source}: a default class or an include overrides the pose or scale of site {site!r}")
        os.replace(draft, out)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "surrogateescape")


def _edit(text: str, change: Callable[[str, Attributes], dict[str, str | None] | None]) -> tuple[str, int]:
    """Set the attributes that change(tag, attributes) gives, removing those that are None. Counts the tags changed."""
    count = 0

    def one(tag: re.Match[str]) -> str:
        nonlocal count
        attributes = {name: html.unescape(value[1:-1]) for name, value in _ATTRIBUTE.findall(tag[2] or "")}
        if not tag[1] or not (new := change(tag[1], attributes)):
            return tag[0]
        count += 1
        kept = _ATTRIBUTE.sub(lambda old: "" if old[1] in new else old[0], tag[2])
        added = "".join(f' {name}="{html.escape(value)}"' for name, value in new.items() if value is not None)
        return f"<{tag[1]}{kept}{added}{tag[5]}"

    return _TAG.sub(one, text), count


def _append(text: str, element: str) -> str:
    end, newline = (
        list(re.finditer(r"</mujoco\s*>", _TAG.sub(lambda m: " " * len(m[0]), text)))[-1].start(),
        "\r\n" if "\r\n" in text else "\n",
    )
    return f"{text[:end]}  {element}{newline}{text[end:]}"


def _with_placement(text: str, source: Path, site: str, local: Placement) -> str:
    def numbers(values: np.ndarray) -> str:
        return " ".join(f"{value + 0:.9g}" for value in np.round(values, 12))

    pose = dict.fromkeys(_POSE) | {
        "pos": numbers(local.position),
        "quat": numbers(local.rotation.as_quat()[[3, 0, 1, 2]]),
    }
    text, found = _edit(text, lambda tag, has: pose if (tag, has.get("name")) == ("site", site) else None)
    if not found:
        raise UserError(f"site {site!r} is not written in {source} itself; move it there from the file that defines it")
    name, scale = f"{site}:splat_scale", f"{local.scale:.9g}"
    text, found = _edit(text, lambda tag, has: {"data": scale} if (tag, has.get("name")) == ("numeric", name) else None)
    if found or local.scale == 1:
        return text
    return _append(text, f'<custom><numeric name="{html.escape(name)}" data="{scale}"/></custom>')


def _rebased(text: str, source: Path, out: Path) -> str:
    """The same scene, with paths that hold from the folder of `out`."""
    if (home := source.absolute().parent.resolve()) == (there := out.absolute().parent.resolve()):
        return text

    def moved(path: str) -> str:
        return path if os.path.isabs(path) else Path(os.path.relpath(home, there), path).as_posix()

    def change(tag: str, has: Attributes) -> dict[str, str | None] | None:
        key = "data" if tag == "text" and has.get("name", "").endswith(":splat") else "file"
        return {key: moved(has[key])} if tag in ("include", "model", "text") and key in has else None

    spec = mujoco.MjSpec.from_file(str(source.absolute()))
    folders = (html.escape(moved(folder)) for folder in (spec.meshdir, spec.texturedir))
    return _append(_edit(text, change)[0], '<compiler meshdir="{}" texturedir="{}"/>'.format(*folders))
