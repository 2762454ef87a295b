"""The results as tables of text, which the terminal, the HTML report and the docs share."""

import statistics
from typing import Any, NamedTuple

import rich.box
import rich.console
import rich.table
from rich.text import Text

from bench.measure import Row
from bench.report import Results

_WIDTH_IN_A_FILE = 200  # characters


class Column(NamedTuple):
    """A column of figures. `path` is a key of the row; dots lead into nested dicts, as in "render.env_fps"."""

    heading: str
    path: str


class Section(NamedTuple):
    """How a section's rows are shown. Their config comes before these columns, and their status after."""

    title: str
    columns: list[Column]


class Table(NamedTuple):
    """A table that is ready to print. `cells` has a list for each line."""

    section: str
    title: str
    headings: list[str]
    cells: list[list[str]]


# In the order in which they are shown.
SECTIONS = {
    "kernels": Section("The CUDA kernels against their stored picture", []),
    "visual_gate": Section(
        "Visual gate, the worst of 8 views",
        [
            Column("IoU", "foreground_iou"),
            Column("PSNR, dB", "rgb_psnr_db"),
            Column("foreground error", "foreground_mae_255"),
            Column("background error", "background_mae_255"),
        ],
    ),
    "physics_gate": Section(
        "Physics gate, against C MuJoCo",
        [
            Column("arm, rad", "arm_max_error_rad"),
            Column("bottle, m", "bottle_position_error_m"),
            Column("qpos", "qpos_max_error"),
        ],
    ),
    "isolation": Section(
        "Isolation",
        [
            Column("target moves", "motion_changes_target_image"),
            Column("others exact", "motion_leaves_other_images_exact"),
            Column("reset exact", "reset_restores_target_image_exact"),
        ],
    ),
    "residency": Section(
        "Residency", [Column("host transfers", "host_transfers_per_step"), Column("compiles", "compiles_after_warmup")]
    ),
    "throughput": Section(
        "Throughput",
        [
            Column("frames/s", "render.env_fps"),
            Column("steps/s", "step.env_fps"),
            Column("physics, ms", "physics.median_ms"),
            Column("MiB", "peak_memory_mib"),
            Column("device MiB", "peak_device_memory_mib"),
            Column("qualified", "qualified"),
        ],
    ),
    "frames": Section(
        "Rendering on a card; gsplat draws exact splats alone",
        [
            Column("frames/s", "render.env_fps"),
            Column("ours is faster by", "speedup"),
            Column("PSNR to ours, dB", "psnr_to_peer_db"),
            Column("device MiB", "peak_device_memory_mib"),
            Column("qualified", "qualified"),
        ],
    ),
    "startup": Section(
        "Training from an empty cache",
        [
            Column("first iteration, s", "first_iteration_s"),
            Column("90% success, s", "learned_s"),
            Column("steps", "steps"),
        ],
    ),
    "gaussians": Section(
        "Gaussian sweep: splats alone at 320x200",
        [
            Column("images/s", "images_per_s"),
            Column("MiB", "peak_memory_mib"),
            Column("device MiB", "peak_device_memory_mib"),
            Column("PSNR, dB", "psnr_db"),
            Column("mean error", "mae_255"),
            Column("max error", "max_error_255"),
        ],
    ),
    "ppo_step": Section(
        "One PPO step on one thread",
        [
            Column("ours, ms", "ours.median_ms"),
            Column("peer, ms", "theirs.median_ms"),
            Column("ratio", "speedup"),
            Column("loss error", "loss_max_abs"),
            Column("sum of squares error", "parameter_sumsq_relative"),
        ],
    ),
    "on_policy": Section(
        "On-policy diagnostics of reach",
        [
            Column("log-probability gap", "train/train_rollout_logprob_abs_diff"),
            Column("rollout KL", "train/train_rollout_kl"),
            Column("ppo_kl", "train/ppo_kl"),
            Column("clipped", "train/pg_clipfrac"),
            Column("grad norm", "train/grad_norm"),
            Column("steps/s", "iteration.env_fps"),
        ],
    ),
    "gsplat": Section(
        "Projection and SH against gsplat's torch code",
        [
            Column("centre, px", "means2d_max_error_px"),
            Column("conic, relative", "conic_max_relative_error"),
            Column("colour", "color_max_error"),
            Column("ours, ms", "ours.median_ms"),
            Column("gsplat, ms", "gsplat.median_ms"),
        ],
    ),
    "peer": Section(
        "Rendering beside MuJoCo-Warp, one core each",
        [
            Column("ours, ms", "ours.median_ms"),
            Column("Warp, ms", "mujoco_warp.median_ms"),
            Column("ratio", "speedup"),
            Column("qualified", "qualified"),
        ],
    ),
    "detail": Section(
        "The default against the true picture, over 16 views",
        [Column("PSNR, dB", "overall_psnr_db"), Column("worst view, dB", "worst_psnr_db")],
    ),
    "antialiasing": Section(
        "Anti-aliasing, dB against a downsized 1024 px picture",
        [
            Column("samples=1", "samples_1_psnr_db"),
            Column("samples=2", "samples_2_psnr_db"),
            Column("samples=3", "samples_3_psnr_db"),
            Column("samples=4", "samples_4_psnr_db"),
        ],
    ),
    "growth": Section(
        "Larger scenes",
        [
            Column("time a frame, ratio", "ratio"),
            Column("build, s", "build_s"),
            Column("grown build, s", "grown_build_s"),
            Column("PSNR, dB", "grown_worst_psnr_db"),
        ],
    ),
    "tenfold": Section(
        "Ten times the load, in 4 GiB",
        [
            Column("set-up, s", "ready_s"),
            Column("physics, ms", "physics.median_ms"),
            Column("rendering, ms", "render.median_ms"),
            Column("MiB", "peak_memory_mib"),
        ],
    ),
    "rooms": Section("A hidden room", [Column("time a frame, ratio", "ratio")]),
    "scans": Section(
        "What touching a scan costs, on one core",
        [
            Column("geoms", "geoms"),
            Column("engine", "physics"),
            Column("with, ms a world", "with_ms"),
            Column("without, ms a world", "without_ms"),
            Column("ratio", "ratio"),
        ],
    ),
    "cores": Section("All cores against one", [Column("ratio", "speedup")]),
    "engines": Section(
        "Physics beside C MuJoCo, microseconds per world and substep",
        [
            Column("ours", "us_per_world_step"),
            Column("C", "c_us_per_world_step"),
            Column("ratio", "times_c"),
        ],
    ),
    "robots": Section(
        'Menagerie under physics="auto", beside C MuJoCo on one core',
        [
            Column("engine", "physics"),
            Column("contacts", "contacts"),
            Column("poses that blow up", "blow_ups"),
            Column("error", "error"),
            Column("C's sensitivity", "sensitivity"),
            Column("C, microseconds", "c_us_per_world_step"),
            Column("ratio", "times_c"),
            Column("first step, s", "first_step_s"),
        ],
    ),
    "robot_pictures": Section(
        "Menagerie against OpenGL", [Column("IoU", "foreground_iou"), Column("PSNR, dB", "rgb_psnr_db")]
    ),
    "rl": Section(
        "Beside TorchRL, one core each",
        [
            Column("error", "error"),
            Column("ours, ms", "ours.median_ms"),
            Column("ops/s", "ours.env_fps"),
            Column("eager, ms", "eager.median_ms"),
            Column("compiled, ms", "compiled.median_ms"),
            Column("ratio", "speedup"),
        ],
    ),
    "footprint": Section(
        "XLA's plan on CUDA",
        [
            Column("arguments, GiB", "argument_gib"),
            Column("results, GiB", "output_gib"),
            Column("scratch, GiB", "temp_gib"),
            Column("total, GiB", "total_gib"),
            Column("host callbacks", "host_callbacks"),
            Column("launches", "launches"),
        ],
    ),
}
_LAST_COLUMNS = [Column("status", "status"), Column("note", "reason")]


