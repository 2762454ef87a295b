"""`mjxsim train plot`."""

from collections.abc import Sequence
from pathlib import Path

import train
from train.run import DEFAULT_CURVES


def plot(*runs: Path, key: Sequence[str] = DEFAULT_CURVES, out: Path = Path("curves.png")) -> None:
    """Draw learning curves: the mean over seeds, in a band from the least to the most.

    Args:
        runs: The runs' folders.
        key: A key of metrics.jsonl, which gets a panel. Repeat it for more.
        out: The figure: a .png, .svg or .pdf.
    """
    train.plot(runs, out, key)
    print(f"wrote {out}")
