"""Reading Parquet and Arrow IPC files, and making tables fit to write as IPC."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fasttraj.io.formats import parquet
from fasttraj.io.parts import Part
from fasttraj.io.sources import File, random_access
from fasttraj.tables.arrays import plain

BATCH_ROWS = 1 << 18
ARROW_FILE_MAGIC = b"ARROW1"


def _checked(schema: pa.Schema) -> pa.Schema:
    """Arrow decodes names only when they are used, too late to blame a damaged file."""
    _ = schema.names, [getattr(kind, "tz", None) for kind in schema.types]
    return schema


def parquet_part(file: File, whole: bool) -> Part:
    def tables() -> Iterator[pa.Table]:
        with random_access(file) as source:
            # With a buffer, a row group of any size is read a few pages at a time.
            reader = pq.ParquetFile(source, pre_buffer=False, buffer_size=0 if whole else 1 << 20)
            if whole:
                yield reader.read()
                return
            # One reader for all row groups would keep what it has read, and cannot span the
            # dictionaries of nested columns.
            for group in range(reader.num_row_groups):
                for batch in reader.iter_batches(BATCH_ROWS, [group]):
                    yield pa.Table.from_batches([batch])

    with random_access(file) as source:
        return Part(file, _checked(parquet.schema_of(pq.ParquetFile(source))), tables)


@contextmanager
def _arrow_batches(file: File) -> Iterator[tuple[pa.Schema, Any]]:
    with random_access(file) as source:
        is_file = source.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
        source.seek(0)
        reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
        yield (
            reader.schema,
            map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader,
        )


def arrow_part(file: File) -> Part:
    def tables() -> Iterator[pa.Table]:
        with _arrow_batches(file) as (_, batches):
            for batch in batches:
                batch.validate(full=True)  # the format trusts its offsets; a damaged one crashes
                yield pa.Table.from_batches([batch])

    with _arrow_batches(file) as (schema, _):
        return Part(file, _checked(schema), tables)


def without_dictionaries(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """An IPC file takes only one dictionary for a column, and the input's may keep changing."""
    for name in set(names) & set(table.column_names):
        position, column = table.column_names.index(name), plain(table[name])
        table = table.set_column(position, table.field(name).with_type(column.type), column)
    return table


def with_dictionaries(table: pa.Table, like: pa.Schema) -> pa.Table:
    """The reverse of `without_dictionaries`."""
    for position, field in enumerate(like):
        if pa.types.is_dictionary(field.type) or field.type == pa.string_view():
            table = table.set_column(position, field, table[position].cast(field.type))
    return table
