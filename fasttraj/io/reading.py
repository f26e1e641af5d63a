"""Reading files, folders and globs as one table."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack
from urllib.parse import unquote

import pyarrow as pa

from fasttraj.errors import InputError
from fasttraj.io.formats.columnar import ARROW_FILE_MAGIC, arrow_part, parquet_part
from fasttraj.io.formats.geolife import geolife_parts
from fasttraj.io.formats.gpx import gpx_part
from fasttraj.io.parts import Part, aligned_names, conformed, shared_schema
from fasttraj.io.sources import File, Inputs, blaming, format_of, named_files, opened, suffix_of
from fasttraj.io.text.column_types import text_parts
from fasttraj.io.unnamed import with_file_ids
from fasttraj.tables.arrays import scalar
from fasttraj.tables.columns import ColumnKeywords, checked_keywords

_SCAN_KEEP_BYTES = 1 << 24
_MAGIC = {b"PAR1": "parquet", ARROW_FILE_MAGIC: "arrow", b"\xff\xff\xff\xff": "arrow"}
_OTHER_FORMATS = re.compile(r"\.(xls[xm]?|ods|(geo|nd)?jsonl?|shp|gpkg|km[lz]|fit|tcx|xml|tar|zip)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read(inputs: Inputs, **keywords: Unpack[ColumnKeywords]) -> pa.Table:
    """Read files, folders or globs of Parquet, Arrow, delimited text, GPX or GeoLife as one table.

    The column keywords say how to read text: which column is the time, and which the id. Several
    files with no id column get `trajectory_id`, the name of each row's file.
    """
    schema, tables = _open(inputs, keywords, verbatim=False, whole=True)
    return pa.Table.from_batches([b for table in tables for b in table.to_batches()], schema)


def scan(
    inputs: Inputs,
    *,
    verbatim: bool = False,
    provisional: bool = False,
    **keywords: Unpack[ColumnKeywords],
) -> pa.RecordBatchReader:
    """`read`, a batch at a time.

    With `verbatim`, the columns of text files hold their text as written, to be written back as
    text. Fasttraj's functions still see the values that `read` would give. A `provisional` scan
    reads text once instead of twice, and raises `TypesChange` if that turns out to be wrong.
    """
    schema, tables = _open(inputs, keywords, verbatim, whole=False, provisional=provisional)
    batches = (batch for table in tables for batch in table.to_batches() if len(batch))
    return pa.RecordBatchReader.from_batches(schema, batches)


def _open(
    inputs: Inputs,
    keywords: Mapping[str, Any],
    verbatim: bool,
    whole: bool,
    provisional: bool = False,
) -> tuple[pa.Schema, Iterator[pa.Table]]:
    given = checked_keywords(keywords)
    files = named_files(inputs)
    parts = _parts(files, given, verbatim, whole, provisional)
    constants = _partition_values(list(files))
    schemas = []
    for part, names, values in zip(
        parts, aligned_names([part.schema.names for part in parts]), constants, strict=True
    ):
        fields = [field.with_name(name) for field, name in zip(part.schema, names, strict=True)]
        fields += [pa.field(key, value.type) for key, value in values.items() if key not in names]
        schemas.append(pa.schema(fields, part.schema.metadata))
    schema = shared_schema(list(files.values()), schemas)

    def tables(index: int) -> Iterator[pa.Table]:
        part, names = parts[index], schemas[index].names
        with blaming(part.file):
            for table in part.tables():
                added = [
                    pa.repeat(constants[index][n], len(table)) for n in names[table.num_columns :]
                ]
                yield conformed(pa.table([*table.columns, *added], names=names), schema)

    if len(files) == 1:
        return schema, tables(0)
    return with_file_ids(schema, list(files), tables, given)


def _format(file: File) -> str:
    format = format_of(file)
    if _OTHER_FORMATS.fullmatch(suffix_of(file)):
        raise InputError(
            f"{suffix_of(file)} files cannot be read here. Save it as Parquet, CSV or GPX."
        )
    if format is None:
        with opened(file) as stream:
            start = stream.read(8)
        return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), "text")
    return format


def _parts(
    files: dict[str, File], given: Mapping[str, Any], verbatim: bool, whole: bool, provisional: bool
) -> list[Part]:
    parts: dict[str, Part] = {}
    texts, geolife = [], []
    for name, file in files.items():
        with blaming(file):
            match _format(file):
                case "parquet":
                    parts[name] = parquet_part(file, whole)
                case "arrow":
                    parts[name] = arrow_part(file)
                case "gpx":
                    parts[name] = gpx_part(file, name)
                case "geolife":
                    geolife.append(name)
                case _:
                    texts.append(name)
    parts |= zip(geolife, geolife_parts([(name, files[name]) for name in geolife]), strict=True)
    if texts:
        verbatim &= not parts  # beside typed files, text has to take their types
        keep_bytes = math.inf if whole else _SCAN_KEEP_BYTES
        found = text_parts(
            [files[name] for name in texts], given, verbatim, keep_bytes, provisional
        )
        parts |= zip(texts, found, strict=True)
    return [parts[name] for name in files]


def _partition_values(names: Sequence[str]) -> list[dict[str, pa.Scalar]]:
    """For each file, the values that its KEY=VALUE folders give to all of its rows."""
    pairs = [
        {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", name)}
        for name in names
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
