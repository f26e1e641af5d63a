"""Segments as lines."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.io.formats import wkb
from fasttraj.tables.arrays import floats, plain, to_numpy
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tables.frames import as_frame
from fasttraj.tables.geometry import Geometry


def segment_lines(
    segmented: Any,
    summary: Any,
    *,
    segment: str = "segment_id",
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> pa.Table:
    """`summary` with a `geometry` column: a line through each segment's points, in time order.

    A line begins with the step that leads into its segment, unless that step is a gap, and is cut
    where it crosses the antimeridian. `write` turns the table into GeoParquet or GeoJSON.
    """
    from fasttraj.tables.encoding import encode  # these load numba, which `read` does not need
    from fasttraj.tables.keys import trajectory_keys
    from fasttraj.tracks.tracks import Batch, Tracks

    tracks, table = Tracks(segmented, columns, threads), as_frame(summary).to_arrow()
    codes, numbers = encode(tracks.frame.column(segment), segment)
    crs = tracks.frame.crs_of(tracks.columns.x, tracks.columns.geographic)
    rows = as_frame(table)
    keys = _positions(rows.column(segment), numbers)
    if tracks.columns.id is not None:
        keys += _positions(trajectory_keys(rows, tracks.columns.id_names), tracks.ids) * len(
            numbers
        )
    unbroken = set(
        keys[floats(rows.column("gap_s")) == 0].tolist() if "gap_s" in rows.names else ()
    )

    def trace(batch: Batch) -> Iterator[tuple[int, list[NDArray[np.float64]]]]:
        code, track = codes[batch.rows], batch.tracks.repeat(np.diff(batch.offsets))
        point_keys = np.where(code >= 0, track * len(numbers) + code, -1)
        order = point_keys.argsort(kind="stable")
        edges = np.flatnonzero(np.diff(point_keys[order], prepend=-1, append=-1))
        vertices = np.column_stack((batch.x, batch.y)) / crs.scale
        if crs.is_degrees:
            vertices[vertices[:, 0] > 180, 0] -= 360
        may_cross = crs.is_degrees and (abs(np.diff(vertices[:, 0])) > 180).any()
        for start, stop in pairwise(edges.tolist()):
            points = order[start:stop]
            first, key = points[0], int(point_keys[points[0]])
            if key in unbroken and first and track[first - 1] == track[first]:
                points = np.append(first - 1, points)
            line = vertices.take(points if len(points) > 1 else [first, first], axis=0)
            yield key, wkb.cut_at_antimeridian(line) if may_cross else [line]

    lines = dict(chain(*tracks.map(lambda batch: list(trace(batch)), order_ties=True)))
    geometry = Geometry.beside(table.column_names, crs)
    table = table.append_column(geometry.name, wkb.lines([lines.get(k, []) for k in keys.tolist()]))
    return table.replace_schema_metadata(geometry.metadata())


def _positions(values: pa.ChunkedArray, among: Any) -> NDArray[np.int64]:
    """Each value's position, or a number so far below zero that no key is made of it."""
    among = plain(among)
    found = pc.index_in(plain(values).cast(among.type), value_set=among)
    return to_numpy(found, pa.int64(), -(1 << 31)).copy()
