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
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp
from mujoco.mjx.third_party import mujoco_warp as mjw

from mjxsim.physics.model.shared import SharedModel, fields

MOTION_FIELDS = ("time", "qpos", "qvel", "act", "qacc_warmstart")
# A world's room, unless <size nconmax njmax> says otherwise.
_USUAL_CONTACTS = 48
_CONTACTS_PER_TREE = 8
_ROWS_PER_CONTACT = 4
_BAD_QACC = wp.constant(int(mjw.OverflowType.BADQACC))
_MAX_VALUE = wp.constant(float(mujoco.mjMAXVAL))
_NOTICE_SECONDS = 5.0  # of compiling, after which the user is told
_LOG_LEVEL_LOCK = threading.Lock()  # The level is global, and devices call back concurrently.

T = TypeVar("T")
Arrays = dict[str, jax.Array]


class Outcome(NamedTuple):
    """Results of some substeps."""

    motion: Arrays  # the fields in MOTION_FIELDS, after the last substep
    diverged: jax.Array  # (worlds,)
    report: Arrays  # fields of Warp's data, which describe that state


class _BufferLayout(NamedTuple):
    """Names of a call's buffers, in their order. The first group is read, and the other two are written."""

    inputs: list[str]
    motion: list[str]
    report: list[str]


class Substeps:
    """Steps batches of one model. Fields have their dotted names in Warp's own Model and Data.

    Raises NotImplementedError or ValueError for a model that Warp cannot simulate.
    """

    def __init__(self, shared: SharedModel) -> None:
        self._shared = shared
        with _without_info_messages(), wp.ScopedDevice("cpu"):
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
        inputs = {f"model.{name}": x for name, x in model.items()} | data | {"diverged": diverged}
        inputs = {name: x for name, x in inputs.items() if x.size}
        motion = {name: inputs[name] for name in (*MOTION_FIELDS, "diverged") if name in inputs}
        report = {name: self._shape(name, worlds) for name in reported}
        report = {name: shape for name, shape in report.items() if shape.size}

        # Warp keeps the callback for ever, so it must hold neither a tracer nor `self`.
        shared = self._shared
        one_world = self._one_world
        batches = self._batches
        randomized = tuple(model)
        layout = _BufferLayout(inputs=list(inputs), motion=list(motion), report=list(report))

        def callback(*buffers: wp.array) -> None:
            key = (wp.get_device().alias, worlds, randomized)
            if key not in batches:
                with _without_info_messages():
                    batches[key] = _Batch(shared, worlds, randomized, one_world)
            remaining = iter(buffers)
            batches[key].run(
                count,
                inputs=_take(layout.inputs, remaining),
                motion=_take(layout.motion, remaining),
                report=_take(layout.report, remaining),
            )

        results = iter(_call(callback, list(inputs.values()), [*motion.values(), *report.values()]))
        moved = _take(layout.motion, results)
        diverged = moved.pop("diverged")
        return Outcome(moved, diverged, report=_take(layout.report, results))

    def _shape(self, name: str, worlds: int) -> jax.ShapeDtypeStruct:
        """Give a field a row for each world, unless it is of the contacts, which are one pool with one count."""
        rows, *rest = self._one_world[name].shape
        all_rows = 1 if name == "nacon" else worlds * rows
        return jax.ShapeDtypeStruct((all_rows, *rest), self._one_world[name].dtype)


def _take(names: list[str], values: Iterator[T]) -> dict[str, T]:
    """Take the next values, one for each name."""
    return {name: next(values) for name in names}


def _call(
    callback: Callable[..., None], inputs: list[jax.Array], outputs: list[jax.Array | jax.ShapeDtypeStruct]
) -> list[jax.Array]:
    """Make arrays like `outputs`, which callback(*inputs, *outputs) fills. It sees them all as flat Warp arrays."""
    dtypes = [jnp.dtype("f4") if jnp.issubdtype(x.dtype, jnp.floating) else x.dtype for x in (*inputs, *outputs)]
    # Warp reads the arguments' types from the signature.
    annotations = {f"buffer{i}": wp.array(dtype=wp.dtype_from_numpy(dtype)) for i, dtype in enumerate(dtypes)}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, annotation=hint) for name, hint in annotations.items()]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = annotations
    output_names = list(annotations)[len(inputs) :]
    sizes = {name: (x.size,) for name, x in zip(output_names, outputs, strict=True)}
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
        self, shared: SharedModel, worlds: int, randomized: tuple[str, ...], one_world: dict[str, np.ndarray]
    ) -> None:
        self._model = mjw.put_model(shared.mj)
        self._model.opt.warn_overflow = 0
        for name in randomized:
            _repeat_for_each_world(self._model, name, worlds)
        self._data = _make_data(shared.mj, worlds)
        self._diverged = wp.zeros(worlds, dtype=bool)
        self._start = [wp.array(getattr(shared.start, name), dtype=float) for name in ("qpos", "qvel", "act")]

        data = {name: array for name, array in _arrays(self._data).items() if array.size}
        self._initially_zero = [array for name, array in data.items() if not one_world[name].any()]
        self._initial_values = [(array, wp.clone(array)) for name, array in data.items() if one_world[name].any()]
        model = {f"model.{name}": _arrays(self._model)[name] for name in randomized}
        self._arrays = data | model | {"diverged": self._diverged}

        with _notice_if_slow():
            self._clear = _as_graph(self._clear_data)
            self._substep = _as_graph(self._step_and_park)
            # All that a step leaves, but for the motion, describes the state before it; with RK4, one of its stages.
            if shared.mj.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
                self._forward = _as_graph(lambda: mjw.forward(self._model, self._data))
            else:
                self._forward = self._substep

    def run(
        self, count: int, inputs: Mapping[str, wp.array], motion: Mapping[str, wp.array], report: Mapping[str, wp.array]
    ) -> None:
        """Take `count` substeps from `inputs`, and fill the buffers of `motion` and `report`."""
        self._clear()
        for name, buffer in inputs.items():
            wp.copy(_flat(self._arrays[name], buffer), buffer)
        for _ in range(count):
            self._substep()
        self._copy_out(motion)
        self._forward()
        self._copy_out(report)

    def _copy_out(self, buffers: Mapping[str, wp.array]) -> None:
        for name, buffer in buffers.items():
            wp.copy(buffer, _flat(self._arrays[name], buffer))

    def _clear_data(self) -> None:
        for array in self._initially_zero:
            array.zero_()
        for array, initial in self._initial_values:
            wp.copy(array, initial)

    def _step_and_park(self) -> None:
        data = self._data
        mjw.step(self._model, data)
        arguments = [*self._start, data.overflow, data.qpos, data.qvel, data.act, data.qacc_warmstart, self._diverged]
        wp.launch(_park, dim=data.nworld, inputs=arguments)


