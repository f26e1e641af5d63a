"""Well-known binary for the shapes that fasttraj writes: points, and lines in two dimensions."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.tables.arrays import from_numpy, null_where
from fasttraj.tables.shapes import Coordinates

_POINT, _LINE, _MULTI_LINE = 1, 2, 5
_HEADER = struct.Struct("<BII")


def _binary(data: Any, sizes: Any, present: NDArray[np.bool_]) -> pa.Array:
    offsets = np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    shapes = pa.Array.from_buffers(pa.large_binary(), len(present), buffers)
    return null_where(shapes, from_numpy(~present))


def points(coordinates: Coordinates) -> pa.Array:
    """ISO's WKB, in which a height or a measure adds thousands to the type."""
    x, y, z, m, _ = coordinates
    others = {thousands: axis for thousands, axis in ((1000, z), (2000, m)) if axis is not None}
    kind = _POINT + sum(thousands * ~np.isnan(axis) for thousands, axis in others.items())
    fields = np.broadcast_arrays(1, kind, x, y, *others.values())
    records = np.rec.fromarrays(fields, formats="u1,<u4,<f8,<f8" + ",<f8" * len(others))
    data, sizes = records.view(np.uint8, np.ndarray), np.full(len(x), records.itemsize)
    if others:
        used = np.ones((len(x), records.itemsize), bool)
        used[:, -8 * len(others) :] = ~np.isnan(np.column_stack(fields[4:])).repeat(8, axis=1)
        data, sizes = data[used.ravel()], used.sum(axis=1)
    return _binary(data, sizes, np.isfinite(x) & np.isfinite(y))


def lines(shapes: Sequence[Sequence[NDArray[np.float64]]]) -> pa.Array:
    """Each shape is a list of pieces, and each piece has a row of x and y for each vertex."""

    def encode(pieces: Sequence[NDArray[np.float64]]) -> bytes:
        start = _HEADER.pack(1, _MULTI_LINE, len(pieces)) if len(pieces) > 1 else b""
        return start + b"".join(_HEADER.pack(1, _LINE, len(p)) + p.tobytes() for p in pieces)

    encoded = list(map(encode, shapes))
    sizes = np.array(list(map(len, encoded)), np.int64)
    return _binary(b"".join(encoded), sizes, sizes > 0)


def pieces_of(shape: Any) -> list[NDArray[np.float64]] | None:
    """The reverse of `lines`, for one value; None for any other shape."""
    if not isinstance(shape, bytes) or len(shape) < _HEADER.size:
        return None
    order, kind, count = _HEADER.unpack_from(shape)
    if order != 1 or kind not in (_LINE, _MULTI_LINE):
        return None
    pieces, at = [], 0 if kind == _LINE else _HEADER.size
    for _ in range(1 if kind == _LINE else count):
        vertices = _HEADER.unpack_from(shape, at)[2]
        pieces.append(np.frombuffer(shape, "<f8", 2 * vertices, at + _HEADER.size).reshape(-1, 2))
        at += _HEADER.size + pieces[-1].nbytes
    return pieces


def cut_at_antimeridian(line: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """A line of longitudes and latitudes, in pieces that each stay within 180 degrees."""
    pieces, start, entry = [], 0, np.empty((0, 2))
    for at in np.flatnonzero(abs(np.diff(line[:, 0])) > 180).tolist():
        (lon, lat), (next_lon, next_lat) = line[at : at + 2]
        edge = np.copysign(180, lon)
        span = next_lon + 2 * edge - lon
        crossing = lat + (next_lat - lat) * ((edge - lon) / span if span else 0)
        pieces.append(np.vstack((entry, line[start : at + 1], [edge, crossing])))
        start, entry = at + 1, np.array([[-edge, crossing]])
    return [*pieces, np.vstack((entry, line[start:]))]
