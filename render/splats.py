"""Gaussian splats as users hold them."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from render.maths import harmonics, rotations
from render.support.errors import UserError

_ARRAYS = ("means", "quats", "scales", "opacities", "sh")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Splats:
    """N Gaussians, in the frame that the same scene has as a .ply. A pytree of NumPy or JAX arrays."""

    means: Any  # (N, 3)
    quats: Any  # (N, 4), wxyz
    scales: Any  # (N, 3), standard deviations
    opacities: Any  # (N,), 0..1
    sh: Any  # (N, K, 3), K = 1, 4, 9 or 16
    # Trained with a filter that dims splats smaller than a pixel.
    antialiased: bool = dataclasses.field(default=False, metadata={"static": True})

    def __len__(self) -> int:
        return len(self.means)

    def __repr__(self) -> str:
        return f"Splats(means={np.shape(self.means)}, sh={np.shape(self.sh)}, antialiased={self.antialiased})"

    def __getitem__(self, index: Any) -> "Splats":
        """The splats chosen by a mask, indices or a slice."""
        rows = [index] if isinstance(index, int | np.integer) else index
        return jax.tree.map(lambda array: array[np.asarray(rows) if isinstance(rows, list) else rows], self)

    def transform(
        self,
        pos: ArrayLike | Sequence[float] = (0.0, 0.0, 0.0),
        quat: ArrayLike | Sequence[float] = (1.0, 0.0, 0.0, 0.0),
        scale: ArrayLike = 1.0,
    ) -> "Splats":
        """Scale by one factor, then rotate by `quat` (wxyz; the colours turn too), then translate by `pos`."""
        xp = rotations.namespace(self.means, *jax.tree.leaves((pos, quat, scale)))
        shift, turn, factor = (xp.asarray(value, np.float32) for value in (pos, quat, scale))
        if (shift.shape, turn.shape, factor.shape) != ((3,), (4,), ()):
            raise UserError(
                f"transform takes pos (3,), quat (4,) and one scale, not {shift.shape}, {turn.shape} and {factor.shape}"
            )
        if xp is np and not (factor > 0 and turn.any() and np.isfinite([*shift, *turn, factor]).all()):
            raise UserError(f"transform needs finite values, scale > 0 and a non-zero quat; got {pos}, {quat}, {scale}")
        turn = turn / xp.linalg.norm(turn)
        rotation = rotations.to_matrix(turn)
        return dataclasses.replace(
            self,
            means=rotations.apply(rotation, self.means * factor) + shift[None],
            quats=rotations.multiply(turn, self.quats),
            scales=self.scales * factor,
            sh=harmonics.rotate(self.sh, rotation),
        )


def concatenate(parts: Sequence[Splats]) -> Splats:
    """All of `parts` as one, at the highest SH degree among them."""
    if not parts:
        raise UserError("concatenate needs at least one Splats")
    antialiased = 2 * sum(len(p) for p in parts if p.antialiased) > sum(len(p) for p in parts)
    if any(len(p) and p.antialiased != antialiased for p in parts):
        warnings.warn(
            f"only some of these splats are antialiased; the result has antialiased={antialiased}, as most do. "
            "Put them on separate sites to keep both.",
            stacklevel=2,
        )
    count = max(p.sh.shape[1] for p in parts)
    alike = [dataclasses.replace(p, sh=harmonics.pad(p.sh, count), antialiased=antialiased) for p in parts]
    return jax.tree.map(lambda *arrays: rotations.namespace(*arrays).concatenate(arrays), *alike)


def is_traced(splats: Splats) -> bool:
    """Whether the values are unknown because they are being differentiated or compiled."""
    return any(isinstance(getattr(splats, name), jax.core.Tracer) for name in _ARRAYS)


def finite_rows(splats: Splats) -> np.ndarray:
    """(N,) which splats hold only finite numbers."""
    arrays = [np.asarray(getattr(splats, name)) for name in _ARRAYS]
    return np.all([np.isfinite(a).all(tuple(range(1, a.ndim))) for a in arrays], 0)


def checked(splats: Splats, owner: str) -> Splats:
    """`splats` in float32, or a ValueError that names `owner` and what is wrong."""
    if not isinstance(splats, Splats):
        raise UserError(f"{owner}: expected Splats, got {type(splats).__name__}; read files with render.load_splats")
    xp = jax.numpy if is_traced(splats) else np
    splats = dataclasses.replace(splats, **{name: xp.asarray(getattr(splats, name), np.float32) for name in _ARRAYS})
    n = splats.means.shape[0] if splats.means.ndim else 0
    shapes: list[Any] = [[(n, 3)], [(n, 4)], [(n, 3)], [(n,)], [(n, count, 3) for count in harmonics.COUNTS]]
    for name, allowed in zip(_ARRAYS, shapes, strict=True):
        if (shape := getattr(splats, name).shape) not in allowed:
            raise UserError(f"{owner}: {name} has shape {shape}, expected {' or '.join(map(str, allowed))}")
    if xp is np:
        if bad := int((~finite_rows(splats)).sum()):
            raise UserError(f"{owner}: {bad} of {n} splats hold NaN or infinity; drop them with splats[mask]")
        if (splats.scales < 0).any():
            raise UserError(f"{owner}: scales are negative; give standard deviations, not their logarithms")
        if ((splats.opacities < 0) | (splats.opacities > 1)).any():
            raise UserError(f"{owner}: opacities lie outside 0..1; give probabilities, not logits")
    return splats
