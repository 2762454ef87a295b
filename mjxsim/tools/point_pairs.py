"""Reading pairs of points from a table, as people and spreadsheets save one."""

import codecs
import csv
import re
import unicodedata
from pathlib import Path

import numpy as np

from render.support.errors import UserError

_LIMIT = 1 << 22  # bytes
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_UNITS = {"mm|millimet(er|re)s?": 1e-3, "cm|centimet(er|re)s?": 1e-2, "inch(es)?": 0.0254, "ft|feet|foot": 0.3048}
_SIDES = ({"scan", "splat", "source", "src", "from"}, {"world", "scene", "target", "dst", "to", "robot", "real"})
_LAYOUT = "scan_x, scan_y, scan_z, world_x, world_y, world_z"

Row = tuple[int, list[str]]  # a line's number, and its cells


def read_pairs(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """A label for each pair, the points (N, 3) in the scan, and the points in the world, in metres."""
    try:
        if not path.is_file() or path.stat().st_size > _LIMIT:
            raise UserError(f"no such file, or over {_LIMIT >> 20} MiB")
        return _parse(_decode(path.read_bytes()))
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}: {error}") from None


def _decode(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError("a workbook, not text; save the sheet as CSV")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").rstrip("\x1a")


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells) and (not cells[0].startswith("#") or _is_header(cells))]


def _is_header(cells: list[str]) -> bool:
    """NumPy starts its header with #, and so does a sheet whose first column counts the rows."""
    return sum(bool(re.search(r"(?i:(?<![a-z])[xyz](?![a-z]))|[a-z][XYZ]", cell)) for cell in cells) >= 6


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _parse(text: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    # Commas come late, because beside any other delimiter they are decimal marks.
    splits = [_rows(text, delimiter) for delimiter in ";\t| ,"]
    rows = max(splits, key=lambda rows: sum(_numbers(cells) >= 6 for _, cells in rows))
    first = next((i for i, (_, cells) in enumerate(rows) if _numbers(cells) >= 3), len(rows))
    if not any(_numbers(cells) >= 6 for _, cells in rows):
        raise UserError(f"no row holds six numbers; each needs {_LAYOUT}")
    heads, body = [cells for _, cells in rows[:first]], rows[first:]
    body = [(line, cells) for line, cells in body if cells not in heads]  # a header that repeats
    columns, units = _columns(heads, body)
    width = max([*map(len, heads), max(columns) + 1])
    labels, values = [], []
    for line, cells in body:
        chosen = [cells[i] if i < len(cells) else "" for i in columns]
        label = next((cell for i, cell in enumerate(cells) if cell and i not in columns), f"line {line}")
        if label.lower().rstrip(":") in ("total", "totals", "sum", "mean", "average"):
            raise UserError(f"line {line} is a {label!r} row, not a pair of points; remove it")
        if wrong := [cell for cell in chosen if not _NUMBER.fullmatch(cell)]:
            raise UserError(f"line {line} has {wrong[0]!r} where a number belongs; mend it, or start the line with #")
        if _numbers(cells[width:]):
            raise UserError(f"line {line} has more numbers than the others; write decimals with a point")
        labels.append(label)
        values.append([float(cell.replace(",", ".")) for cell in chosen])
    if not np.isfinite(table := np.array(values) * units[None]).all():
        raise UserError("a number is too large")
    return labels, table[:, :3], table[:, 3:]


def _columns(heads: list[list[str]], body: list[Row]) -> tuple[list[int], np.ndarray]:
    """Which cells hold the six numbers, and the factor for each."""
    width = max(len(cells) for _, cells in body)
    words: list[set[str]] = [set() for _ in range(width)]
    for cells in heads[-2:]:
        if sum(map(bool, cells)) >= 2:  # not a title
            spans, above = cells is not heads[-1], ""
            for i, cell in enumerate([*cells, *[""] * width][:width]):
                above = cell or above * spans  # a merged cell names the columns under it
                spaced = re.sub(r"(?i)^(scan|world)(?=[xyz]\b)", r"\1 ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", above))
                spaced = re.sub(r"(?i)(?<![a-z])in\W*$", "inch", spaced)  # elsewhere "in" is a preposition
                words[i] |= set(re.findall("[a-z]+", spaced.lower()))
    named = [[i for i, own in enumerate(words) if own & side and axis in own] for side in _SIDES for axis in "xyz"]
    if all(len(found) == 1 for found in named) and len({found[0] for found in named}) == 6:
        columns = [found[0] for found in named]
    else:
        columns = _numeric_columns(body, width)
        axes = [words[i] & set("xyz") for i in columns]
        swapped = any(
            words[i] & _SIDES[1 - place // 3] and not words[i] & _SIDES[place // 3] for place, i in enumerate(columns)
        )
        if swapped or any(len(found) == 1 and found != {axis} for found, axis in zip(axes, "xyzxyz", strict=True)):
            raise UserError(f"the header is not in the usual order; name the columns {_LAYOUT}")
    units = {
        factor for name, factor in _UNITS.items() for i in columns[3:] for word in words[i] if re.fullmatch(name, word)
    }
    metres = any(re.fullmatch("m|met(er|re)s?", word) for i in columns[3:] for word in words[i])
    if len(units) + metres > 1:
        raise UserError("the world columns name different units; give all three in one")
    return columns, np.repeat([1.0, *(units or [1.0])], 3)


def _numeric_columns(body: list[Row], width: int) -> list[int]:
    cells = [[*row, *[""] * width][:width] for _, row in body]
    numeric = [i for i in range(width) if 2 * _numbers([row[i] for row in cells]) > len(cells)]
    if len(numeric) == 7 and [row[numeric[0]] for row in cells] in (
        [str(n + i) for i in range(len(cells))] for n in (0, 1)
    ):
        return numeric[1:]  # the first counts the rows
    if len(numeric) != 6:
        raise UserError(f"it has {len(numeric)} columns of numbers; keep six, or name them {_LAYOUT}")
    return numeric
