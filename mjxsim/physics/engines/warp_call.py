"""All of a step's substeps in one XLA call to MuJoCo Warp. Importing this needs Warp.

Warp keeps a model and data of its own on each device. A call copies the inputs in, launches one substep's graph again
and again, and copies the results out. Nothing in that data outlives a call, so the call is pure.
"""

import contextlib
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp
from mujoco.mjx.third_party import mujoco_warp as mjw

from mjxsim.physics.model import SharedModel, fields
from render.support.errors import UserError

MOTION = ("time", "qpos", "qvel", "act", "qacc_warmstart")
_CONTACTS, _ROWS = 48, 192  # for each world, unless <size nconmax njmax> says otherwise
_UNSOUND = wp.constant(int(mjw.OverflowType.BADQACC))
_LARGEST = wp.constant(float(mujoco.mjMAXVAL))
_PATIENCE = 5.0  # seconds of compiling after which the user is told

Arrays = dict[str, jax.Array]


class Outcome(NamedTuple):
    motion: Arrays  # the fields in MOTION, after the last substep
    diverged: jax.Array  # (worlds,)
    report: Arrays  # fields of Warp's data, which describe that state


class Substeps:
    """Steps batches of one model. Fields have their dotted names in Warp's own Model and Data.

    Raises NotImplementedError or ValueError for a model that Warp cannot simulate.
    """

    def __init__(self, shared: SharedModel) -> None:
        wp.config.log_level = wp.LOG_WARNING
        self._shared = shared
        with wp.ScopedDevice("cpu"):
            self.model_fields = _arrays(mjw.put_model(shared.mj)).keys()
            self._one_world = {name: array.numpy() for name, array in _arrays(_make_data(shared.mj, 1)).items()}
        self.data_fields = self._one_world.keys()
        self._batches: dict[tuple[object, ...], _Batch] = {}
        # Warp never lets go of a callback, nor so of the memory that one holds.
        weakref.finalize(self, self._batches.clear)

    def __call__(self, count: int, model: Arrays, data: Arrays, diverged: jax.Array, reported: list[str]) -> Outcome:
        """Take `count` substeps.

        Args:
            count: How many.
            model: The fields that differ between worlds, each (worlds, ...).
            data: The fields that a step reads, each (worlds, ...).
            diverged: (worlds,) those that wait at the starting pose.
            reported: The fields of the data that are wanted back.
        """
        worlds = len(diverged)
        shared, one_world, batches = self._shared, self._one_world, self._batches
        inputs = {f"model.{name}": x for name, x in model.items()} | data | {"diverged": diverged}
        inputs = {name: x for name, x in inputs.items() if x.size}
        moved = {name: inputs[name] for name in (*MOTION, "diverged") if name in inputs}
        report = {name: self._shape(name, worlds) for name in reported}
        report = {name: shape for name, shape in report.items() if shape.size}
        # Only names are kept, since the callback must hold no tracer.
        given, moving, wanted, varied = list(inputs), list(moved), list(report), tuple(model)

        def callback(*buffers: wp.array) -> None:
            key = (wp.get_device().alias, worlds, varied)
            if key not in batches:
                batches[key] = _Batch(shared, worlds, varied, one_world)
            remaining = iter(buffers)
            batches[key].run(count, *({name: next(remaining) for name in names} for names in (given, moving, wanted)))

        results = iter(_call(callback, list(inputs.values()), [*moved.values(), *report.values()]))
        motion = {name: next(results) for name in moving}
        diverged = motion.pop("diverged")
        return Outcome(motion, diverged, dict(zip(wanted, results, strict=True)))

    def _shape(self, name: str, worlds: int) -> jax.ShapeDtypeStruct:
        """Contacts are in one pool, and their count is one number. Every other field has a row for each world."""
        rows, *rest = self._one_world[name].shape
        return jax.ShapeDtypeStruct((1 if name == "nacon" else worlds * rows, *rest), self._one_world[name].dtype)


def _call(
    callback: Callable[..., None], inputs: list[jax.Array], outputs: list[jax.Array | jax.ShapeDtypeStruct]
) -> list[jax.Array]:
    """Arrays shaped like `outputs`, which callback(*inputs, *outputs) fills. It sees them all as flat Warp arrays."""
    dtypes = [jnp.dtype("f4") if jnp.issubdtype(x.dtype, jnp.floating) else x.dtype for x in (*inputs, *outputs)]
    # Warp reads the arguments' types from the signature.
    annotations = {f"buffer{i}": wp.array(dtype=wp.dtype_from_numpy(dtype)) for i, dtype in enumerate(dtypes)}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, annotation=hint) for name, hint in annotations.items()]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = annotations
    sizes = {name: (x.size,) for name, x in zip(list(annotations)[len(inputs) :], outputs, strict=True)}
    call = wp.jax_callable(
        callback,
        num_outputs=len(outputs),
        graph_mode=wp.JaxCallableGraphMode.NONE,
        vmap_method="sequential",
        output_dims=sizes,
    )
    results = call(*(x.ravel().astype(dtype) for x, dtype in zip(inputs, dtypes, strict=False)))
    return [flat.reshape(like.shape).astype(like.dtype) for flat, like in zip(results, outputs, strict=True)]


