"""Classes and functions in the user's own files, named as "file.py:Class"."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from render.common.errors import UserError


def names_code(name: str) -> bool:
    """Tell whether a name has the form "file.py:Class"."""
    return name.rpartition(":")[0].endswith(".py")


def find_class(name: str, bases: Callable[[], tuple[type, ...]], kind: str) -> type:
    """Run the file, with its folder at the end of `sys.path`, and return the class.

    Args:
        name: "file.py:Class".
        bases: Gives the classes that it may derive from, once the file has run.
        kind: What such a class is called in an error.
    """
    file, _, class_name = name.rpartition(":")
    members = vars(_import_file(file, kind))
    classes = {
        member_name: member
        for member_name, member in members.items()
        if isinstance(member, type) and issubclass(member, bases()) and member not in bases()
    }
    if class_name not in classes:
        raise UserError(f"{file} has no {kind} named {class_name!r}; it has {', '.join(classes) or 'none'}")
    return classes[class_name]


def find_callable(name: str, kind: str) -> Callable[..., object]:
    """Run the file of "file.py:function", and return that, or any other thing that can be called."""
    file, _, member_name = name.rpartition(":")
    member = getattr(_import_file(file, kind), member_name, None)
    if not callable(member):
        raise UserError(f"{file} has no function named {member_name!r}")
    return member


def _import_file(file: str, kind: str) -> ModuleType:
    path = Path(file).absolute()
    spec = importlib.util.spec_from_file_location(f"_mjxsim_{kind.lower().replace(' ', '_')}_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"{file}: no such {kind.lower()} file")
    folder = str(path.parent)
    if folder not in sys.path:
        sys.path.append(folder)  # for the modules beside it; last, so that a train.py there hides nothing
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module
