"""Gaussian splats as users hold them: the Splats record, its operations and its checks."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from render.common.errors import UserError
from render.maths import harmonics, rotations

_ARRAY_FIELDS = ("means", "quats", "scales", "opacities", "sh")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Splats:
    """N 3D Gaussians, in the frame that the same scene has as a .ply. A pytree of NumPy or JAX arrays.

    Attributes:
        means: (N, 3) centres. A renderer takes them as metres in the frame of the site that carries them.
        quats: (N, 4) rotations, as wxyz quaternions.
        scales: (N, 3) standard deviations along each splat's own axes, in the units of `means`; not logarithms.
        opacities: (N,) from 0 to 1; not logits.
        sh: (N, K, 3) spherical harmonic coefficients of red, green and blue, where K is 1, 4, 9 or 16. The base
            colour is `0.5 + 0.2821 * sh[:, 0]`.
        antialiased: Whether they were trained with a filter that dims splats smaller than a pixel, as in
            Mip-Splatting. It is static under `jax.jit`.
    """

    # Callers know whether they hold NumPy's arrays or JAX's. A union would make each of them prove it.
    means: Any
    quats: Any
    scales: Any
    opacities: Any
    sh: Any
    antialiased: bool = dataclasses.field(default=False, metadata={"static": True})

    def __len__(self) -> int:
        """Return the number of splats.

        Returns:
            N.
        """
        return len(self.means)

    def __repr__(self) -> str:
        return f"Splats(means={np.shape(self.means)}, sh={np.shape(self.sh)}, antialiased={self.antialiased})"

    def __getitem__(self, index: ArrayLike | Sequence[int] | slice) -> "Splats":
        """Choose some of the splats.

        Args:
            index: An (N,) mask, indices, a slice, or one index.

        Returns:
            The chosen splats. One index gives a Splats of length 1.
        """
        if isinstance(index, int | np.integer):
            index = np.asarray([index])
        elif isinstance(index, list):
            index = np.asarray(index)
        return jax.tree.map(lambda array: array[index], self)

    def transform(
        self,
        pos: ArrayLike | Sequence[float] = (0.0, 0.0, 0.0),
        quat: ArrayLike | Sequence[float] = (1.0, 0.0, 0.0, 0.0),
        scale: ArrayLike = 1.0,
    ) -> "Splats":
        """Scale the splats about the origin, then rotate them about it, then translate them.

        Args:
            pos: (3,) the translation, in the units after scaling.
            quat: (4,) the rotation, as a wxyz quaternion of any length. View-dependent colours turn with it.
            scale: One positive factor, for `means` and `scales`.

        Returns:
            New splats: NumPy arrays if these and all arguments are, and otherwise JAX arrays.
        """
        xp = rotations.namespace(self.means, *jax.tree.leaves((pos, quat, scale)))
        translation = xp.asarray(pos, np.float32)
        wxyz = xp.asarray(quat, np.float32)
        factor = xp.asarray(scale, np.float32)
        if translation.shape != (3,) or wxyz.shape != (4,) or factor.shape != ():
            given = f"{translation.shape}, {wxyz.shape} and {factor.shape}"
            raise UserError(f"transform takes pos (3,), quat (4,) and one scale, not {given}")
        if xp is np and not (factor > 0 and wxyz.any() and np.isfinite([*translation, *wxyz, factor]).all()):
            raise UserError(f"transform needs finite values, scale > 0 and a non-zero quat; got {pos}, {quat}, {scale}")

        wxyz = wxyz / xp.linalg.norm(wxyz)
        rotation = rotations.to_matrix(wxyz)
        return dataclasses.replace(
            self,
            means=rotations.apply(rotation, self.means * factor) + translation[None],
            quats=rotations.multiply(wxyz, self.quats),
            scales=self.scales * factor,
            sh=harmonics.rotate(self.sh, rotation),
        )


def concatenate(parts: Sequence[Splats]) -> Splats:
    """Join several sets of splats into one.

    Args:
        parts: At least one Splats. They may differ in SH degree.

    Returns:
        All of the splats in order, at the highest SH degree among them. If only some are antialiased, the result is
        as most of its splats were, with a warning.
    """
    if not parts:
        raise UserError("concatenate needs at least one Splats")
    total = sum(len(part) for part in parts)
    antialiased = sum(len(part) for part in parts if part.antialiased) > total / 2
    if any(len(part) > 0 and part.antialiased != antialiased for part in parts):
        warnings.warn(
            f"only some of these splats are antialiased; the result has antialiased={antialiased}, as most do. "
            "Put them on separate sites to keep both.",
            stacklevel=2,
        )
    count = max(part.sh.shape[1] for part in parts)
    padded = [dataclasses.replace(part, sh=harmonics.pad(part.sh, count), antialiased=antialiased) for part in parts]
    return jax.tree.map(lambda *arrays: rotations.namespace(*arrays).concatenate(arrays), *padded)


def is_traced(splats: Splats) -> bool:
    """Tell whether the values are unknown because they are being differentiated or compiled."""
    return any(isinstance(getattr(splats, name), jax.core.Tracer) for name in _ARRAY_FIELDS)


def finite_rows(splats: Splats) -> np.ndarray:
    """Return (N,) which splats hold only finite numbers."""
    finite = np.ones(len(splats), bool)
    for name in _ARRAY_FIELDS:
        array = np.asarray(getattr(splats, name))
        finite &= np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
    return finite


def checked(splats: Splats, owner: str) -> Splats:
    """Convert `splats` to float32, or raise a UserError that names `owner`. Traced values are not checked."""
    if not isinstance(splats, Splats):
        raise UserError(f"{owner}: expected Splats, got {type(splats).__name__}; read files with render.load_splats")
    splats = _in_float32(splats, owner)
    _check_shapes(splats, owner)
    if not is_traced(splats):
        _check_values(splats, owner)
    return splats


def _in_float32(splats: Splats, owner: str) -> Splats:
    xp = jnp if is_traced(splats) else np
    arrays = {}
    for name in _ARRAY_FIELDS:
        try:
            arrays[name] = xp.asarray(getattr(splats, name), np.float32)
        except (TypeError, ValueError):
            raise UserError(f"{owner}: {name} is not an array of numbers") from None
    return dataclasses.replace(splats, **arrays)


def _check_shapes(splats: Splats, owner: str) -> None:
    n = len(splats) if splats.means.ndim else 0
    allowed_shapes: dict[str, list[tuple[int, ...]]] = {
        "means": [(n, 3)],
        "quats": [(n, 4)],
        "scales": [(n, 3)],
        "opacities": [(n,)],
        "sh": [(n, count, 3) for count in harmonics.COUNTS],
    }
    for name, allowed in allowed_shapes.items():
        shape = getattr(splats, name).shape
        if shape not in allowed:
            raise UserError(f"{owner}: {name} has shape {shape}, expected {' or '.join(map(str, allowed))}")


def _check_values(splats: Splats, owner: str) -> None:
    not_finite = np.count_nonzero(~finite_rows(splats))
    if not_finite:
        raise UserError(
            f"{owner}: {not_finite} of {len(splats)} splats hold NaN or infinity; drop them with splats[mask]"
        )
    if (splats.scales < 0).any():
        raise UserError(f"{owner}: scales are negative; give standard deviations, not their logarithms")
    if (splats.opacities < 0).any() or (splats.opacities > 1).any():
        raise UserError(f"{owner}: opacities lie outside 0..1; give probabilities, not logits")
