"""A scene: plain MJCF, and the splats that ride on its sites."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

import mujoco

import render
from mjxsim.scenes import BUILT_IN
from render.splats import checked
from render.support.errors import UserError
from render.support.names import find

BUILT_IN_SCENES = tuple(BUILT_IN)  # the names that `load_scene` takes in place of a file


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """A compiled model, and splats by the name of the site that carries them ("world" for none)."""

    model: mujoco.MjModel
    splats: dict[str, render.Splats]

    @classmethod
    def from_spec(cls, spec: mujoco.MjSpec, splats: Mapping[str, render.Splats] | None = None) -> "Scene":
        """Compile `spec`. `splats` add to, or replace, those that its `<custom>` section names."""
        try:
            model = spec.compile()
        except ValueError as error:
            raise UserError(_one_line(error)) from None
        given = {site: checked(value, f"the splats of site {site!r}") for site, value in (splats or {}).items()}
        files = {t.name.removesuffix(":splat"): t.data for t in spec.texts if t.name.endswith(":splat")}
        scales = _scales(model, {*files, *given})
        for site in {*files, *given} - {"world"}:
            find(model, "site", site)
        loaded = {s: render.load_splats(Path(spec.modelfiledir, f)) for s, f in files.items() if s not in given}
        return cls(model, {s: v.transform(scale=scales[s]) if s in scales else v for s, v in (loaded | given).items()})


def load_scene(source: str | os.PathLike[str]) -> Scene:
    """Load an MJCF file with its splats, or a built-in scene by name."""
    if isinstance(source, str) and source in BUILT_IN:
        return Scene.from_spec(*BUILT_IN[source]())
    path = Path(source)
    if not path.is_file():
        raise UserError(f"{path}: no such scene file; give an MJCF file or one of {', '.join(BUILT_IN)}")
    try:
        return Scene.from_spec(mujoco.MjSpec.from_file(str(path.absolute())))
    except ValueError as error:
        raise UserError(f"{path}: {_one_line(error)}") from None


def _scales(model: mujoco.MjModel, sites: set[str]) -> dict[str, float]:
    scales = {}
    for numeric in map(model.numeric, range(model.nnumeric)):
        if numeric.name.endswith(":splat_scale"):
            site = numeric.name.removesuffix(":splat_scale")
            if site not in sites:
                raise UserError(f'{numeric.name!r} scales nothing; add <text name="{site}:splat" data="FILE"/>')
            if len(numeric.data) != 1 or not numeric.data[0] > 0:
                raise UserError(f"{numeric.name!r} must be one positive number, not {numeric.data.tolist()}")
            scales[site] = float(numeric.data[0])
    return scales


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
