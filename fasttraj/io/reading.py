"""Reading files, folders and globs as one table."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pyarrow as pa

from fasttraj.errors import FilePath, InputError, InputWarning, joined
from fasttraj.io.aligning import aligned_schemas, partition_values
from fasttraj.io.folders import refuse_table_formats
from fasttraj.io.formats.columnar import ARROW_FILE_MAGIC, arrow_part, parquet_part
from fasttraj.io.formats.geolife import geolife_parts
from fasttraj.io.formats.gis import gis_part
from fasttraj.io.formats.gpx import gpx_part
from fasttraj.io.parts import Part, conformed, shared_schema
from fasttraj.io.sources import (
    File,
    Inputs,
    NoRows,
    blaming,
    checked_encoding,
    format_of,
    list_files,
    opened,
    suffix_of,
)
from fasttraj.io.text.delimited import TextFile
from fasttraj.io.text.typed import typed_texts
from fasttraj.io.unnamed import with_file_ids
from fasttraj.tables.columns import ColumnKeywords, checked_keywords, find_columns, find_position
from fasttraj.tables.coordinates import read_coordinates
from fasttraj.tables.frames import Frame
from fasttraj.tables.names import ROLES, usual_names
from fasttraj.tables.times import read_clock

_MOST_NAMES_SHOWN = 10
_JSON_SAMPLE_BYTES = 1 << 12
_SCAN_KEEP_BYTES = 1 << 24
_MAGIC = {b"PAR1": "parquet", ARROW_FILE_MAGIC: "arrow", b"\xff\xff\xff\xff": "arrow"}
_OTHER_FORMATS = re.compile(r"\.(xls[xm]?|ods|(nd)?jsonl?|fit|tcx|xml|tar|zip)")


def read(inputs: Inputs, **keywords: Unpack[ColumnKeywords]) -> pa.Table:
    """Read files, folders or globs of Parquet, Arrow, text, GPX, GeoLife or GIS as one table.

    Args:
        inputs: One or several. Each is a local name or an s3://, gs:// or file:// address.
        **keywords: The column keywords, which say how to read text: which column is the time, and
            which the id. With `position`, columns `lon` and `lat` are added. With `time_zone`, the
            time column is placed in that zone.

    Returns:
        Every row and column. Several files with no id column get `trajectory_id`, the name of each
        row's file. An `InputWarning` names any file that was passed over.

    Examples:
        >>> ft.write(synthetic.tracks(3, 500), "tracks.csv")
        >>> len(ft.read("tracks.csv"))
        1500
    """
    given = checked_keywords(keywords)
    schema, tables = _open(inputs, given, _Plan(math.inf))
    table = pa.Table.from_batches([b for table in tables for b in table.to_batches()], schema)
    if given.get("position"):
        table = _with_lon_and_lat(table, given)
    return _in_zone(table, given) if given.get("time_zone") else table


def scan(
    inputs: Inputs,
    *,
    verbatim: bool = False,
    provisional: bool = False,
    **keywords: Unpack[ColumnKeywords],
) -> pa.RecordBatchReader:
    """`read`, a batch at a time.

    Args:
        inputs: As for `read`.
        verbatim: Keep the columns of text files as written, to be written back as text.
            Fasttraj's functions still see the values that `read` would give.
        provisional: Read text once instead of twice, and raise `TypesChange` if a later row does
            not fit the types of the first ones.
        **keywords: The column keywords. `position` and `time_zone` need more than one batch, so
            give them to the function that takes the batches.

    Returns:
        A reader of record batches.

    Examples:
        >>> from fasttraj.io import scan
        >>> ft.write(synthetic.tracks(3, 500), "tracks.csv")
        >>> sum(len(batch) for batch in scan("tracks.csv"))
        1500
    """
    plan = _Plan(_SCAN_KEEP_BYTES, verbatim, provisional)
    schema, tables = _open(inputs, checked_keywords(keywords), plan)
    batches = (batch for table in tables for batch in table.to_batches() if len(batch))
    return pa.RecordBatchReader.from_batches(schema, batches)


class _Plan(NamedTuple):
    keep_bytes: float
    """How much may be held in memory at once."""
    verbatim: bool = False
    provisional: bool = False


def _with_lon_and_lat(table: pa.Table, given: Mapping[str, Any]) -> pa.Table:
    if usual_names(table.column_names, "lon") or usual_names(table.column_names, "lat"):
        return table
    frame = Frame(table)
    x, y, geographic = find_position(frame, given)
    lon, lat = read_coordinates(frame, x, y, geographic)
    return table.append_column("lon", lon).append_column("lat", lat) if geographic else table


def _in_zone(table: pa.Table, given: Mapping[str, Any]) -> pa.Table:
    frame = Frame(table)
    columns = find_columns(frame, given)
    name = str(columns.time)
    times = read_clock(frame, name, columns.keywords()).values
    if not pa.types.is_timestamp(times.type):
        return table
    if columns.date or times.null_count > table[name].null_count:
        table = table.append_column(f"{name} as written", table[name])
    return table.set_column(frame.names.index(name), name, times)


def _open(
    inputs: Inputs, given: Mapping[str, Any], plan: _Plan
) -> tuple[pa.Schema, Iterator[pa.Table]]:
    files, passed_over = list_files(inputs)
    parts = _parts(files, given, plan)
    _tell_of(passed_over, [file for name, file in files.items() if name not in parts], files)
    constants = partition_values([part.file for part in parts.values()])
    schemas = aligned_schemas(parts, constants, given)
    schema = shared_schema([part.file for part in parts.values()], schemas)
    sources = list(zip(parts.values(), schemas, constants, strict=True))

    def tables(index: int) -> Iterator[pa.Table]:
        part, own, values = sources[index]
        with blaming(part.file):
            for table in part.tables():
                added = [pa.repeat(values[n], len(table)) for n in own.names[table.num_columns :]]
                yield conformed(pa.table([*table.columns, *added], names=own.names), schema)

    if len(files) == 1:
        return schema, tables(0)
    return with_file_ids(schema, list(parts), tables, given)


def _tell_of(others: list[File], empty: list[File], files: Mapping[str, File]) -> None:
    for passed_over, why in (
        (others, "for their names or formats"),
        (empty, "as they hold no points"),
    ):
        if passed_over:
            shown = joined(", ", map(FilePath, passed_over[:_MOST_NAMES_SHOWN]))
            more = len(passed_over) - _MOST_NAMES_SHOWN
            rest = f" and {more:,} more." if more > 0 else "."
            warnings.warn(InputWarning(f"Files passed over {why}: ", shown, rest), stacklevel=4)
    if len(files) > 1:  # a shell may have expanded a glob
        try:
            refuse_table_formats(f.parent for f in files.values() if format_of(f) == "parquet")
        except InputError as error:
            warnings.warn(InputWarning(error), stacklevel=4)


def _format(file: File) -> str:
    format = format_of(file)
    if suffix_of(file) == ".json":
        with opened(file) as stream:
            if b'"FeatureCollection"' in stream.read(_JSON_SAMPLE_BYTES):
                return "gis"
    if _OTHER_FORMATS.fullmatch(suffix_of(file)):
        raise InputError(
            f"{suffix_of(file)} files cannot be read here. Save it as Parquet, CSV or GPX."
        )
    if format is None:
        with opened(file) as stream:
            start = stream.read(8)
        return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), "text")
    return format


def _parts(files: Mapping[str, File], given: Mapping[str, Any], plan: _Plan) -> dict[str, Part]:
    """A part for each file that is not empty."""
    encoding, wanted = checked_encoding(given), [given[r] for r in ROLES if given.get(r)]
    parts: dict[str, Part] = {}
    texts: dict[str, TextFile] = {}
    geolife: dict[str, File] = {}
    empty = []
    for name, file in files.items():
        try:
            with blaming(file):
                if isinstance(file, Path) and not file.stat().st_size:
                    raise NoRows("it is empty.")
                match _format(file):
                    case "parquet":
                        parts[name] = parquet_part(file, plan.keep_bytes == math.inf)
                    case "arrow":
                        parts[name] = arrow_part(file)
                    case "gpx":
                        parts[name] = gpx_part(file, name, encoding)
                    case "gis":
                        parts[name] = gis_part(file, encoding)
                    case "geolife":
                        geolife[name] = file
                    case _:
                        texts[name] = TextFile(file, encoding, wanted)
        except NoRows as error:
            empty.append(error)
    if len(empty) == len(files):
        raise InputError(empty[0])
    parts |= zip(geolife, geolife_parts(list(geolife.items()), encoding), strict=True)
    if texts:
        typed = typed_texts(list(texts.values()), given, plan.keep_bytes, plan.provisional)
        verbatim = plan.verbatim and not parts  # beside typed files, text has to take their types
        parts |= zip(
            texts, (t.as_written() if verbatim else t.as_values() for t in typed), strict=True
        )
    return {name: parts[name] for name in files if name in parts}
