"""Finding a model's elements by name."""

import re
from collections.abc import Sequence

import mujoco

from render.common.errors import UserError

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
    """List the names of every element of one kind, by id; unnamed ones are ''."""
    return [getattr(model, kind)(i).name for i in range(getattr(model, _COUNTS[kind]))]


def plain_name(name: str) -> str:
    """Return a name with only letters, digits and underscores, as a file or another tool's key can have."""
    return re.sub(r"\W", "_", name)


def find(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Find the id of a named element, or a ValueError that lists the valid names."""
    known = names(model, kind)
    if name and name in known:
        return known.index(name)
    valid = ", ".join(repr(other) for other in known if other)
    choices = f"the model has {valid}" if valid else "the model names none"
    raise UserError(f"unknown {kind} {name!r}; {choices}")


def find_by_suffix(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Find an id as `find` does, but let "pinch" match "arm/gripper/pinch" if nothing else does."""
    known = names(model, kind)
    matches = [full_name for full_name in known if full_name.endswith("/" + name)]
    if name not in known and len(matches) == 1:
        name = matches[0]
    return find(model, kind, name)


def numbers(model: mujoco.MjModel, name: str, default: Sequence[float]) -> list[float]:
    """Read a `<numeric>` of a model's `<custom>` section, which must have as many numbers as the default."""
    index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name)
    found = list(default) if index < 0 else model.numeric(index).data.tolist()
    if len(found) != len(default):
        raise UserError(f'<numeric name="{name}"> must have {len(default)} numbers, not {len(found)}')
    return found