def from_results(results: Results) -> list[Table]:
    """A table for each section that has rows."""
    return [table(section, results[section]) for section in SECTIONS if results.get(section)]


def table(section: str, rows: list[Row]) -> Table:
    """One section's table. Settings that all rows share go in the title, and empty columns are left out."""
    layout = SECTIONS.get(section, Section(section, []))
    columns: dict[str, list[str]] = {}
    shared = []
    for name in dict.fromkeys(name for row in rows for name in row["config"]):
        cells = [text(row["config"].get(name)) for row in rows]
        if len(rows) > 1 and len(set(cells)) == 1:
            shared.append(f"{name} {cells[0]}")
        else:
            columns[name] = cells
    for column in layout.columns + _LAST_COLUMNS:
        columns[column.heading] = [text(lookup(row, column.path)) for row in rows]
    columns = {heading: cells for heading, cells in columns.items() if set(cells) - {"", "measured"}}

    title = layout.title
    if shared:
        title += f" ({', '.join(shared)})"
    if section == "rl":
        title += _speedup_summary(rows)
    lines = [list(cells) for cells in zip(*columns.values(), strict=True)]
    return Table(section, title, list(columns), lines)


def line(section: str, row: Row) -> str:
    """One row on one line, to show progress."""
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
    """A value as a cell shows it. Most floats get three significant digits."""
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
    """A row's config as text, such as "worlds 64, lod yes"."""
    return ", ".join(f"{name} {text(value)}" for name, value in config.items())


def lookup(row: Row, path: str) -> Any:
    """The value at a dotted path into a row, or None if there is none."""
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
