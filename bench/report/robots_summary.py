"""Sweep over Menagerie in a few lines."""

import collections

import numpy as np

from bench.report import Results, tables

SECTION = "robots_summary"
# Each line's name, and the section and key of its figure.
_FIGURES = {
    "error in qpos after 25 steps": ("robots", "error"),
    "C's own sensitivity": ("robots", "sensitivity"),
    "poses of 8 from which C blows up": ("robots", "blow_ups"),
    "time, as a ratio to C's": ("robots", "times_c"),
    "first step, s": ("robots", "first_step_s"),
    "picture against OpenGL, dB": ("robot_pictures", "rgb_psnr_db"),
}


def table(results: Results) -> tables.Table:
    """Return the spread of each figure over the scenes. The title counts them by status and by engine."""
    rows = results["robots"]
    statuses = collections.Counter(row["status"] for row in rows)
    engines = collections.Counter(row["physics"] for row in rows if "physics" in row)
    title = f"Menagerie's {len(rows)} scenes ({_counts(statuses)}; engines: {_counts(engines)})"
    lines = []
    for name, (section, key) in _FIGURES.items():
        values = [row[key] for row in results.get(section, []) if key in row]
        if values:
            lines.append([name, *(tables.text(float(value)) for value in np.percentile(values, [0, 50, 100]))])
    return tables.Table(SECTION, title, ["figure", "least", "median", "most"], lines)


def _counts(counter: collections.Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counter.most_common())
