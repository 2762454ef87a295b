"""Reading a compiled model against `allow_list.py`: what it uses that is not listed as proven."""

import enum
import fnmatch
import functools
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from mjxsim.physics.model import allow_list
from mjxsim.physics.model.elements import element


class Support(enum.Enum):
    """How physics="mjx" takes a feature that is not proven on our own stages."""

    WITH_A_DIFFERENCE = enum.auto()  # from C MuJoCo, which docs/physics.md states
    ON_MJX_STAGES = enum.auto()
    NONE = enum.auto()


class Feature(NamedTuple):
    """Something that one model uses."""

    support: Support
    phrase: str  # for a message, as in "the delay of actuator 'wrist'"


# One of each element, with every attribute at its default.
_PLAIN_MODEL = """<mujoco><worldbody><geom name="a" size="1"/>
    <body><joint name="j"/><geom name="b" size="1"/><site/><camera/><light/></body></worldbody>
    <contact><pair geom1="a" geom2="b"/></contact><equality><joint joint1="j"/></equality>
    <tendon><fixed><joint joint="j" coef="1"/></fixed></tendon>
    <actuator><general joint="j"/></actuator><sensor><clock/></sensor></mujoco>"""

# How MJCF names the fields whose own names would not tell a user.
_ATTRIBUTES = {
    "dampingpoly": "polynomial damping",
    "stiffnesspoly": "polynomial stiffness",
    "fluid": "fluidshape",
    "ctrlnum": "inputs",
    "outnum": "outputs",
    "actfrclimited": "actuatorfrcrange",
    "actfrcrange": "actuatorfrcrange",
    "history": "nsample",
}


def unlisted_features(mj: mujoco.MjModel) -> Iterator[Feature]:
    """Yield each value of an enum, each flag and each other field that is neither proven nor at its default."""
    values = field_values(mj)
    for field, members in allow_list.ENUMS.items():
        for value, row in zip(*np.unique(values[field], return_index=True), strict=True):
            name = member_name(members.enum(value))
            if support := _support_of_member(members, name):
                yield Feature(support, _enum_phrase(mj, field, row, name))
    for field, members in allow_list.FLAGS.items():
        for name in set_flags(members.enum, values[field].item()):
            if support := _support_of_member(members, name):
                yield Feature(support, f"the flag {name.lower()}")
    for field, value in values.items():
        if support := _support_of_field(field):
            for row in changed_rows(field, value)[:1]:
                yield Feature(support, _field_phrase(mj, field, row))


def field_values(mj: mujoco.MjModel) -> dict[str, np.ndarray]:
    """List every array of the model by name, and every option, as one row, by dotted path."""
    members = {name: getattr(mj, name) for name in dir(mj) if not name.startswith("_")}
    arrays = {name: value for name, value in members.items() if isinstance(value, np.ndarray)}
    options = [name for name in dir(mj.opt) if not name.startswith("_")]
    return arrays | {f"opt.{name}": np.array([getattr(mj.opt, name)]) for name in options}


def changed_rows(field: str, value: np.ndarray) -> list[int]:
    """Find the rows of a field that are not its default. Of an element that `_PLAIN_MODEL` lacks, that is all."""
    defaults = _plain_values().get(field, value[:0])
    if not len(defaults):
        return list(range(len(value)))
    differs = value != defaults[-1]
    return np.flatnonzero(differs.any(axis=tuple(range(1, value.ndim)))).tolist()


def member_name(member: mujoco.mjtObj) -> str:
    """Return its name without the prefix, such as RK4 for mjINT_RK4."""
    return member.name.partition("_")[2]


def set_flags(bits: type, flags: int) -> list[str]:
    """List the names of the bits that are set."""
    return [member_name(bits(1 << place)) for place in range(flags.bit_length()) if flags >> place & 1]


@functools.cache
def _plain_values() -> dict[str, np.ndarray]:
    return field_values(mujoco.MjModel.from_xml_string(_PLAIN_MODEL))


def _support_of_member(members: allow_list.Members, name: str) -> Support | None:
    if name in members.proven.split():
        return None
    if name in members.on_mjx_stages.split():
        return Support.ON_MJX_STAGES
    return Support.WITH_A_DIFFERENCE if name in members.with_a_difference.split() else Support.NONE


@functools.cache
def _support_of_field(field: str) -> Support | None:
    if field in allow_list.ENUMS or field in allow_list.FLAGS:
        return None
    patterns = (allow_list.NO_EFFECT + allow_list.STRUCTURE + allow_list.PROVEN).split()
    if any(fnmatch.fnmatchcase(field, pattern) for pattern in patterns):
        return None
    if field in allow_list.ON_MJX_STAGES.split():
        return Support.ON_MJX_STAGES
    return Support.WITH_A_DIFFERENCE if field in allow_list.WITH_A_DIFFERENCE.split() else Support.NONE


def _enum_phrase(mj: mujoco.MjModel, field: str, row: int, name: str) -> str:
    if field.startswith("opt."):
        return f"the {field.removeprefix('opt.')} {name}"
    return f"{element(mj, field, row)}, whose {field} is {name}"


def _field_phrase(mj: mujoco.MjModel, field: str, row: int) -> str:
    if field.startswith("opt."):
        return f"the option {field.removeprefix('opt.')}"
    attribute = field.partition("_")[2]
    if not attribute:
        return element(mj, field, row)
    return f"the {_ATTRIBUTES.get(attribute, attribute)} of {element(mj, field, row)}"
