"""Scenes: plain MJCF, and the Gaussian splats that are attached to its sites."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import mujoco

import render
from mjxsim import urdf
from mjxsim.scenes import BUILT_IN
from render.common.errors import UserError, one_line
from render.common.mjcf import folder_of_text, read_spec
from render.common.names import find, names
from render.splats import checked

BUILT_IN_SCENES = tuple(BUILT_IN)
"""The names that `load_scene` takes in place of a file."""

# In an MJCF's <custom> section, these follow a site's name.
_FILE_SUFFIX = ":splat"
_SCALE_SUFFIX = ":splat_scale"
_AXES_SUFFIX = ":splat_axes"
_LEVEL_SUFFIX = ":splat_level"
_DETAIL_SUFFIX = ":splat_detail_box"
SCAN_SUFFIXES = (_FILE_SUFFIX, _SCALE_SUFFIX, _AXES_SUFFIX, _LEVEL_SUFFIX, _DETAIL_SUFFIX)


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """Compiled MuJoCo model and its Gaussian splats. Get one from `load_scene` or `Scene.from_spec`.

    Attributes:
        model: The compiled model.
        splats: Splats by the name of the site that carries them, in metres in that site's frame. Those under "world"
            are in the world's frame.
    """

    model: mujoco.MjModel
    splats: dict[str, render.Splats]
    # Gives the MJCF afresh, for a task to edit. A file is read again, since its spec holds a copy of every mesh.
    _new_spec: Callable[[], mujoco.MjSpec] | None = dataclasses.field(default=None, init=False, repr=False)

    @classmethod
    def from_spec(cls, spec: mujoco.MjSpec, splats: Mapping[str, render.Splats] | None = None) -> "Scene":
        """Compile a model, and load the splat files that its `<custom>` section names.

        Args:
            spec: The model. `<text name="SITE:splat" data="FILE"/>` attaches a file, relative to its own model's, to a
                site. `<numeric name="SITE:splat_scale" data="2"/>` scales that site's splats, and
                `<text name="SITE:splat_axes" data="ply"/>` gives the `axes` of `render.load_splats`. The numerics
                `SITE:splat_level` and `SITE:splat_detail_box` give its `level` and `detail_box`.
            splats: Splats by the name of their site, which add to those files or replace them.

        Returns:
            The scene, with the scales applied.
        """
        return cls._load(spec, splats)._made_by(spec.copy().copy)

    @classmethod
    def _load(cls, spec: mujoco.MjSpec, splats: Mapping[str, render.Splats] | None = None) -> "Scene":
        model = _compile(spec)
        given = {site: checked(value, f"the splats of site {site!r}") for site, value in (splats or {}).items()}
        files = _splat_files(spec)
        sites = {*files, *given}
        scales = _splat_scales(model, sites)
        for site in sites - {"world"}:
            find(model, "site", site)  # refuses an unknown one

        options = _reading_options(spec, model, sites)
        unread = {site: path for site, path in files.items() if site not in given}
        by_site = {site: render.load_splats(path, **options[site]) for site, path in unread.items()} | given
        for site, scale in scales.items():
            by_site[site] = by_site[site].transform(scale=scale)
        return cls(model, by_site)

    def __getstate__(self) -> dict[str, object]:
        return {"model": self.model, "splats": self.splats}  # an MjSpec cannot be pickled

    def _made_by(self, new_spec: Callable[[], mujoco.MjSpec]) -> "Scene":
        object.__setattr__(self, "_new_spec", new_spec)
        return self

    def _edited(self, edit: Callable[[mujoco.MjSpec], object]) -> "Scene":
        """Compile the scene again after `edit` has changed a copy of its MJCF."""
        if self._new_spec is None:
            raise UserError("this task edits the scene's MJCF, so get the Scene from load_scene or Scene.from_spec")
        spec = self._new_spec()
        edit(spec)
        model = _compile(spec)
        sites = {"world", *names(model, "site")}
        kept = {site: splats for site, splats in self.splats.items() if site in sites}
        return Scene(model, kept)._made_by(spec.copy)


def load_scene(source: str | os.PathLike[str]) -> Scene:
    """Load a scene from an MJCF file, with the splats that it names.

    Args:
        source: The path of the file, which may also be URDF or xacro, or one of `BUILT_IN_SCENES`.

    Returns:
        The compiled scene.
    """
    if isinstance(source, str) and source in BUILT_IN:
        spec, splats = BUILT_IN[source]()
        return Scene.from_spec(spec, splats)
    path = Path(source)
    if not path.is_file():
        raise UserError(f"{path}: no such scene file; give an MJCF file or one of {', '.join(BUILT_IN)}")
    read = functools.partial(urdf.read_urdf if path.suffix.lower() in urdf.SUFFIXES else read_spec, path.absolute())
    try:
        return Scene._load(read())._made_by(read)
    except ValueError as error:  # MuJoCo's parser raises these
        raise UserError(f"{path}: {one_line(error)}") from None


def _compile(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise UserError(one_line(error)) from None


def _splat_files(spec: mujoco.MjSpec) -> dict[str, Path]:
    return {
        text.name.removesuffix(_FILE_SUFFIX): folder_of_text(spec, text.name) / text.data
        for text in spec.texts
        if text.name.endswith(_FILE_SUFFIX)
    }


def _reading_options(spec: mujoco.MjSpec, model: mujoco.MjModel, sites: set[str]) -> dict[str, dict[str, Any]]:
    """Gather each site's arguments of `render.load_splats`."""
    options: dict[str, dict[str, Any]] = {site: {} for site in sites}
    for site, axes in _by_site({text.name: text.data for text in spec.texts}, _AXES_SUFFIX, sites).items():
        options[site]["axes"] = axes
    for site, level in _by_site(_numerics(model), _LEVEL_SUFFIX, sites).items():
        if len(level) != 1 or not level[0].is_integer():
            raise UserError(f"{site + _LEVEL_SUFFIX!r} must be one whole number, not {level}")
        options[site]["level"] = int(level[0])
    for site, box in _by_site(_numerics(model), _DETAIL_SUFFIX, sites).items():
        options[site]["detail_box"] = box
    return options


def _splat_scales(model: mujoco.MjModel, sites: set[str]) -> dict[str, float]:
    scales = _by_site(_numerics(model), _SCALE_SUFFIX, sites)
    for site, scale in scales.items():
        if len(scale) != 1 or not scale[0] > 0:
            raise UserError(f"{site + _SCALE_SUFFIX!r} must be one positive number, not {scale}")
    return {site: scale[0] for site, scale in scales.items()}


def _numerics(model: mujoco.MjModel) -> dict[str, list[float]]:
    return {model.numeric(index).name: model.numeric(index).data.tolist() for index in range(model.nnumeric)}


def _by_site(fields: Mapping[str, Any], suffix: str, sites: set[str]) -> dict[str, Any]:
    """Select the custom fields with a suffix. Each must be of a site that has a scan."""
    selected = {name.removesuffix(suffix): value for name, value in fields.items() if name.endswith(suffix)}
    for site in selected.keys() - sites:
        raise UserError(f'{site + suffix!r} is of no scan; add <text name="{site}:splat" data="FILE"/>')
    return selected
