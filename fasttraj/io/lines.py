"""Segments as lines."""

from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.io import wkb
from fasttraj.tables.arrays import plain, to_numpy
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tables.frames import as_frame
from fasttraj.tables.geometry import LON_LAT, Crs, Geometry


def segment_lines(
    segmented: Any,
    summary: Any,
    *,
    segment: str = "segment_id",
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> pa.Table:
    """`summary` with a `geometry` column: a line through each segment's points, in time order.

    `write` turns it into GeoParquet or GeoJSON. A line that crosses the antimeridian is cut there.
    """
    from fasttraj.tables.grouping import encode  # these two load numba, which `read` does not need
    from fasttraj.tables.tracks import Batch, Tracks

    tracks, table = Tracks(segmented, columns, threads), as_frame(summary).to_arrow()
    codes, numbers = encode(tracks.frame.column(segment), segment)
    crs = Crs.read(LON_LAT if tracks.columns.geographic else None)
    source = tracks.frame.geometry()
    if source and tracks.columns.x == source.axes[0] and not source.crs.web_mercator:
        crs = source.crs if source.crs.definition else crs

    def trace(batch: Batch) -> dict[int, list[NDArray[np.float64]]]:
        code = codes[batch.rows]
        keys = batch.tracks.repeat(np.diff(batch.offsets)) * len(numbers) + code
        order = np.flatnonzero(code >= 0)
        order = order[keys[order].argsort(kind="stable")]
        keys, vertices = keys[order], np.column_stack((batch.x[order], batch.y[order]))
        bounds = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
        if batch.geographic:
            vertices[vertices[:, 0] > 180, 0] -= 360
        jumps = np.flatnonzero(batch.geographic & (abs(np.diff(vertices[:, 0])) > 180)) + 1
        crossing = set(keys[jumps].tolist())
        lines = {}
        for start, stop in pairwise(bounds.tolist()):
            key = int(keys[start])
            line = vertices[start:stop] if stop - start > 1 else vertices[[start, start]]
            pieces = _cut_at_antimeridian(line) if key in crossing else [line]
            lines[key] = pieces if crs.scale == 1 else [piece / crs.scale for piece in pieces]
        return lines

    lines = {key: line for part in tracks.map(trace, order_ties=True) for key, line in part.items()}
    rows = as_frame(table)
    keys = _positions(rows.column(segment), numbers)
    if tracks.columns.id is not None:
        keys += _positions(rows.column(tracks.columns.id), tracks.ids) * len(numbers)
    geometry = Geometry.beside(table.column_names, crs)
    table = table.append_column(geometry.name, wkb.lines([lines.get(k, []) for k in keys.tolist()]))
    return table.replace_schema_metadata(geometry.metadata())


def _positions(values: pa.ChunkedArray, among: Any) -> NDArray[np.int64]:
    """Each value's position, or a number so far below zero that no key is made of it."""
    among = plain(among)
    found = pc.index_in(plain(values).cast(among.type), value_set=among)
    return to_numpy(found, pa.int64(), -(1 << 31)).copy()


def _cut_at_antimeridian(line: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    pieces, start, entry = [], 0, np.empty((0, 2))
    for at in np.flatnonzero(abs(np.diff(line[:, 0])) > 180):
        (lon, lat), (next_lon, next_lat) = line[at : at + 2]
        edge = np.copysign(180, lon)
        span = next_lon + 2 * edge - lon
        crossing = lat + (next_lat - lat) * ((edge - lon) / span if span else 0)
        pieces.append(np.vstack((entry, line[start : at + 1], [edge, crossing])))
        start, entry = at + 1, np.array([[-edge, crossing]])
    return [*pieces, np.vstack((entry, line[start:]))]
