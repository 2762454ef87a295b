"""Timing, picture errors and gates."""

import importlib
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

SAMPLES = 8
Row = dict[str, Any]


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    jax.block_until_ready(arguments)
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began


def timing(samples: list[float], worlds: int = 1) -> Row:
    """The summary of samples in seconds. `--compare` looks for these in a row."""
    ms = 1e3 * np.array(samples)
    summary = {"median_ms": np.median(ms), "mean_ms": ms.mean(), "max_ms": ms.max()}
    summary |= {f"p{share}_ms": np.percentile(ms, share) for share in (10, 90, 95)}
    summary |= {"env_fps": 1e3 * worlds / np.median(ms)}
    return {name: float(value) for name, value in summary.items()} | {"samples_ms": ms.tolist()}


def paired_ratio(slow: list[float], fast: list[float]) -> float:
    """The median of the ratios of samples taken in turn, which a noisy machine moves least."""
    return float(np.median(np.divide(slow, fast)))


def unit(image: Any) -> np.ndarray:
    image = np.asarray(image)
    return image / 255 if image.dtype == np.uint8 else image.astype(float)


def psnr(a: Any, b: Any) -> float:
    return float(-10 * np.log10(max(np.mean((unit(a) - unit(b)) ** 2), 1e-12)))


def status(passed: Any) -> str:
    return "pass" if passed else "fail"


class Unavailable(RuntimeError):
    """A reference or a peer cannot run on this machine."""


def peer(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unavailable(f'{error.name or module} is not installed; pip install "mjxsim[peers]"') from None
