"""Results as tables of text, which the terminal, the HTML report and the docs share."""

import statistics
from typing import Any, NamedTuple

import rich.box
import rich.console
import rich.table
from rich.text import Text

from bench.measure import Row
from bench.report import Results

_WIDTH_IN_A_FILE = 200  # characters


class Section(NamedTuple):
    """How a section's rows are shown. Their config comes before these columns, and their status after."""

    title: str
    columns: dict[str, str]  # each heading, and the key of its figure; dots lead into dicts, as in "render.env_fps"


class Table(NamedTuple):
    """Table that is ready to print. `cells` has a list for each line."""

    section: str
    title: str
    headings: list[str]
    cells: list[list[str]]


# In the order in which they are shown.
SECTIONS = {
    "kernels": Section("The CUDA kernels against their stored picture", {}),
    "visual_gate": Section(
        "Visual gate, the worst of 8 views",
        {
            "IoU": "foreground_iou",
            "PSNR, dB": "rgb_psnr_db",
            "foreground error": "foreground_mae_255",
            "background error": "background_mae_255",
        },
    ),
    "physics_gate": Section(
        "Physics gate, against C MuJoCo",
        {"arm, rad": "arm_max_error_rad", "bottle, m": "bottle_position_error_m", "qpos": "qpos_max_error"},
    ),
    "isolation": Section(
        "Isolation",
        {
            "target moves": "motion_changes_target_image",
            "others exact": "motion_leaves_other_images_exact",
            "reset exact": "reset_restores_target_image_exact",
        },
    ),
    "residency": Section(
        "Residency", {"host transfers": "host_transfers_per_step", "compiles": "compiles_after_warmup"}
    ),
    "throughput": Section(
        "Throughput",
        {
            "frames/s": "render.env_fps",
            "steps/s": "step.env_fps",
            "physics, ms": "physics.median_ms",
            "MiB": "peak_memory_mib",
            "device MiB": "peak_device_memory_mib",
            "qualified": "qualified",
        },
    ),
    "frames": Section(
        "Rendering on a card; gsplat draws exact splats alone",
        {
            "frames/s": "render.env_fps",
            "ours is faster by": "speedup",
            "PSNR to ours, dB": "psnr_to_peer_db",
            "device MiB": "peak_device_memory_mib",
            "qualified": "qualified",
        },
    ),
    "startup": Section(
        "Training from an empty cache",
        {"first iteration, s": "first_iteration_s", "90% success, s": "learned_s", "steps": "steps"},
    ),
    "gaussians": Section(
        "Gaussian sweep: splats alone at 320x200",
        {
            "images/s": "images_per_s",
            "MiB": "peak_memory_mib",
            "device MiB": "peak_device_memory_mib",
            "PSNR, dB": "psnr_db",
            "mean error": "mae_255",
            "max error": "max_error_255",
        },
    ),
    "ppo_step": Section(
        "One PPO step on one thread",
        {
            "ours, ms": "ours.median_ms",
            "peer, ms": "theirs.median_ms",
            "ratio": "speedup",
            "loss error": "loss_max_abs",
            "sum of squares error": "parameter_sumsq_relative",
        },
    ),
    "on_policy": Section(
        "On-policy diagnostics of reach",
        {
            "log-probability gap": "train/train_rollout_logprob_abs_diff",
            "rollout KL": "train/train_rollout_kl",
            "ppo_kl": "train/ppo_kl",
            "clipped": "train/pg_clipfrac",
            "grad norm": "train/grad_norm",
            "steps/s": "iteration.env_fps",
        },
    ),
    "gsplat": Section(
        "Projection and SH against gsplat's torch code",
        {
            "centre, px": "means2d_max_error_px",
            "conic, relative": "conic_max_relative_error",
            "colour": "color_max_error",
            "ours, ms": "ours.median_ms",
            "gsplat, ms": "gsplat.median_ms",
        },
    ),
    "peer": Section(
        "Rendering beside MuJoCo-Warp, one core each",
        {
            "ours, ms": "ours.median_ms",
            "Warp, ms": "mujoco_warp.median_ms",
            "ratio": "speedup",
            "qualified": "qualified",
        },
    ),
    "detail": Section(
        "The default against the true picture, over 16 views",
        {"PSNR, dB": "overall_psnr_db", "worst view, dB": "worst_psnr_db"},
    ),
    "antialiasing": Section(
        "Anti-aliasing, dB against a downsized 1024 px picture",
        {
            "samples=1": "samples_1_psnr_db",
            "samples=2": "samples_2_psnr_db",
            "samples=3": "samples_3_psnr_db",
            "samples=4": "samples_4_psnr_db",
        },
    ),
    "growth": Section(
        "Larger scenes",
        {
            "time a frame, ratio": "ratio",
            "build, s": "build_s",
            "grown build, s": "grown_build_s",
            "PSNR, dB": "grown_worst_psnr_db",
        },
    ),
    "tenfold": Section(
        "Ten times the load, in 4 GiB",
        {
            "set-up, s": "ready_s",
            "physics, ms": "physics.median_ms",
            "rendering, ms": "render.median_ms",
            "MiB": "peak_memory_mib",
        },
    ),
    "rooms": Section("A hidden room", {"time a frame, ratio": "ratio"}),
    "scans": Section(
        "What touching a scan costs, on one core",
        {
            "geoms": "geoms",
            "engine": "physics",
            "with, ms a world": "with_ms",
            "without, ms a world": "without_ms",
            "ratio": "ratio",
        },
    ),
    "waits": Section(
        "Waits, in seconds, with an empty cache and again",
        {
            "first": "cold_s",
            "again": "warm_s",
            "then steps/s": "steps_per_second",
            "most of the first": "cold_parts",
            "most of the second": "warm_parts",
        },
    ),
    "cores": Section("All cores against one", {"ratio": "speedup"}),
    "engines": Section(
        "Physics beside C MuJoCo, microseconds per world and substep",
        {"ours": "us_per_world_step", "C": "c_us_per_world_step", "ratio": "times_c"},
    ),
    "robots": Section(
        'Menagerie under physics="auto", beside C MuJoCo on one core',
        {
            "engine": "physics",
            "contacts": "contacts",
            "poses that blow up": "blow_ups",
            "error": "error",
            "C's sensitivity": "sensitivity",
            "C, microseconds": "c_us_per_world_step",
            "ratio": "times_c",
            "first step, s": "first_step_s",
        },
    ),
    "robot_pictures": Section("Menagerie against OpenGL", {"IoU": "foreground_iou", "PSNR, dB": "rgb_psnr_db"}),
    "rl": Section(
        "Beside TorchRL, one core each",
        {
            "error": "error",
            "ours, ms": "ours.median_ms",
            "ops/s": "ours.env_fps",
            "eager, ms": "eager.median_ms",
            "compiled, ms": "compiled.median_ms",
            "ratio": "speedup",
        },
    ),
    "footprint": Section(
        "XLA's plan on CUDA",
        {
            "arguments, GiB": "argument_gib",
            "results, GiB": "output_gib",
            "scratch, GiB": "temp_gib",
            "total, GiB": "total_gib",
            "host callbacks": "host_callbacks",
            "launches": "launches",
            "kernels": "kernels",
        },
    ),
}
_LAST_COLUMNS = {"status": "status", "note": "reason"}


