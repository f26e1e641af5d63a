"""Writing tables in the format that a file's name says, whole or not at all."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa
import pyarrow.parquet as pq

from fasttraj.errors import FilePath, InputError
from fasttraj.io.formats import wkb
from fasttraj.io.formats.geojson import GeoJsonWriter
from fasttraj.io.sources import Inputs, codec_of, format_of, input_files, suffix_of
from fasttraj.io.text.writing import TextWriter
from fasttraj.storage.addresses import PathLike, is_remote, local_path, public_name
from fasttraj.storage.atomic import atomic_path, cannot_write, check_writable, real_path
from fasttraj.tables.arrays import floats, plain, require_numbers
from fasttraj.tables.columns import ColumnKeywords, checked_keywords, find_position
from fasttraj.tables.frames import Frame, as_frame
from fasttraj.tables.geometry import LON_LAT, Crs, Geometry, find_geometry

_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}


def wants_lines(path: PathLike) -> bool:
    """Whether the name is that of a format for shapes."""
    name = public_name(path).lower()
    return suffix_of(name) == ".geojson" or name.endswith((".geoparquet", ".geo.parquet"))


def _output_format(path: PathLike) -> str:
    name = public_name(path)
    format = "geojson" if suffix_of(name) == ".geojson" else format_of(name)
    if format in ("text", "geojson") or (format in ("parquet", "arrow") and not codec_of(name)):
        return format
    raise cannot_write(
        path,
        "its name does not say which format to use. End it with .parquet, .arrow, .csv, .tsv, "
        ".csv.gz, .geoparquet or .geojson.",
    )


def _identity(file: Any) -> object:
    """What two names of one file share."""
    if is_remote(str(file)):
        return public_name(str(file))
    try:
        status = local_path(file).stat()
    except OSError:
        return real_path(file)
    return status.st_dev, status.st_ino


def refuse_replacing_inputs(outputs: PathLike | Iterable[PathLike], inputs: Inputs) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace another."""
    sources, targets = set(map(_identity, input_files(inputs))), set()
    for output in [outputs] if isinstance(outputs, str | os.PathLike) else outputs:
        target, name = _identity(output), FilePath(public_name(output))
        if target in sources:
            raise InputError(name, " is also an input. Choose another name for the output.")
        if target in targets:
            raise InputError("Two outputs are called ", name, ". Give each its own name.")
        targets.add(target)
        check_writable(output)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Inputs) -> None:
    """`refuse_replacing_inputs` for tables, whose names must also say a format."""
    named = list(filter(None, outputs))
    refuse_replacing_inputs(named, inputs)
    for output in named:
        _output_format(output)


class Writer:
    """Takes tables of one schema. Each is written while the caller prepares the next."""

    def __init__(self, write: Callable[[pa.Table], None], thread: ThreadPoolExecutor) -> None:
        self._write, self._thread = write, thread
        self._writing: Future[None] | None = None

    def write(self, table: pa.Table | pa.RecordBatch) -> None:
        self.flush()
        if isinstance(table, pa.RecordBatch):
            table = pa.Table.from_batches([table])
        self._writing = self._thread.submit(self._write, table)

    def flush(self) -> None:
        """Wait until everything has been written, and raise if it could not be."""
        if self._writing:
            self._writing.result()


@contextmanager
def open_writer(
    path: PathLike,
    schema: pa.Schema,
    *,
    spreadsheet_safe: bool = False,
    **keywords: Unpack[ColumnKeywords],
) -> Iterator[Writer]:
    """A `Writer` whose file takes the name `path` once the block has succeeded. See `write`."""
    with (
        atomic_path(path) as draft,
        open_draft(draft, path, schema, spreadsheet_safe=spreadsheet_safe, **keywords) as writer,
    ):
        yield writer


