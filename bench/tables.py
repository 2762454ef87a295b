"""The results as tables of text, which the terminal, the report and the docs share."""

import statistics
from typing import Any, NamedTuple

import rich.box
import rich.console
import rich.table
from rich.text import Text

from bench.measure import Row
from bench.report import Results

# Each section's title, then its columns as heading=path, where a path's dots lead into the row.
_SECTIONS = {
    "kernels": "The CUDA kernels against their stored picture",
    "visual_gate": "Visual gate, the worst of 8 views|IoU=foreground_iou|PSNR, dB=rgb_psnr_db"
    "|foreground error=foreground_mae_255|background error=background_mae_255",
    "physics_gate": "Physics gate, against C MuJoCo|arm, rad=arm_max_error_rad|bottle, m=bottle_position_error_m"
    "|qpos=qpos_max_error",
    "isolation": "Isolation|target moves=motion_changes_target_image|others exact=motion_leaves_other_images_exact"
    "|reset exact=reset_restores_target_image_exact",
    "residency": "Residency|host transfers=host_transfers_per_step|compiles=compiles_after_warmup",
    "throughput": "Throughput|frames/s=render.env_fps|steps/s=step.env_fps|physics, ms=physics.median_ms"
    "|MiB=peak_memory_mib"
    "|device MiB=peak_device_memory_mib|qualified=qualified",
    "frames": "Rendering on a card; gsplat draws exact splats alone|frames/s=render.env_fps|ours is faster by=speedup"
    "|PSNR to ours, dB=psnr_to_peer_db|device MiB=peak_device_memory_mib|qualified=qualified",
    "startup": "Training from an empty cache|first iteration, s=first_iteration_s|90% success, s=learned_s|steps=steps",
    "gaussians": "Gaussian sweep: splats alone at 320x200|images/s=images_per_s|MiB=peak_memory_mib"
    "|device MiB=peak_device_memory_mib|PSNR, dB=psnr_db|mean error=mae_255|max error=max_error_255",
    "ppo_step": "One PPO step on one thread|ours, ms=ours.median_ms|peer, ms=theirs.median_ms|ratio=speedup"
    "|loss error=loss_max_abs|sum of squares error=parameter_sumsq_relative",
    "on_policy": "On-policy diagnostics of reach|log-probability gap=train/train_rollout_logprob_abs_diff"
    "|rollout KL=train/train_rollout_kl|ppo_kl=train/ppo_kl|clipped=train/pg_clipfrac|grad norm=train/grad_norm"
    "|steps/s=iteration.env_fps",
    "gsplat": "Projection and SH against gsplat's torch code|centre, px=means2d_max_error_px"
    "|conic, relative=conic_max_relative_error|colour=color_max_error|ours, ms=ours.median_ms"
    "|gsplat, ms=gsplat.median_ms",
    "peer": "Rendering beside MuJoCo-Warp, one core each|ours, ms=ours.median_ms|Warp, ms=mujoco_warp.median_ms"
    "|ratio=speedup|qualified=qualified",
    "detail": "Levels of detail against lod=False, the worst of 16 views|PSNR, dB=worst_psnr_db",
    "antialiasing": "Anti-aliasing, dB against a downsized 1024 px picture"
    + "".join(f"|samples={n}=samples_{n}_psnr_db" for n in (1, 2, 3, 4)),
    "growth": "Larger scenes|time a frame, ratio=ratio|build, s=build_s|grown build, s=grown_build_s"
    "|PSNR, dB=grown_worst_psnr_db",
    "tenfold": "Ten times the load, in 4 GiB|set-up, s=ready_s|physics, ms=physics.median_ms"
    "|rendering, ms=render.median_ms|MiB=peak_memory_mib",
    "rooms": "A hidden room|time a frame, ratio=ratio",
    "cores": "All cores against one|ratio=speedup",
    "engines": "Physics beside C MuJoCo, microseconds per world and substep|ours=us_per_world_step"
    "|C=c_us_per_world_step|ratio=times_c",
    "rl": "Beside TorchRL, one core each|error=error|ours, ms=ours.median_ms|ops/s=ours.env_fps"
    "|eager, ms=eager.median_ms|compiled, ms=compiled.median_ms|ratio=speedup",
    "footprint": "XLA's plan on CUDA|arguments, GiB=argument_gib|results, GiB=output_gib"
    "|scratch, GiB=temp_gib|total, GiB=total_gib|host callbacks=host_callbacks",
}


class Table(NamedTuple):
    section: str
    title: str
    headings: list[str]
    cells: list[list[str]]


def text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if 0.99 < value < 1:
        return f"{value:.5f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def settings(row: Row) -> str:
    return ", ".join(f"{name} {text(value)}" for name, value in row["config"].items())


def _at(row: Any, path: str) -> Any:
    for key in path.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def line(section: str, row: Row) -> str:
    """One row by itself."""
    one = table(section, [row])
    cells = [
        f"{heading} {cell}" for heading, cell in zip(one.headings, one.cells[0], strict=True) if heading != "status"
    ]
    return f"{row['status']:9}{section}: {'; '.join(cells)}"


def _summary(rows: list[Row]) -> str:
    if not (ratios := {row["config"]["name"]: row["speedup"] for row in rows if "speedup" in row}):
        return ""
    mean, slower = statistics.geometric_mean(ratios.values()), [name for name, ratio in ratios.items() if ratio <= 1]
    return f". Geometric mean of the ratios {mean:.3g}; not faster in: {'; '.join(slower) or 'none'}"


def table(section: str, rows: list[Row]) -> Table:
    """Settings that all rows share go in the title, and empty columns are left out."""
    title, *figures = _SECTIONS.get(section, section).split("|")
    names = dict.fromkeys(name for row in rows for name in row["config"])
    columns = {name: [text(row["config"].get(name)) for row in rows] for name in names}
    shared = [f"{name} {columns.pop(name)[0]}" for name in names if len(rows) > 1 and len(set(columns[name])) == 1]
    for heading, _, path in (column.rpartition("=") for column in (*figures, "status=status", "note=reason")):
        columns[heading] = [text(_at(row, path)) for row in rows]
    columns = {heading: cells for heading, cells in columns.items() if set(cells) - {"", "measured"}}
    title += f" ({', '.join(shared)})" * bool(shared)
    title += _summary(rows) if section == "rl" else ""
    return Table(section, title, list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)])


def of(results: Results) -> list[Table]:
    return [table(section, results[section]) for section in _SECTIONS if results.get(section)]


def show(tables: list[Table]) -> None:
    console = rich.console.Console()
    console.width = console.width if console.is_terminal else 200
    for one in tables:
        columns = [rich.table.Column(Text(heading), overflow="fold") for heading in one.headings]
        drawn = rich.table.Table(*columns, box=rich.box.SIMPLE_HEAD, show_edge=False)
        for cells in one.cells:
            drawn.add_row(*map(Text, cells))
        console.print(Text(f"\n{one.title}", "bold"), drawn)