class _Batch:
    """Warp's model and data for some worlds, on the current device."""

    def __init__(
        self, shared: SharedModel, worlds: int, varied: tuple[str, ...], one_world: dict[str, np.ndarray]
    ) -> None:
        self._model = mjw.put_model(shared.mj)
        self._model.opt.warn_overflow = 0
        for name in varied:
            _give_each_world_its_own(self._model, name, worlds)
        self._data = _make_data(shared.mj, worlds)
        self._diverged = wp.zeros(worlds, dtype=bool)
        self._start = [wp.array(getattr(shared.start, name), dtype=float) for name in ("qpos", "qvel", "act")]

        data = {name: array for name, array in _arrays(self._data).items() if array.size}
        self._zero_at_first = [array for name, array in data.items() if not one_world[name].any()]
        self._set_at_first = [(array, wp.clone(array)) for name, array in data.items() if one_world[name].any()]
        model = {f"model.{name}": _arrays(self._model)[name] for name in varied}
        self._arrays = data | model | {"diverged": self._diverged}

        with _saying_so_if_slow():
            self._clear = _recorded(self._clear_data)
            self._substep = _recorded(self._step_and_park)
            # All that a step leaves, but for the motion, describes the state before it; with RK4, one of its stages.
            staged = shared.mj.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
            self._describe = _recorded(lambda: mjw.forward(self._model, self._data)) if staged else self._substep

    def run(
        self, count: int, inputs: Mapping[str, wp.array], motion: Mapping[str, wp.array], report: Mapping[str, wp.array]
    ) -> None:
        self._clear()
        for name, buffer in inputs.items():
            wp.copy(_flat(self._arrays[name], buffer), buffer)
        for _ in range(count):
            self._substep()
        self._copy_out(motion)
        self._describe()
        self._copy_out(report)

    def _copy_out(self, buffers: Mapping[str, wp.array]) -> None:
        for name, buffer in buffers.items():
            wp.copy(buffer, _flat(self._arrays[name], buffer))

    def _clear_data(self) -> None:
        for array in self._zero_at_first:
            array.zero_()
        for array, first in self._set_at_first:
            wp.copy(array, first)

    def _step_and_park(self) -> None:
        data = self._data
        mjw.step(self._model, data)
        arguments = [*self._start, data.overflow, data.qpos, data.qvel, data.act, data.qacc_warmstart, self._diverged]
        wp.launch(_park, dim=data.nworld, inputs=arguments)


def _recorded(launches: Callable[[], None]) -> Callable[[], None]:
    """The same launches as one graph."""
    launches()  # compiles the kernels
    with wp.ScopedCapture() as capture:
        launches()
    return lambda: wp.capture_launch(capture.graph)


@contextlib.contextmanager
def _saying_so_if_slow() -> Iterator[None]:
    message = "Warp is compiling its kernels for this model. That takes about three minutes, once on each machine."
    notice = threading.Timer(_PATIENCE, print, [message], {"file": sys.stderr, "flush": True})
    notice.start()
    try:
        yield
    finally:
        notice.cancel()


def _make_data(mj: mujoco.MjModel, worlds: int) -> mjw.Data:
    contacts = mj.nconmax if mj.nconmax > 0 else _CONTACTS
    rows = mj.njmax if mj.njmax > 0 else _ROWS
    return mjw.make_data(mj, worlds, naconmax=contacts * worlds, njmax=rows)


def _arrays(struct: mjw.Model | mjw.Data) -> dict[str, wp.array]:
    return {name: value for name, value in fields(struct).items() if isinstance(value, wp.array)}


def _give_each_world_its_own(model: mjw.Model, name: str, worlds: int) -> None:
    parent, _, field = name.rpartition(".")
    owner = getattr(model, parent) if parent else model
    shared = getattr(owner, field)
    setattr(owner, field, wp.array(np.repeat(shared.numpy(), worlds, 0), dtype=shared.dtype))


def _flat(array: wp.array, like: wp.array) -> wp.array:
    """The memory of `array`, as a row of scalars like one of XLA's buffers."""
    own, other = (x.size * wp.types.type_size_in_bytes(x.dtype) for x in (array, like))
    if own != other:
        raise UserError(f"an array of Warp's has {own} bytes, where {other} were expected")
    return wp.array(ptr=array.ptr, dtype=like.dtype, shape=like.shape, device=array.device)


@wp.func
def _is_sound(value: float) -> bool:
    return wp.isfinite(value) and wp.abs(value) < _LARGEST


@wp.func
def _row_is_sound(rows: wp.array2d[float], world: int) -> bool:
    for i in range(rows.shape[1]):  # noqa: SIM110 - Warp compiles no generators
        if not _is_sound(rows[world, i]):
            return False
    return True


@wp.kernel(enable_backward=False)
def _park(
    start_qpos: wp.array[float],
    start_qvel: wp.array[float],
    start_act: wp.array[float],
    flags: wp.array[int],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    act: wp.array2d[float],
    warm_start: wp.array2d[float],
    diverged: wp.array[bool],
) -> None:
    """Flag a world that has blown up, and hold it at the starting pose, as substeps.py does for the other engines."""
    world = wp.tid()
    sound = _row_is_sound(qpos, world) and _row_is_sound(qvel, world) and _row_is_sound(act, world)
    if sound and _row_is_sound(warm_start, world) and (flags[world] & _UNSOUND) == 0 and not diverged[world]:
        return
    diverged[world] = True
    for i in range(qpos.shape[1]):
        qpos[world, i] = start_qpos[i]
    for i in range(act.shape[1]):
        act[world, i] = start_act[i]
    for i in range(qvel.shape[1]):
        qvel[world, i] = start_qvel[i]
        # A parked world keeps its warm start, so that it does not hold the solver up.
        if not _is_sound(warm_start[world, i]):
            warm_start[world, i] = 0.0