@contextmanager
def open_draft(
    draft: Path,
    path: PathLike,
    schema: pa.Schema,
    *,
    spreadsheet_safe: bool = False,
    **keywords: Unpack[ColumnKeywords],
) -> Iterator[Writer]:
    """A `Writer` for the draft of `path`, whose own name says the format."""
    path = public_name(path)
    format = _output_format(path)
    add_points = None
    if wants_lines(path) and not _has_shapes(schema):
        schema, add_points = _point_geometry(schema, checked_keywords(keywords))
    schema = _file_schema(schema, format)
    with ExitStack() as stack:
        stream = stack.enter_context(pa.output_stream(str(draft), codec_of(path), 1 << 16))
        with _refusing(path):
            sink = _sink(stream, schema, format, suffix_of(path), spreadsheet_safe)
        stack.callback(sink.close)

        def put(table: pa.Table) -> None:
            columns = table.columns + ([add_points(table)] if add_points else [])
            columns = [
                c if c.type == f.type else plain(c) for c, f in zip(columns, schema, strict=True)
            ]
            with _refusing(path):
                sink.write(pa.Table.from_arrays(columns, schema=schema))

        writer = Writer(put, stack.enter_context(ThreadPoolExecutor(1, "fasttraj")))
        yield writer
        writer.flush()


def write(
    table: Any,
    path: PathLike,
    *,
    spreadsheet_safe: bool = False,
    **keywords: Unpack[ColumnKeywords],
) -> None:
    """Write a table as Parquet, Arrow, delimited text, GeoParquet or GeoJSON, by the file's name.

    `spreadsheet_safe` puts an apostrophe before text that a spreadsheet would run as a formula.
    For the last two formats, a table without geometry gets points from its coordinates.
    """
    table = as_frame(table).to_arrow()
    with open_writer(path, table.schema, spreadsheet_safe=spreadsheet_safe, **keywords) as writer:
        writer.write(table)


@contextmanager
def _refusing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise cannot_write(
            path, f"{error}. Convert that column, or write an .arrow file."
        ) from None


def _sink(stream: Any, schema: pa.Schema, format: str, suffix: str, spreadsheet_safe: bool) -> Any:
    if format == "parquet":
        # Measurements and times seldom repeat, and trying a dictionary on them is slow.
        varied = (pa.types.is_floating, pa.types.is_timestamp)
        repeating = [f.name for f in schema if not any(test(f.type) for test in varied)]
        return pq.ParquetWriter(stream, schema, use_dictionary=repeating)
    if format == "arrow":
        return (pa.ipc.new_stream if suffix == ".arrows" else pa.ipc.new_file)(stream, schema)
    if format == "geojson":
        geometry = find_geometry(schema)
        assert geometry is not None
        return GeoJsonWriter(stream, geometry)
    return TextWriter(stream, schema, _SEPARATORS.get(suffix, ","), spreadsheet_safe)


def _has_shapes(schema: pa.Schema) -> bool:
    geometry = find_geometry(schema)
    return geometry is not None and (geometry.crs != Crs() or b"geo" in (schema.metadata or {}))


def _point_geometry(
    schema: pa.Schema, given: Mapping[str, Any]
) -> tuple[pa.Schema, Callable[[pa.Table], pa.Array]]:
    """The schema with a column of points, and how to make that column for a table."""
    frame = Frame(pa.Table.from_batches([], schema))
    x, y, geographic = find_position(frame, given)
    geometry = Geometry.beside(schema.names, Crs.read(LON_LAT if geographic else None))

    def points(table: pa.Table) -> pa.Array:
        frame = Frame(table)
        return wkb.points(*(floats(require_numbers(frame.column(n), n)) for n in (x, y)))

    schema = schema.append(pa.field(geometry.name, pa.large_binary()))
    return schema.with_metadata(geometry.metadata()), points


def _file_schema(schema: pa.Schema, format: str) -> pa.Schema:
    metadata = dict(schema.metadata or {})
    geometry = find_geometry(schema)
    if geometry and b"geo" in metadata:
        geo = json.loads(metadata[b"geo"])
        geo["columns"][geometry.name].pop("bbox", None)  # it was that of the first file read
        metadata[b"geo"] = json.dumps(geo).encode()
    elif (
        geometry
        and geometry.crs != Crs()
        and not pa.types.is_nested(schema.field(geometry.name).type)
    ):
        metadata |= geometry.metadata()

    def stored(field: pa.Field) -> pa.Field:
        # An Arrow file cannot change a dictionary between batches.
        is_changing = format == "arrow" and pa.types.is_dictionary(field.type)
        return field.with_type(plain(pa.nulls(0, field.type)).type) if is_changing else field

    return pa.schema(map(stored, schema), metadata)
