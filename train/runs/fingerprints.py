"""Fingerprints: a few numbers that tell whether arrays have changed. Unlike digests, they survive other rounding."""

import hashlib
from collections.abc import Iterator

import mujoco
import numpy as np
from jax.typing import ArrayLike

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_BLOCK = 1 << 20  # values that are held as float64 at once
_ROUNDING = 2e-6  # of an array's norm; float32 gives a twentieth of this
_DIGITS = 12
# Above these sizes, a change of a model's number counts in proportion to it. Below them lies its type's rounding.
_LEAST = {np.dtype(np.float64): 1e-9, np.dtype(np.float32): 1e-3}
# How the names begin of what is left out: where files lie, the room for contacts, a viewer's settings, and tables that
# MuJoCo builds from the other fields.
_LEFT_OUT = (
    *("paths", "text_", "names_map", "vis.global_", "signature"),
    *("bvh_", "oct_", "mesh_graph", "mesh_poly", "mesh_hull", "mesh_extrema"),
)
_LEFT_OUT_ENDINGS = ("pathadr", "bvhadr", "bvhnum", "octadr", "octnum")

ModelFingerprint = dict[str, str | tuple[int, float]]  # by field: a digest of whole numbers, or a count and a sum


def of_array(array: ArrayLike) -> list[float]:
    """Return an array's sum under random weights, and its norm."""
    weighted_sum = 0.0
    sum_of_squares = 0.0
    for weights, values in _blocks(array):
        weighted_sum += weights @ values
        sum_of_squares += values @ values
    return [float(weighted_sum), float(sum_of_squares**0.5)]


def same_arrays(stored: list[list[float]], current: list[list[float]]) -> bool:
    if len(stored) != len(current) or not current:
        return len(stored) == len(current)
    fingerprints = np.array(stored)
    norms = fingerprints[:, 1:]
    return bool((np.abs(fingerprints - current) <= _ROUNDING * norms).all())


def of_model(model: mujoco.MjModel) -> ModelFingerprint:
    """Fingerprint every field of a compiled model that is not empty."""
    fingerprint: ModelFingerprint = {}
    for name, array in _fields(model):
        if name.startswith(_LEFT_OUT) or name.endswith(_LEFT_OUT_ENDINGS) or not array.size:
            continue
        if array.dtype in _LEAST:
            total = 0.0
            for weights, values in _blocks(array):
                logarithms = np.arcsinh(np.nan_to_num(values, posinf=1e30, neginf=-1e30) / _LEAST[array.dtype])
                total += (weights + np.sign(weights)) @ logarithms  # No weight is near zero.
            fingerprint[name] = (array.size, float(total))
        else:
            fingerprint[name] = hashlib.sha256(array.tobytes()).hexdigest()[:_DIGITS]
    return fingerprint


def same_models(stored: ModelFingerprint, current: ModelFingerprint) -> bool:
    """Compare the fields that both have, since MuJoCo's versions differ in them. Any new part alters "names"."""

    def is_same(first: str | tuple[int, float], second: str | tuple[int, float]) -> bool:
        if isinstance(first, str) or isinstance(second, str):
            return first == second
        return first[0] == second[0] and abs(first[1] - second[1]) <= _ROUNDING * first[0] ** 0.5

    return all(is_same(stored[name], current[name]) for name in stored.keys() & current.keys())


def _fields(struct: object, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield fields by dotted path. The model's own single numbers are sizes and flags that follow from its arrays."""
    for name in dir(struct):
        value = None if name.startswith("_") else getattr(struct, name)
        if value is None or callable(value):
            continue
        if isinstance(value, bytes):
            yield prefix + name, np.frombuffer(value, np.uint8)
        elif not isinstance(value, np.ndarray | int | float):
            yield from _fields(value, f"{prefix}{name}.")
        elif prefix or isinstance(value, np.ndarray):
            yield prefix + name, np.asarray(value)


def _blocks(array: ArrayLike) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield an array's values as float64, each with a weight in [-1, 1]."""
    flat = np.asarray(array).ravel()
    for start in range(0, len(flat), _BLOCK):
        values = flat[start : start + _BLOCK].astype(float)
        yield _weights(start, len(values)), values


def _weights(start: int, count: int) -> np.ndarray:
    """Hash weights from their positions, since NumPy's generators may change between versions."""
    hashed = np.arange(start + 1, start + 1 + count, dtype=np.uint64) * _HASH_MULTIPLIER
    hashed = (hashed ^ (hashed >> 32)) * _HASH_MULTIPLIER
    return hashed / 2.0**63 - 1
