"""Finding a model's elements by name."""

import re

import mujoco

from render.support.errors import UserError

_COUNTS = {
    "camera": "ncam",
    "site": "nsite",
    "body": "nbody",
    "joint": "njnt",
    "actuator": "nactuator",
    "geom": "ngeom",
    "key": "nkey",
    "material": "nmat",
    "texture": "ntex",
}


def names(model: mujoco.MjModel, kind: str) -> list[str]:
    """The names of every element of one kind, by id; unnamed ones are ''."""
    return [getattr(model, kind)(i).name for i in range(getattr(model, _COUNTS[kind]))]


def plain_name(name: str) -> str:
    """A name with only letters, digits and underscores, as a file or another tool's key can have."""
    return re.sub(r"\W", "_", name)


def find(model: mujoco.MjModel, kind: str, name: str) -> int:
    """The id of a named element, or a ValueError that lists the valid names."""
    known = names(model, kind)
    if name and name in known:
        return known.index(name)
    valid = ", ".join(repr(other) for other in known if other)
    choices = f"the model has {valid}" if valid else "the model names none"
    raise UserError(f"unknown {kind} {name!r}; {choices}")


def find_by_suffix(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Like `find`, but "pinch" also matches "arm/gripper/pinch" if nothing else does."""
    known = names(model, kind)
    matches = [full_name for full_name in known if full_name.endswith("/" + name)]
    if name not in known and len(matches) == 1:
        name = matches[0]
    return find(model, kind, name)
