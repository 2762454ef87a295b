"""Types for code that works on NumPy and JAX arrays alike."""

from typing import TypeAlias, TypeVar

import jax
import numpy as np

# Scenes are built on the host as NumPy arrays, and the same records hold JAX arrays once they are on a device.
Array: TypeAlias = np.ndarray | jax.Array
ArrayT = TypeVar("ArrayT", bound=Array)
