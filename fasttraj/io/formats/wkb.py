"""Well-known binary for the shapes that fasttraj writes: points and lines in two dimensions."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.tables.arrays import from_numpy, null_where

_POINT, _LINE, _MULTI_LINE = 1, 2, 5
_HEADER = struct.Struct("<BII")


def _binary(data: Any, sizes: Any, present: NDArray[np.bool_]) -> pa.Array:
    offsets = np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    shapes = pa.Array.from_buffers(pa.large_binary(), len(present), buffers)
    return null_where(shapes, from_numpy(~present))


def points(x: NDArray[np.float64], y: NDArray[np.float64]) -> pa.Array:
    records = np.rec.fromarrays(np.broadcast_arrays(1, _POINT, x, y), formats="u1,<u4,<f8,<f8")
    sizes = np.full(len(x), records.itemsize)
    return _binary(records.tobytes(), sizes, np.isfinite(x) & np.isfinite(y))


def lines(shapes: Sequence[Sequence[NDArray[np.float64]]]) -> pa.Array:
    """Each shape is a list of pieces, and each piece has a row of x and y for each vertex."""

    def encode(pieces: Sequence[NDArray[np.float64]]) -> bytes:
        start = _HEADER.pack(1, _MULTI_LINE, len(pieces)) if len(pieces) > 1 else b""
        return start + b"".join(_HEADER.pack(1, _LINE, len(p)) + p.tobytes() for p in pieces)

    encoded = list(map(encode, shapes))
    sizes = np.array(list(map(len, encoded)), np.int64)
    return _binary(b"".join(encoded), sizes, sizes > 0)


def to_geojson(shape: bytes) -> dict[str, Any] | None:
    """The GeoJSON geometry of what `lines` wrote; None for any other shape."""
    order, kind, count = _HEADER.unpack_from(shape)
    if order != 1 or kind not in (_LINE, _MULTI_LINE):
        return None
    pieces, at = [], 0 if kind == _LINE else _HEADER.size
    for _ in range(1 if kind == _LINE else count):
        vertices = _HEADER.unpack_from(shape, at)[2]
        piece = np.frombuffer(shape, "<f8", 2 * vertices, at + _HEADER.size)
        pieces.append(piece.reshape(-1, 2).tolist())
        at += _HEADER.size + piece.nbytes
    if kind == _LINE:
        return {"type": "LineString", "coordinates": pieces[0]}
    return {"type": "MultiLineString", "coordinates": pieces}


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
