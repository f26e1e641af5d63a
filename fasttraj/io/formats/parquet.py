"""Where Parquet's types and Arrow's differ: nanosecond times, and geometry."""

import json
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fasttraj.tables.crs import LON_LAT
from fasttraj.tables.geometry import declared_geometries, with_geoarrow

_WAS_NANOSECONDS = b"fasttraj:nanoseconds"


class ParquetWriter:
    """Spark refuses nanosecond times, so they go as microseconds for as long as that is exact."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path, self._schema = path, schema
        self._open(pa.schema(map(_in_microseconds, schema), schema.metadata))

    def write(self, table: pa.Table) -> None:
        try:
            table = pa.Table.from_arrays(table.columns, schema=self._writer.schema)
        except pa.ArrowInvalid:
            self._start_again_in_nanoseconds()
        self._writer.write_table(table)

    def close(self) -> None:
        self._writer.close()

    def _open(self, schema: pa.Schema, as_int96: bool = False) -> None:
        # Measurements and times seldom repeat, and trying a dictionary on them is slow.
        varied = (pa.types.is_floating, pa.types.is_timestamp)
        repeating = [f.name for f in schema if not any(test(f.type) for test in varied)]
        self._writer = pq.ParquetWriter(
            str(self._path),
            schema,
            use_dictionary=repeating,
            use_deprecated_int96_timestamps=as_int96,
        )

    def _start_again_in_nanoseconds(self) -> None:
        self.close()
        with tempfile.TemporaryFile(dir=self._path.parent) as copy:
            with self._path.open("rb") as written:
                shutil.copyfileobj(written, copy)
            # Spark reads INT96, but every time in it comes back as nanoseconds with no zone.
            times = {kind for kind in self._schema.types if "timestamp[" in str(kind)}
            self._open(self._schema, as_int96=times == {pa.timestamp("ns")})
            earlier = pq.ParquetFile(copy)
            for group in range(earlier.num_row_groups):
                self.write(earlier.read_row_group(group).cast(self._schema))


def _in_microseconds(field: pa.Field) -> pa.Field:
    if not (pa.types.is_timestamp(field.type) and field.type.unit == "ns"):
        return field
    metadata = (field.metadata or {}) | {_WAS_NANOSECONDS: b""}
    return field.with_type(pa.timestamp("us", field.type.tz)).with_metadata(metadata)


def schema_of(file: pq.ParquetFile) -> pa.Schema:
    """With the unit that times were written in, and the system of each GEOMETRY column."""
    schema = file.schema_arrow
    systems = {}
    for column in file.schema:
        if str(column.logical_type).startswith(("Geometry", "Geography")):
            crs = json.loads(column.logical_type.to_json()).get("crs") or LON_LAT
            if crs.startswith("projjson:"):  # the key under which the file keeps it
                key = crs.removeprefix("projjson:").encode()
                crs = (file.metadata.metadata or {}).get(key, key).decode()
            systems[column.path] = json.loads(crs) if crs.startswith("{") else crs
    declared = [g.name for g in declared_geometries(schema) if g.crs.definition] if systems else []

    def restored(field: pa.Field) -> pa.Field:
        metadata = field.metadata or {}
        if metadata.pop(_WAS_NANOSECONDS, None) is not None and pa.types.is_timestamp(field.type):
            return field.with_type(pa.timestamp("ns", field.type.tz)).with_metadata(metadata)
        if field.name in systems and field.name not in declared:
            return with_geoarrow(field, systems[field.name])
        return field

    return pa.schema(map(restored, schema), schema.metadata)
