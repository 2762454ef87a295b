"""Kernels' generated headers. `python -m render.backends.headers` writes them from records.py."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from render.backends import records

_FOLDER = Path(__file__).parent
_NOTICE = "// Generated from render/backends/records.py by `python -m render.backends.headers`. Do not edit."


def generate() -> dict[Path, str]:
    """Make the text of each header, by its path."""
    return {
        # The shared header lies with the CUDA kernels, since those ship in the wheel for NVRTC to compile.
        _FOLDER / "gpu/kernels/records.cuh": _shared_header(),
        _FOLDER / "gpu/kernels/call.cuh": _gpu_header(),
        _FOLDER / "cpu/src/call.h": _cpu_header(),
    }


def _shared_header() -> str:
    return _header(
        "The constants and records of both the cpu and the gpu backend. Vec and Mat must be defined first.",
        _constants(records.CONSTANTS),
        *map(_struct, records.SHARED_STRUCTS),
    )


def _gpu_header() -> str:
    call = [
        "// One chunk of worlds.",
        "struct Call {",
        *_tables(records.SCENE_TABLES + records.WORLD_TABLES, "const "),
        "",
        "  // Results. One that was not asked for has no rows.",
        *(f"  Table<{image.element}> {image.name};" for image in records.IMAGES),
        *_tables([records.GPU_COUNT]),
        "",
        "  // Scratch, which every chunk reuses.",
        *_tables(records.GPU_SCRATCH),
        "",
        f"  {records.SETTINGS.name} settings;",
        "};",
    ]
    return _header(
        "The argument of every kernel. types.cuh includes this, once it has defined Table and the elements.",
        _constants(records.GPU_CONSTANTS),
        call,
    )


def _cpu_header() -> str:
    return _header(
        "The order of the buffers in the XLA call.",
        _enum("Input", [*(table.name for table in records.CPU_INPUTS), "inputs"]),
        _enum("Output", [*(f"{image.name}_image" for image in records.IMAGES), "outputs"]),
    )


def _header(summary: str, *blocks: list[str]) -> str:
    opening = [f"// {summary}", _NOTICE, "#pragma once"]
    return "\n\n".join("\n".join(lines) for lines in (opening, *blocks)) + "\n"


def _constants(values: Mapping[str, int | float]) -> list[str]:
    return [
        f"constexpr int {name} = {value};" if isinstance(value, int) else f"constexpr float {name} = {value}f;"
        for name, value in values.items()
    ]


def _struct(struct: records.Struct) -> list[str]:
    lines = [f"struct {struct.name} {{"]
    for name, kind in struct.members.items():
        dimensions = "".join(f"[{length}]" for length in kind.shape)
        lines.append(f"  {kind.name} {name}{dimensions};")
    return [*lines, "};", f"static_assert(sizeof({struct.name}) == 4 * {struct.words});"]


def _tables(tables: Iterable[records.Table], qualifier: str = "") -> list[str]:
    lines = []
    for table in tables:
        if table.note:
            lines.append(f"  // {table.note}")
        lines.append(f"  Table<{qualifier}{table.element}> {table.name};")
    return lines


def _enum(name: str, items: Iterable[str]) -> list[str]:
    return [f"enum {name} {{", *(f"  k{item.title().replace('_', '')}," for item in items), "};"]


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text, encoding="utf-8")