def from_results(results: Results) -> list[Table]:
    """Make a table for each section that has rows."""
    return [table(section, results[section]) for section in SECTIONS if results.get(section)]


def table(section: str, rows: list[Row]) -> Table:
    """Make one section's table. Settings that all rows share go in the title, and empty columns are left out."""
    layout = SECTIONS.get(section, Section(section, {}))
    columns: dict[str, list[str]] = {}
    shared = []
    for name in dict.fromkeys(name for row in rows for name in row["config"]):
        cells = [text(row["config"].get(name)) for row in rows]
        if len(rows) > 1 and len(set(cells)) == 1:
            shared.append(f"{name} {cells[0]}")
        else:
            columns[name] = cells
    for heading, path in (layout.columns | _LAST_COLUMNS).items():
        columns[heading] = [text(lookup(row, path)) for row in rows]
    columns = {heading: cells for heading, cells in columns.items() if set(cells) - {"", "measured"}}

    title = layout.title
    if shared:
        title += f" ({', '.join(shared)})"
    if section == "rl":
        title += _speedup_summary(rows)
    lines = [list(cells) for cells in zip(*columns.values(), strict=True)]
    return Table(section, title, list(columns), lines)


def line(section: str, row: Row) -> str:
    """Make one row on one line, to show progress."""
    single = table(section, [row])
    pairs = zip(single.headings, single.cells[0], strict=True)
    figures = [f"{heading} {cell}" for heading, cell in pairs if heading != "status"]
    return f"{row['status']:9}{section}: {'; '.join(figures)}"


def show(tables: list[Table]) -> None:
    """Print tables."""
    console = rich.console.Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    for one in tables:
        columns = [rich.table.Column(Text(heading), overflow="fold") for heading in one.headings]
        drawn = rich.table.Table(*columns, box=rich.box.SIMPLE_HEAD, show_edge=False)
        for cells in one.cells:
            drawn.add_row(*map(Text, cells))
        console.print(Text(f"\n{one.title}", "bold"), drawn)


def text(value: object) -> str:
    """Format a value as a cell shows it. Most floats get three significant digits."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if 0.99 < value < 1:  # an IoU, which three digits would round to 1
        return f"{value:.5f}"
    if 1e3 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def settings(config: Row) -> str:
    """Format a row's config as text, such as "worlds 64, lod yes"."""
    return ", ".join(f"{name} {text(value)}" for name, value in config.items())


def lookup(row: Row, path: str) -> Any:
    """Return the value at a dotted path into a row, or None if there is none."""
    value: Any = row
    for key in path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _speedup_summary(rows: list[Row]) -> str:
    speedups = {row["config"]["name"]: row["speedup"] for row in rows if "speedup" in row}
    if not speedups:
        return ""
    mean = statistics.geometric_mean(speedups.values())
    not_faster = [name for name, speedup in speedups.items() if speedup <= 1]
    return f". Geometric mean of the ratios {mean:.3g}; not faster in: {'; '.join(not_faster) or 'none'}"
