"""Bar charts of the HTML report."""

import io
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.measure import Row
from bench.report import tables

_GROUP_HEIGHT = 0.8  # of one row's bars together, where rows are 1 apart
_LOG_SCALE_RATIO = 30  # of the longest bar to the shortest, above which the axis is logarithmic


class _Chart(NamedTuple):
    unit: str
    series: dict[str, str]  # each legend entry, and the dotted path of its value in a row


_CHARTS = {
    "throughput": _Chart("a second", {"frames": "render.env_fps", "steps": "step.env_fps"}),
    "frames": _Chart("frames a second", {"": "render.env_fps"}),
    "gaussians": _Chart("images a second", {"": "images_per_s"}),
    "ppo_step": _Chart("ms", {"ours": "ours.median_ms", "peer": "theirs.median_ms"}),
    "peer": _Chart("ms a frame", {"ours": "ours.median_ms", "Warp": "mujoco_warp.median_ms"}),
    "rl": _Chart("times faster than the better of eager and compiled TorchRL", {"": "speedup"}),
    "visual_gate": _Chart("PSNR of the worst view, dB", {"": "rgb_psnr_db"}),
}


def png(section: str, rows: list[Row]) -> bytes | None:
    """Draw a section's chart, or None if it has no chart or no row with figures."""
    rows = [row for row in rows if "reason" not in row and not row.get("emulated")]
    if section not in _CHARTS or not rows:
        return None
    chart = _CHARTS[section]
    series = {name: [tables.lookup(row, path) for row in rows] for name, path in chart.series.items()}
    file = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(8, 0.9 + 0.2 * len(rows) * len(series)), layout="constrained")
        _draw_bars(figure.subplots(), _labels(rows), series, chart.unit)
        figure.savefig(file, format="png", dpi=110)
    return file.getvalue()


def _draw_bars(axes: Axes, labels: list[str], series: dict[str, list[float]], unit: str) -> None:
    bar_height = _GROUP_HEIGHT / len(series)
    for index, (name, values) in enumerate(series.items()):
        offset = (index + 0.5) * bar_height - _GROUP_HEIGHT / 2
        bars = axes.barh([row + offset for row in range(len(labels))], values, bar_height, label=name)
        axes.bar_label(bars, [tables.text(float(value)) for value in values], padding=2, fontsize="x-small")
    axes.set_yticks(range(len(labels)), labels, fontsize="small")
    axes.set(xlabel=unit, ylim=(len(labels) - 0.5, -0.5))
    axes.margins(x=0.1)
    lengths = [value for values in series.values() for value in values]
    if max(lengths) > _LOG_SCALE_RATIO * min(lengths):
        axes.set_xscale("log")
    if len(series) > 1:
        axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _labels(rows: list[Row]) -> list[str]:
    """Label each row by the first setting that varies, and by any others that differ from the first row's."""
    configs = [row["config"] for row in rows]
    first = configs[0]
    varying = [name for name in first if any(config.get(name) != first[name] for config in configs)]
    always_shown = (varying or list(first))[:1]
    labels = []
    for config in configs:
        shown = {name: value for name, value in config.items() if name in always_shown or value != first.get(name)}
        labels.append(tables.settings(shown))
    return labels
