"""Measurements that the suites share: time, image error, and a gate's status."""

import importlib
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

import jax
import numpy as np

SAMPLES = 8  # timed calls to a figure; one more comes first, to compile
_LEAST_SQUARED_ERROR = 1e-12  # so that equal images have 120 dB, which JSON can hold

Row = dict[str, Any]  # JSON
Image = np.ndarray | jax.Array  # uint8, or floats from 0 to 1
Samples = Sequence[float] | np.ndarray
Input = TypeVar("Input")


class Unavailable(RuntimeError):
    """Reference or a peer cannot run on this machine. The job is reported as skipped."""


def import_peer(module: str) -> ModuleType:
    """Import an optional module, or raise `Unavailable`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unavailable(f'{error.name or module} is not installed; pip install "mjxsim[peers]"') from None


def seconds(function: Callable[..., object], *arguments: object) -> float:
    """Measure the wall time of one call, from when its arguments are ready until its result is."""
    jax.block_until_ready(arguments)
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began


def seconds_in_turns(functions: Sequence[Callable[[Input], object]], inputs: Sequence[Input]) -> np.ndarray:
    """Measure the wall time of each function on each input but the first, which warms them up.

    The functions take turns on each input, so that a change in the machine's load falls on all alike.

    Returns:
        Seconds, (functions, inputs - 1).
    """
    turns = [[seconds(function, x) for function in functions] for x in inputs]
    return np.array(turns[1:]).T


def paired_ratio(slow: Samples, fast: Samples) -> float:
    """Compute the median of the ratios of samples taken in turns, which a noisy machine moves least."""
    return float(np.median(np.divide(slow, fast)))


def timing(samples: Samples, worlds: int = 1) -> Row:
    """Summarise a summary of times, in the form that `--compare` looks for in a row.

    Args:
        samples: Seconds for each call.
        worlds: How many frames or steps a call makes. `env_fps` counts those.
    """
    ms = 1e3 * np.array(samples)
    return {
        "median_ms": float(np.median(ms)),
        "mean_ms": float(ms.mean()),
        "max_ms": float(ms.max()),
        "p10_ms": float(np.percentile(ms, 10)),
        "p90_ms": float(np.percentile(ms, 90)),
        "p95_ms": float(np.percentile(ms, 95)),
        "env_fps": float(1e3 * worlds / np.median(ms)),
        "samples_ms": ms.tolist(),
    }


def is_timing(value: object) -> bool:
    """Tell whether a value in a row was made by `timing`."""
    return isinstance(value, dict) and "samples_ms" in value


def to_float(image: Image) -> np.ndarray:
    """Return the image in float64, from 0 to 1."""
    image = np.asarray(image)
    return image / 255 if image.dtype == np.uint8 else image.astype(float)


def psnr(a: Image, b: Image) -> float:
    """Measure the peak signal-to-noise ratio between two images, in dB."""
    squared_error = np.mean((to_float(a) - to_float(b)) ** 2)
    return float(-10 * np.log10(max(squared_error, _LEAST_SQUARED_ERROR)))


def status(passed: bool | np.bool_ | jax.Array) -> str:
    """Return a gate's status, as a row holds it."""
    return "pass" if passed else "fail"
