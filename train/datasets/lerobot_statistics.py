"""Statistics by which LeRobot normalises a dataset, kept in constant memory."""

import numpy as np

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_SAMPLED_ROWS = 5000  # at most
_LEVELS = np.arange(256) / 255

Summary = dict[str, list]  # JSON: each statistic of one feature


class VectorStatistics:
    """Of rows (N, size). Quantiles are of an even sample of the rows, once there are many."""

    def __init__(self, size: int) -> None:
        self._count = 0
        self._mean = np.zeros(size)
        self._squared_deviations = np.zeros(size)
        self._least = np.full(size, np.inf)
        self._most = np.full(size, -np.inf)
        self._sample = np.zeros((0, size))
        self._stride = 1

    def add(self, rows: np.ndarray) -> "VectorStatistics":
        rows = rows.astype(float)
        total = self._count + len(rows)
        shift = rows.mean(0) - self._mean
        self._squared_deviations += len(rows) * (rows.var(0) + shift**2 * self._count / total)
        self._mean += shift * len(rows) / total
        self._least = np.minimum(self._least, rows.min(0))
        self._most = np.maximum(self._most, rows.max(0))

        # At random, since a fixed stride could meet every episode at the same steps.
        rng = np.random.default_rng(total)
        self._sample = np.concatenate([self._sample, rows[rng.integers(self._stride, size=len(rows)) == 0]])
        if len(self._sample) > _SAMPLED_ROWS:
            self._sample = self._sample[rng.random(len(self._sample)) < 0.5]
            self._stride *= 2
        self._count = total
        return self

    def summary(self) -> Summary:
        values = {
            "min": self._least,
            "max": self._most,
            "mean": self._mean,
            "std": np.sqrt(self._squared_deviations / self._count),
            **dict(zip(_QUANTILES, np.quantile(self._sample, list(_QUANTILES.values()), axis=0), strict=True)),
        }
        return {name: value.tolist() for name, value in values.items()} | {"count": [self._count]}


class PictureStatistics:
    """Of each colour of pictures, from 0 to 1."""

    def __init__(self) -> None:
        self._count = 0
        self._histograms = np.zeros((3, len(_LEVELS)), np.int64)

    def add(self, picture: np.ndarray) -> np.ndarray:
        """Count a picture (height, width, 3) of bytes, and pass it on."""
        self._count += 1
        self._histograms += [np.bincount(colour, minlength=len(_LEVELS)) for colour in picture.reshape(-1, 3).T]
        return picture

    def merge(self, other: "PictureStatistics") -> None:
        self._count += other._count
        self._histograms += other._histograms

    def summary(self) -> Summary:
        shares = self._histograms / self._histograms.sum(1, keepdims=True)
        mean = shares @ _LEVELS
        values = {
            "min": np.where(shares > 0, _LEVELS, 1).min(1),
            "max": np.where(shares > 0, _LEVELS, 0).max(1),
            "mean": mean,
            "std": np.sqrt((shares * (_LEVELS - mean[:, None]) ** 2).sum(1)),
            **{name: _LEVELS[(shares.cumsum(1) >= share).argmax(1)] for name, share in _QUANTILES.items()},
        }
        return {name: value.reshape(3, 1, 1).tolist() for name, value in values.items()} | {"count": [self._count]}