def _as_graph(launches: Callable[[], None]) -> Callable[[], None]:
    """Make a function that repeats these launches as one graph."""
    launches()  # compiles the kernels
    # Not on XLA's stream, which its autotuner waits for from another thread. That would void the capture.
    device = wp.get_device()
    stream = wp.Stream(device) if device.is_cuda else None
    with wp.ScopedStream(stream, sync_exit=True), wp.ScopedCapture() as capture:
        launches()
    return lambda: wp.capture_launch(capture.graph)


@contextlib.contextmanager
def _without_info_messages() -> Iterator[None]:
    """Hide Warp's banner and its line for each module that we load, unless the user has changed its log level."""
    with _LOG_LEVEL_LOCK:
        if wp.config.log_level == wp.LOG_INFO:  # Warp's default
            with wp.ScopedLogLevel(wp.LOG_WARNING):
                yield
        else:
            yield


@contextlib.contextmanager
def _notice_if_slow() -> Iterator[None]:
    message = "Warp is compiling its kernels for this model. That takes about three minutes, once on each machine."
    notice = threading.Timer(_NOTICE_SECONDS, print, [message], {"file": sys.stderr, "flush": True})
    notice.start()
    try:
        yield
    finally:
        notice.cancel()


def sees_a_card() -> bool:
    """Tell whether Warp can use CUDA. It needs a newer driver than JAX does."""
    with _without_info_messages():
        return wp.get_cuda_device_count() > 0


def bytes_per_world(mj: mujoco.MjModel) -> int:
    """Measure the size of Warp's data for one world."""
    with _without_info_messages(), wp.ScopedDevice("cpu"):
        return sum(map(_bytes, _arrays(_make_data(mj, 1)).values()))


def _make_data(mj: mujoco.MjModel, worlds: int) -> mjw.Data:
    usual = max(_USUAL_CONTACTS, _CONTACTS_PER_TREE * mj.ntree)
    contacts = mj.nconmax if mj.nconmax > 0 else usual
    rows = mj.njmax if mj.njmax > 0 else _ROWS_PER_CONTACT * max(contacts, usual)
    return mjw.make_data(mj, worlds, naconmax=contacts * worlds, njmax=rows)


def _arrays(struct: mjw.Model | mjw.Data) -> dict[str, wp.array]:
    return {name: value for name, value in fields(struct).items() if isinstance(value, wp.array)}


def _repeat_for_each_world(model: mjw.Model, name: str, worlds: int) -> None:
    parent, _, field = name.rpartition(".")
    owner = getattr(model, parent) if parent else model
    shared = getattr(owner, field)
    setattr(owner, field, wp.array(np.repeat(shared.numpy(), worlds, 0), dtype=shared.dtype))


def _flat(array: wp.array, like: wp.array) -> wp.array:
    """Return the memory of `array`, as a row of scalars like one of XLA's buffers."""
    if _bytes(array) != _bytes(like):
        raise RuntimeError(f"an array of Warp's has {_bytes(array)} bytes, where {_bytes(like)} were expected")
    return wp.array(ptr=array.ptr, dtype=like.dtype, shape=like.shape, device=array.device)


def _bytes(array: wp.array) -> int:
    return array.size * wp.types.type_size_in_bytes(array.dtype)


@wp.func
def _is_sound(value: float) -> bool:
    return wp.isfinite(value) and wp.abs(value) < _MAX_VALUE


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
    if sound and _row_is_sound(warm_start, world) and (flags[world] & _BAD_QACC) == 0 and not diverged[world]:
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
