"""Writing GeoJSON: a feature for each row."""

import json
import math
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError
from fasttraj.io.formats import wkb
from fasttraj.io.text.writing import as_text
from fasttraj.tables.arrays import null_where, plain
from fasttraj.tables.geometry import Geometry, decode_points


def _json_values(column: pa.Array) -> list[Any]:
    column = plain(column)
    if pa.types.is_floating(column.type):
        column = null_where(column, pc.invert(pc.is_finite(column)))
    elif not any(
        t(column.type) for t in (pa.types.is_integer, pa.types.is_boolean, pa.types.is_nested)
    ):
        column = as_text(column)
    return list(column.to_pylist())


class GeoJsonWriter:
    def __init__(self, stream: IO[bytes], geometry: Geometry) -> None:
        if not geometry.crs.is_degrees:
            raise InputError(
                "GeoJSON holds only longitude and latitude, and these coordinates are planar. "
                "Write a .geoparquet file."
            )
        self._stream, self._name, self._comma = stream, geometry.name, ""
        stream.write(b'{"type":"FeatureCollection","features":[')

    def write(self, table: pa.Table) -> None:
        for batch in table.to_batches(4096):
            own = batch.drop_columns([self._name])
            rows = zip(
                self._shapes(batch[self._name]), *map(_json_values, own.columns), strict=True
            )
            for shape, *values in rows:
                properties = dict(zip(own.schema.names, values, strict=True))
                feature = {"type": "Feature", "properties": properties, "geometry": shape}
                text = json.dumps(feature, separators=(",", ":"), default=str)
                self._stream.write(f"{self._comma}\n{text}".encode())
                self._comma = ","

    def close(self) -> None:
        self._stream.write(b"\n]}\n")
        self._stream.close()

    def _shapes(self, column: pa.Array) -> list[Any]:
        values = column.to_pylist()
        lines = [wkb.to_geojson(value) if isinstance(value, bytes) else None for value in values]
        if any(lines):
            return lines
        points = np.column_stack(decode_points(pa.chunked_array([column]), self._name))
        return [
            {"type": "Point", "coordinates": point} if all(map(math.isfinite, point)) else None
            for point in points.tolist()
        ]
