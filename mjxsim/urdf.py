"""Reading URDF and xacro as their makers publish them. MuJoCo parses the links and joints, and trimesh the meshes."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import mujoco
import numpy as np
from lxml import etree

from render.common.errors import UserError, one_line

SUFFIXES = (".urdf", ".xacro")

_VISUAL_GROUP = 2
_HIDDEN_GROUP = 3
_MOST_STL_FACES = 200_000  # that MuJoCo reads
_COMPILER = {
    "discardvisual": "false",
    "fusestatic": "false",
    "strippath": "false",
    "meshdir": "",
    "balanceinertia": "true",
    "boundmass": "1e-6",  # Makers leave a link that only turns without any.
    "boundinertia": "1e-9",
}


class _Look(NamedTuple):
    """What a mesh's own file says of its colour."""

    rgba: np.ndarray | None = None
    texture: str | None = None  # the name of an asset


def read_urdf(path: Path, arguments: Mapping[str, str] | None = None) -> mujoco.MjSpec:
    """Parse a robot, with its visual meshes, their colours, and its mimic joints. `arguments` are for xacro."""
    packages = _packages_near(path.absolute())
    robot = _expanded(path, packages, arguments or {}) if path.suffix.lower() == ".xacro" else _parsed(path)
    meshes = _Meshes(path.absolute().parent, packages)
    for link in robot.findall("link"):
        for kind in ("visual", "collision"):
            for number, shape in enumerate(link.findall(kind)):
                shape.set("name", f"{link.get('name')}_{kind}_{number}")  # Makers repeat names, which MuJoCo refuses.
                meshes.convert(shape)
    _set_compiler(robot)

    spec = mujoco.MjSpec.from_string(etree.tostring(robot, encoding="unicode"), assets=meshes.assets)
    spec.assets = meshes.assets
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL if mesh.file in meshes.flat else mesh.inertia
    _show_visuals(spec, meshes.looks)
    _couple_mimics(spec, robot)
    return spec


