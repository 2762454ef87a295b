"""Finding a model's elements by name."""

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
}


def names(model: mujoco.MjModel, kind: str) -> list[str]:
    """The names of every element of one kind, by id; unnamed ones are ''."""
    return [getattr(model, kind)(i).name for i in range(getattr(model, _COUNTS[kind]))]


def find(model: mujoco.MjModel, kind: str, name: str) -> int:
    """The id of a named element, or a ValueError that lists the valid names."""
    known = names(model, kind)
    if name and name in known:
        return known.index(name)
    valid = ", ".join(repr(other) for other in known if other)
    choices = f"the model has {valid}" if valid else "the model names none"
    raise UserError(f"unknown {kind} {name!r}; {choices}")
