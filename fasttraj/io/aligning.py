"""Each file's columns as the whole input names them, with those that its path adds."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fasttraj.io.parts import Part, aligned_names
from fasttraj.io.sources import File
from fasttraj.io.unnamed import FILE_ID
from fasttraj.tables.arrays import scalar
from fasttraj.tables.names import id_names, usual_names

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(files: Sequence[File]) -> list[dict[str, pa.Scalar]]:
    """For each file, the values that the KEY=VALUE folders of its path give to all of its rows."""
    paths = [str(file).replace(os.sep, "/") for file in files]
    pairs = [
        {key: unquote(value) for key, value in re.findall(r"(?<![^/])([^/=]+)=([^/]*)/", path)}
        for path in paths
    ]
    texts = {
        key
        for values in pairs
        for key, value in values.items()
        if value != _HIVE_NULL and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value)
    }

    def typed(key: str, value: str) -> pa.Scalar:
        kind = pa.string() if key in texts else pa.int64()
        return pa.nulls(1, kind)[0] if value == _HIVE_NULL else scalar(value).cast(kind)

    return [{key: typed(key, value) for key, value in values.items()} for values in pairs]


def aligned_schemas(
    parts: Mapping[str, Part], constants: list[dict[str, pa.Scalar]], given: Mapping[str, Any]
) -> list[pa.Schema]:
    """Each part's schema under the names that all share, and then its constants."""
    tables = [part for part in parts.values() if not part.names_its_tracks]
    if 0 < len(tables) < len(parts):
        return _beside_tables(parts, constants, given)
    return _aligned([part.schema for part in parts.values()], constants)


def _aligned(schemas: list[pa.Schema], constants: list[dict[str, pa.Scalar]]) -> list[pa.Schema]:
    headers, aligned = aligned_names([schema.names for schema in schemas]), []
    for schema, names, values in zip(schemas, headers, constants, strict=True):
        fields = [field.with_name(name) for field, name in zip(schema, names, strict=True)]
        fields += [pa.field(key, value.type) for key, value in values.items() if key not in names]
        aligned.append(pa.schema(fields, schema.metadata))
    return aligned


def _beside_tables(
    parts: Mapping[str, Part], constants: list[dict[str, pa.Scalar]], given: Mapping[str, Any]
) -> list[pa.Schema]:
    """GPX and GeoLife files among tables take the tables' id column, and their kind of time.

    A table with no id gets its file's name, which is added to its `constants`.
    """
    table = next(part.schema for part in parts.values() if not part.names_its_tracks)
    id = (*id_names(given.get("id")), *usual_names(table.names, "id"), FILE_ID)[0]
    zones = [getattr(table.field(n).type, "tz", "") for n in usual_names(table.names, "time")]
    schemas = []
    for (name, part), values in zip(parts.items(), constants, strict=True):
        schema = part.schema
        if part.names_its_tracks:
            schema = schema.set(0, schema.field(0).with_name(id))
            if zones == [None] and not given.get("time_zone"):
                place = schema.get_field_index("time")
                schema = schema.set(place, pa.field("time", pa.timestamp(schema[place].type.unit)))
        elif id == FILE_ID:
            values.setdefault(id, scalar(name))
        schemas.append(schema)
    return _aligned(schemas, constants)
