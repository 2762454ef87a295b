"""The .ply container: a text header, then a table of rows for each element, as text or binary."""

import dataclasses
import io
import itertools
import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from render.formats.common import FormatError, cut_off

# The code of each type in `struct` and in NumPy.
_INTEGER_CODES = {
    "char": "b",
    "int8": "b",
    "uchar": "B",
    "uint8": "B",
    "short": "h",
    "int16": "h",
    "ushort": "H",
    "uint16": "H",
    "int": "i",
    "int32": "i",
    "uint": "I",
    "uint32": "I",
}
_CODES = _INTEGER_CODES | {"float": "f", "float32": "f", "double": "d", "float64": "d"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER_BYTES = 1 << 20
_BLOCK_ROWS = 4096  # this many stay in the processor's cache while their columns are picked out


class Property(NamedTuple):
    """Type of one column: a scalar, or a list that starts with its length."""

    code: str
    length_code: str | None = None  # None for a scalar


@dataclasses.dataclass
class Element:
    """One table, as the header declares it."""

    count: int
    properties: dict[str, Property] = dataclasses.field(default_factory=dict)

    @property
    def scalars(self) -> dict[str, str]:
        """Type code of each property that is not a list."""
        return {name: column.code for name, column in self.properties.items() if column.length_code is None}

    @property
    def has_lists(self) -> bool:
        return len(self.scalars) < len(self.properties)


class Ply:
    """A .ply file whose header is parsed. Its tables are read on demand.

    Attributes:
        header: The header's lines, comments included.
        elements: The tables that it declares, in the file's order.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.header, self._body_start = _split_header(data)
        self._encoding, self.elements = _parse_header(self.header)

    def tables(self, *names: str) -> dict[str, np.ndarray]:
        """Record arrays of those named elements that the file has, without lists. Nothing after the last is read."""
        wanted = set(names) & self.elements.keys()
        tables = self._text_tables() if self._encoding == "ascii" else self._binary_tables()
        found = {}
        for name, table in zip(self.elements, tables, strict=True):
            if name in wanted:
                found[name] = table
            if len(found) == len(wanted):
                break
        return found

    def _binary_tables(self) -> Iterator[np.ndarray]:
        order = _BYTE_ORDERS[self._encoding]
        body = memoryview(self._data)[self._body_start :]
        start = 0
        for element in self.elements.values():
            row = np.dtype([(name, order + code) for name, code in element.scalars.items()])
            shortest_row = "".join(column.length_code or column.code for column in element.properties.values())
            end = start + element.count * struct.calcsize(order + shortest_row)
            if end > len(body):
                raise cut_off(end, len(body))
            rows = body[start:end]
            if element.has_lists:
                rows, end = _binary_without_lists(body, start, element, order)
            yield np.frombuffer(rows, row) if row.itemsize else np.empty(0, row)
            start = end

    def _text_tables(self) -> Iterator[np.ndarray]:
        stream = io.BytesIO(self._data)
        stream.seek(self._body_start)
        lines = (part for line in stream for part in line.split(b"\r") if part.strip())
        for name, element in self.elements.items():
            fewest_bytes = 2 * element.count * len(element.properties)  # a digit and a space for each value
            if fewest_bytes > len(self._data):
                raise cut_off(fewest_bytes, len(self._data))
            count = element.count if element.properties else 0
            rows = list(itertools.islice(lines, count))
            if len(rows) < count:
                raise FormatError(f"cut off: the header claims {count:,} {name} rows and {len(rows):,} are there")
            yield _parse_text_rows(rows, name, element)


def _split_header(data: bytes) -> tuple[list[str], int]:
    """Read the header's lines, and the offset of the first table."""
    if not re.match(rb"(\xef\xbb\xbf)?ply\s", data):
        raise FormatError("not a .ply file: it does not start with 'ply'")
    # Binary data may start with a newline, so the header's first line says how its last one ends.
    newline = rb"\r" if re.match(rb"ply\r(?!\n)", data) else rb"\r?\n"
    end = re.search(rb"[\r\n]end_header[ \t]*" + newline, data[:_MAX_HEADER_BYTES])
    if end is None:
        raise FormatError("cut off: the header has no end_header line; copy it again")
    # Keywords are ASCII, and Latin-1 accepts whatever bytes a comment holds.
    lines = [line.decode("latin-1").strip() for line in data[: end.start()].splitlines()]
    return lines, end.end()


def _parse_header(lines: list[str]) -> tuple[str, dict[str, Element]]:
    """Parse the encoding of the tables, and their elements."""
    encoding = None
    elements: dict[str, Element] = {}
    current: Element | None = None
    for line in lines[1:]:
        match line.split():
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if re.fullmatch("[0-9]{1,20}", count) and name not in elements:
                current = Element(int(count))
                elements[name] = current
            case ["property", "list", length, kind, name] if current and length in _INTEGER_CODES and kind in _CODES:
                current.properties[name] = Property(_CODES[kind], length_code=_CODES[length])
            case ["property", kind, name] if current and kind in _CODES and name not in current.properties:
                current.properties[name] = Property(_CODES[kind])
            case _:
                raise FormatError(f"cannot read the header line {line[:60]!r}")
    if encoding is None:
        raise FormatError("the header has no format line")
    return encoding, elements


def _binary_without_lists(body: memoryview, start: int, element: Element, order: str) -> tuple[memoryview, int]:
    """Return the scalars of rows that vary in length, and the offset at which those rows end."""
    sizes = {code: struct.calcsize(order + code) for code in _CODES.values()}
    scalars = bytearray()
    for _ in range(element.count):
        for code, length_code in element.properties.values():
            end = start + sizes[length_code or code]
            if end > len(body):
                raise cut_off(end, len(body))
            if length_code is None:
                scalars += body[start:end]
            else:
                # Read as unsigned, so that a damaged length cannot lead backwards.
                (length,) = struct.unpack_from(order + length_code.upper(), body, start)
                end += length * sizes[code]
            start = end
    return memoryview(scalars), start


def _parse_text_rows(rows: list[bytes], name: str, element: Element) -> np.ndarray:
    row = np.dtype([(scalar, "f8") for scalar in element.scalars])
    try:
        if element.has_lists:
            rows = [_text_without_lists(line, element) for line in rows]
        if not rows or not row.itemsize:
            return np.empty(0, row)
        return np.loadtxt(rows, row, ndmin=1, comments=None)
    except (ValueError, IndexError) as error:
        raise FormatError(f"a {name} row is cut off or not numbers: {str(error).split(';')[0]}") from None


def _text_without_lists(line: bytes, element: Element) -> bytes:
    words = line.split()
    scalars = []
    position = 0
    for column in element.properties.values():
        if column.length_code is None:
            scalars.append(words[position])
        else:
            position += abs(int(words[position]))
        position += 1
    return b" ".join(scalars)


def columns(table: np.ndarray, *names: str, dtype: type = np.float32) -> np.ndarray:
    """Return the named properties of a table, as a plain (rows, names) array."""
    missing = [name for name in names if name not in (table.dtype.names or ())]
    if missing:
        raise FormatError(f"its splats lack the properties {', '.join(missing)}")
    values: np.ndarray = np.empty((len(table), len(names)), dtype)
    for start in range(0, len(table), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        for i, name in enumerate(names):
            values[block, i] = table[name][block]
    return values


def sh_rest_names(table: np.ndarray) -> list[str]:
    """List the properties of SH bands 1 and up, a coefficient at a time. Files hold them a colour at a time."""
    count = sum(name.startswith("f_rest_") for name in table.dtype.names or ())
    per_colour = count // 3
    degree = math.isqrt(per_colour + 1) - 1
    if count != 3 * ((degree + 1) ** 2 - 1):
        raise FormatError(f"it has {count} f_rest properties, which fits no SH degree: 0, 9, 24, 45, 72 and so on")
    return [f"f_rest_{colour * per_colour + k}" for k in range(per_colour) for colour in range(3)]