def _parsed(path: Path) -> Any:
    try:
        robot = etree.fromstring(path.read_bytes().lstrip(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise UserError(f"not well-formed XML: {error}") from None
    if robot.tag != "robot":
        raise UserError(f"a URDF holds a <robot>, not a <{robot.tag}>")
    return robot


def _expanded(path: Path, packages: dict[str, Path], arguments: Mapping[str, str]) -> Any:
    import xacro
    import xacrodoc

    xacrodoc.packages.reset()
    xacrodoc.packages.update_package_cache(packages)
    try:
        document = xacro.process_file(str(path), mappings=dict(arguments))
    except Exception as error:  # xacro's own, its XML parser's, and any of the file's expressions
        known = [argument.get("name") for argument in _parsed(path).iter("{*}arg")]
        advice = f"; `mjxsim robot --arg NAME=VALUE` sets any of {', '.join(known)}" if known else ""
        raise UserError(f"xacro says: {one_line(error)}{advice}") from None
    return etree.fromstring(document.toxml().encode())


def _packages_near(path: Path) -> dict[str, Path]:
    """Find ROS packages by name: the folders above a file, and those beside its own package."""
    packages = {folder.name: folder for folder in reversed(path.parents)}
    manifests = [folder / "package.xml" for folder in reversed(path.parents) if (folder / "package.xml").is_file()]
    beside = [other for manifest in manifests for other in sorted(manifest.parent.parent.glob("*/package.xml"))]
    for manifest in beside + manifests:
        root = etree.parse(manifest, etree.XMLParser(recover=True, resolve_entities=False)).getroot()
        if root is not None and root.findtext("name"):
            packages[root.findtext("name").strip()] = manifest.parent
    return packages


class _Meshes:
    """Meshes of a URDF, converted to what MuJoCo reads, with a part for each material.

    Attributes:
        assets: The converted files, by name.
        looks: By the name of a geom.
        flat: The names of the files that enclose no volume.
    """

    def __init__(self, folder: Path, packages: dict[str, Path]) -> None:
        self._folder = folder
        self._packages = packages
        self._parts: dict[tuple[Path, bool], list[tuple[str, _Look]]] = {}
        self.assets: dict[str, bytes] = {}
        self.looks: dict[str, _Look] = {}
        self.flat: set[str] = set()

    def convert(self, shape: Any) -> None:
        """Replace a <visual> or a <collision> that names a mesh by one for each of its parts."""
        mesh = shape.find("geometry/mesh")
        if mesh is None:
            return
        source = (self._find(mesh.get("filename", "")), shape.tag == "visual")
        if source not in self._parts:
            self._parts[source] = [self._store(source[0], part) for part in _read_parts(*source)]
        for number, (file, look) in enumerate(self._parts[source]):
            part = etree.fromstring(etree.tostring(shape, with_tail=False))
            part.set("name", f"{shape.get('name')}_{number}")
            part.find("geometry/mesh").set("filename", file)
            self.looks[part.get("name")] = look
            shape.addprevious(part)
        shape.getparent().remove(shape)

    def _find(self, name: str) -> Path:
        scheme, _, rest = name.replace("\\", "/").rpartition("://")
        candidates = [self._folder / rest, self._folder / unquote(rest)]
        if scheme in ("package", "model"):
            package, _, inside = rest.partition("/")
            candidates = [self._packages[package] / inside] if package in self._packages else []
            # A package is often copied without its package.xml, and under another name.
            candidates += [folder / tail for folder in (self._folder, *self._folder.parents) for tail in (rest, inside)]
        for path in candidates:
            if path.is_file():
                return path
        raise UserError(f"the mesh {name} is not there; keep the file in its ROS package, beside any that it uses")

    def _store(self, source: Path, part: Any) -> tuple[str, _Look]:
        import trimesh

        stem = f"{source.stem}_{len(self.assets)}"
        material = getattr(part.visual, "material", None)
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        look = _Look()
        is_textured = False
        if image is not None and max(image.size) > 2 and part.visual.uv is not None:
            is_textured = True
            picture = io.BytesIO()
            image.convert("RGB").save(picture, "PNG")
            self.assets[f"{stem}.png"] = picture.getvalue()
            look = _Look(np.ones(4), f"{stem}.png")
        elif part.visual.defined and source.suffix.lower() != ".stl":
            look = _Look((material or part.visual).main_color / 255)

        if is_textured or len(part.faces) > _MOST_STL_FACES:
            file = f"{stem}.obj"
            self.assets[file] = trimesh.exchange.obj.export_obj(part, include_color=False, header=None).encode()
        else:
            file = f"{stem}.stl"
            self.assets[file] = trimesh.exchange.stl.export_stl(part)
        if abs(part.volume) < 1e-3 * part.area**1.5:
            self.flat.add(file)
        return file, look


def _read_parts(path: Path, by_material: bool) -> Iterator[Any]:
    """Read a mesh file's parts, in metres. As in RViz, no file's idea of up turns them."""
    import trimesh

    try:
        scene = trimesh.load_scene(path)
        parts: list[Any] = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
        metres = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
    except Exception as error:  # Each of trimesh's parsers has its own.
        raise UserError(f"the mesh {path} cannot be read ({one_line(error)})") from None
    if not parts:
        raise UserError(f"the mesh {path} has no triangles")
    if not by_material:
        parts = [trimesh.util.concatenate([trimesh.Trimesh(*_bare(part)) for part in parts])]
    for part in parts:
        part.apply_scale(metres)
        yield part if len(np.unique(part.vertices, axis=0)) >= 4 else part.subdivide()  # MuJoCo needs four.


def _bare(part: Any) -> tuple[np.ndarray, np.ndarray]:
    return part.vertices, part.faces


def _set_compiler(robot: Any) -> None:
    options = robot.find("mujoco")
    options = etree.SubElement(robot, "mujoco") if options is None else options
    compiler = options.find("compiler")
    compiler = etree.SubElement(options, "compiler") if compiler is None else compiler
    compiler.attrib.update(_COMPILER)


def _show_visuals(spec: mujoco.MjSpec, looks: dict[str, _Look]) -> None:
    """Colour the visual geoms, and hide the colliders of each link that has any."""
    for body in spec.bodies:
        visuals = [geom for geom in body.geoms if not geom.contype]
        for geom in body.geoms if visuals else ():
            geom.group = _HIDDEN_GROUP if geom.contype else _VISUAL_GROUP
        for geom in visuals:
            rgba, texture = looks.get(geom.name, _Look())
            if rgba is not None:
                geom.rgba = rgba
            if texture:
                if spec.material(texture) is None:
                    spec.add_texture(name=texture, type=mujoco.mjtTexture.mjTEXTURE_2D, file=texture)
                    spec.add_material(name=texture).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = texture
                geom.material = texture


def _couple_mimics(spec: mujoco.MjSpec, robot: Any) -> None:
    coupled = {equality.name1 for equality in spec.equalities}
    for mimic in robot.findall("joint/mimic"):
        follower = mimic.getparent().get("name")
        if spec.joint(follower) is not None and follower not in coupled:
            couple(spec, follower, mimic.get("joint"), float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)))


def couple(spec: mujoco.MjSpec, follower: str, leader: str, offset: float, multiplier: float) -> None:
    """Hold one joint at `offset + multiplier * leader`."""
    equality = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=follower, name2=leader)
    equality.data[:5] = offset, multiplier, 0, 0, 0
    equality.solref[0] = 0.005
    equality.solimp[:2] = 0.99, 0.999
