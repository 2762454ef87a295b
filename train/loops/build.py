"""From a run's flags to its environment and its training loop."""

import ast
import contextlib
import dataclasses
import inspect
from collections.abc import Callable
from types import MappingProxyType

import jax

import mjxsim
from mjxsim.tasks import find_task
from render.support.errors import UserError
from render.support.waiting import waiting
from train.algorithms import ON_POLICY
from train.config import Config
from train.loops.base import Loop
from train.loops.off_policy import OffPolicy
from train.loops.on_policy import OnPolicy
from train.networks import actor_inputs
from train.networks.choice import choose_encoder
from train.networks.custom import Spec
from train.networks.inputs import Inputs
from train.runs.objects import Objects

_BOOLEANS = {"true": True, "false": False}
_NO_OBJECTS: Objects = MappingProxyType({})

HasChanged = Callable[[mjxsim.Env], bool]


def prepare(
    config: Config, time_phases: bool = False, objects: Objects = _NO_OBJECTS, has_changed: HasChanged | None = None
) -> tuple[mjxsim.Env, Loop]:
    """The environment that the flags describe, and the loop that trains `config.algo` in it.

    Args:
        config: The flags.
        time_phases: As for `Loop`.
        objects: The task, the scene and the network, if the flags only stand for them.
        has_changed: As for `make_env`.
    """
    env = make_env(config, objects, has_changed)
    with waiting("tracing the task"):
        env = env.replace(lean=True)
        seen = actor_inputs(env.observation_spec)
    if not seen:
        raise UserError(f"task {config.task} observes nothing that an actor may see; add a camera or proprio")
    encoder = choose_encoder(objects.get("network", config.network), config.freeze, _as_seen(seen, config), config.seed)
    loop_class = OnPolicy if config.algo in ON_POLICY else OffPolicy
    return env, loop_class(env, dataclasses.replace(config, physics=env.sim.physics), time_phases, encoder)


def make_env(config: Config, objects: Objects, has_changed: HasChanged | None = None) -> mjxsim.Env:
    """The environment alone.

    Args:
        config: The flags.
        objects: As for `prepare`.
        has_changed: Given if `config.physics` is a stored engine, and not the user's choice. It says whether the scene
            or the task differs from the one that the engine was for, in which case "auto" chooses again.
    """
    if has_changed is None or config.physics in ("auto", "mujoco"):  # C MuJoCo is right in any scene.
        return _make_env(config, objects)
    if config.physics != "warp" or jax.default_backend() == "gpu":
        with contextlib.suppress(UserError):  # If the engine was not the cause, this is raised again below.
            env = _make_env(config, objects)
            if not has_changed(env):
                return env
    return _make_env(dataclasses.replace(config, physics="auto"), objects)


def _make_env(config: Config, objects: Objects) -> mjxsim.Env:
    task = objects.get("task")
    if task is None:
        task_class = find_task(config.task)
        task = task_class(**_task_arguments(task_class, config.option))
    elif config.option:
        raise UserError("--option is for a task that is given by name; this one was given as an object")
    scene = objects.get("scene", config.scene or None)
    with waiting("loading the scene, and building its levels of detail"):
        return mjxsim.make(task, config.worlds, scene, config.frame_stack, physics=config.physics)


def _as_seen(spec: Spec, config: Config) -> Spec:
    """One world's observation as an encoder gets it."""
    inputs = Inputs(config.image_size, normalize=config.normalize)
    batch = {name: jax.ShapeDtypeStruct((1, *entry.shape), entry.dtype) for name, entry in spec.items()}
    seen = jax.eval_shape(lambda obs: inputs(inputs.init(jax.random.key(0), obs), obs), batch)
    return {name: jax.ShapeDtypeStruct(entry.shape[1:], entry.dtype) for name, entry in seen.items()}


def _task_arguments(task_class: type[mjxsim.Task], options: tuple[str, ...]) -> dict[str, object]:
    """The keyword arguments of the task's constructor, from each `--option NAME=VALUE`."""
    parameters = inspect.signature(task_class).parameters
    takes_any_name = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for option in options:
        name, equals, text = option.partition("=")
        if not equals or not (name in parameters or takes_any_name):
            takes = f"NAME=VALUE with one of {', '.join(parameters)}" if parameters else "no options"
            raise UserError(f"--option {option}: {task_class.__name__} takes {takes}")
        default = parameters[name].default if name in parameters else None
        try:
            arguments[name] = _parse(text, default)
        except (ValueError, KeyError):
            raise UserError(f"--option {option}: expected a value like {default!r}") from None

    for name, parameter in parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not is_variadic and name not in arguments:
            raise UserError(f"{task_class.__name__} needs --option {name}=VALUE")
    return arguments


def _parse(text: str, default: object) -> object:
    """`text` as the type of the parameter's default, or else as the Python literal that it looks like."""
    if isinstance(default, bool):
        return _BOOLEANS[text.lower()]
    if isinstance(default, int | float | str):
        return type(default)(text)
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
