"""The report's plots."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bench import tables
from bench.measure import Row


def _bars(axes: Any, labels: list[str], series: dict[str, list[float]], unit: str) -> None:
    for place, (name, values) in enumerate(series.items()):
        places = [row + 0.8 * (place + 0.5) / len(series) - 0.4 for row in range(len(labels))]
        bars = axes.barh(places, values, 0.8 / len(series), label=name)
        axes.bar_label(bars, [tables.text(float(value)) for value in values], padding=2, fontsize="x-small")
    axes.set_yticks(range(len(labels)), labels, fontsize="small")
    axes.set(xlabel=unit, ylim=(len(labels) - 0.5, -0.5))
    axes.margins(x=0.1)
    if max(map(max, series.values())) > 30 * min(map(min, series.values())):
        axes.set_xscale("log")
    if len(series) > 1:
        axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _labels(rows: list[Row]) -> list[str]:
    """What sets each row apart from the first."""
    first = rows[0]["config"]
    varying = [name for name in first if any(row["config"].get(name) != first[name] for row in rows)] or list(first)[:1]
    apart = [[n for n in row["config"] if n in varying[:1] or row["config"][n] != first.get(n)] for row in rows]
    return [
        tables.settings({"config": {n: row["config"][n] for n in own}}) for row, own in zip(rows, apart, strict=True)
    ]


_Series = dict[str, Callable[[Row], float]]
_PLOTS: dict[str, tuple[str, _Series]] = {
    "throughput": ("a second", {"frames": lambda r: r["render"]["env_fps"], "steps": lambda r: r["step"]["env_fps"]}),
    "frames": ("frames a second", {"": lambda r: r["render"]["env_fps"]}),
    "gaussians": ("images a second", {"": lambda r: r["images_per_s"]}),
    "ppo_step": ("ms", {"ours": lambda r: r["ours"]["median_ms"], "peer": lambda r: r["theirs"]["median_ms"]}),
    "peer": ("ms a frame", {"ours": lambda r: r["ours"]["median_ms"], "Warp": lambda r: r["mujoco_warp"]["median_ms"]}),
    "rl": ("times faster than the better of eager and compiled TorchRL", {"": lambda r: r["speedup"]}),
    "visual_gate": ("PSNR of the worst view, dB", {"": lambda r: r["rgb_psnr_db"]}),
}


def png(section: str, rows: list[Row]) -> bytes | None:
    rows = [row for row in rows if "reason" not in row and not row.get("emulated")]
    if section not in _PLOTS or not rows:
        return None
    unit, series = _PLOTS[section]
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((8, 0.9 + 0.2 * len(rows) * len(series)), layout="constrained")
        _bars(figure.subplots(), _labels(rows), {name: list(map(read, rows)) for name, read in series.items()}, unit)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return picture.getvalue()
