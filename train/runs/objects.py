"""Task, scene or network that was given as a Python object. The run keeps a pickle of it, which its flag names."""

import contextlib
import inspect
import io
import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import cloudpickle

import mjxsim
from render.common.errors import UserError
from render.common.files import write_atomically
from train import cluster
from train.config import Settings, is_pickled
from train.networks.custom import module_classes
from train.runs import paths
from train.runs.migrations import Unpickler

Objects = Mapping[str, Any]  # by the name of the flag
NO_OBJECTS: Objects = MappingProxyType({})

_NAMES = ("task", "scene", "network")
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def separate(arguments: Settings) -> tuple[Settings, Objects]:
    """Separate the flags that are not None, with the name of a pickle in place of each object; and those objects."""
    flags = paths.scenes_apart({name: value for name, value in arguments.items() if value is not None})
    objects = {}
    kinds: dict[str, Any] = {"task": mjxsim.Task, "scene": mjxsim.Scene, "network": module_classes()}
    for name, kind in kinds.items():
        value = flags.get(name)
        if isinstance(value, type):
            raise UserError(f"{name} must be a name or an instance, such as {value.__name__}(), not a class")
        if isinstance(value, mjxsim.Env):
            raise UserError(f"{name} cannot be an Env, since that is built for you; give its task, and scene=")
        if isinstance(value, kind):
            objects[name] = value
            flags[name] = f"{name}.pkl:{type(value).__name__}"
    return flags, objects


def scene_file_of(task: mjxsim.Task) -> str:
    """Find the task's own scene, if that is a file. An unpickled task no longer knows its folder."""
    task_file = getattr(sys.modules.get(type(task).__module__), "__file__", None)
    folders = [Path(task_file).parent, Path.cwd()] if task_file else [Path.cwd()]
    candidates = [folder / task.scene for folder in folders] if isinstance(task.scene, str | Path) else []
    return next((str(file) for file in candidates if file.is_file()), "")


def save(folder: Path, objects: Objects) -> None:
    """Pickle the objects, with the code of the user's own classes. One that cannot be pickled gives a warning."""
    for name, value in objects.items():
        try:
            with _own_modules_by_value(type(value)):
                data = cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            remedy = f"so give it again, as {name}=..., to open or resume this run"
            warnings.warn(f"the {name} cannot be stored ({error}), {remedy}", stacklevel=1)
        else:
            holds_bytecode = cloudpickle.__name__.encode() in data
            write_atomically(folder / f"{name}.pkl", pickle.dumps((_PYTHON if holds_bytecode else None, data)))


def load(folder: Path, flags: Settings, given: Objects) -> Objects:
    """Gather every object that the flags name: those that are `given`, and the rest from the run's pickles."""
    missing = [name for name in _NAMES if is_pickled(flags.get(name, "")) and name not in given]
    return {**given, **{name: _unpickle(folder / f"{name}.pkl", name) for name in missing}}


def _unpickle(path: Path, name: str) -> object:
    try:
        python, data = pickle.loads(cluster.lead(path.read_bytes))
        if python not in (None, _PYTHON):
            raise ValueError(f"it holds the code of Python {python}")
        return Unpickler(io.BytesIO(data)).load()
    except Exception as error:  # unpickling runs the user's imports
        remedy = f"give the {name} again, with --{name} or {name}=..."
        raise UserError(f"{path} cannot be loaded ({type(error).__name__}: {error}); {remedy}") from None


@contextlib.contextmanager
def _own_modules_by_value(kind: type) -> Iterator[None]:
    """Store the modules of the user's own classes whole, since another script may be unable to import them."""
    modules = {inspect.getmodule(base) for base in kind.__mro__}
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for module in modules
        if module is not None
        and module.__name__.partition(".")[0] != mjxsim.__name__
        and module.__name__ not in registered
        and module.__name__ not in sys.stdlib_module_names
        and "site-packages" not in (getattr(module, "__file__", None) or "")
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
