"""Writing delimited text."""

from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError
from fasttraj.tables.arrays import (
    from_strings,
    has_byte,
    is_text,
    matches,
    nan_as_null,
    null_where,
    plain,
    scalar,
    value_bytes,
)
from fasttraj.tables.geometry import WKB_POINT_BYTES, decode_points, find_geometry

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_NO_FRACTION = {"ms": ".000", "us": ".000000", "ns": ".000000000"}
_ROWS_AT_ONCE = 1 << 16


def _joined(*texts: Any, between: str = "") -> Any:
    texts = tuple(scalar(text) if isinstance(text, str) else text for text in (*texts, between))
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def as_text(column: pa.Array) -> pa.Array:
    """Times as ISO 8601, bytes (such as WKB) in hexadecimal, and numbers in full."""
    is_uuid, column = column.type == pa.uuid(), plain(column)
    kind = column.type
    if kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        text = from_strings((value or b"").hex() for value in column.to_pylist())
        if is_uuid:
            text = pc.replace_substring_regex(text, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
        return null_where(text, column.is_null())
    if pa.types.is_timestamp(kind):
        is_utc = kind.tz == "UTC"  # looking the zone up for each value is slow
        text = (column.cast(pa.timestamp(kind.unit)) if is_utc else column).cast(pa.string())
        text = pc.binary_replace_slice(text, 10, 11, "T")
        if kind.unit != "s":
            text = pc.replace_substring(text, _NO_FRACTION[kind.unit], "")
        return null_where(_joined(text, "Z"), text.is_null()) if is_utc else text
    return column.cast(pa.string())


def _points_as_text(column: pa.Array, name: str) -> pa.Array:
    """WKT for points in two dimensions. Other shapes stay as they are, to lose nothing."""
    if column.type not in (pa.binary(), pa.large_binary()):
        return column
    if pc.max(pc.binary_length(column)).as_py() != WKB_POINT_BYTES:
        return column
    x, y = (as_text(nan_as_null(axis)) for axis in decode_points(pa.chunked_array([column]), name))
    return null_where(_joined("POINT (", x, " ", y, ")"), x.is_null())


class TextWriter:
    """Arrow's own writer quotes all text, which would not leave a file's columns as written."""

    def __init__(
        self, stream: IO[bytes], schema: pa.Schema, separator: str, spreadsheet_safe: bool
    ) -> None:
        for field in schema:
            if pa.types.is_nested(field.type):
                raise InputError(
                    f"Column {field.name!r} holds {field.type}, which text cannot. Write Parquet."
                )
        self._stream, self._separator, self._safe = stream, separator, spreadsheet_safe
        geometry = find_geometry(schema)
        self._shapes = geometry and geometry.name
        self._write_rows([from_strings([name]) for name in schema.names])

    def write(self, table: pa.Table) -> None:
        for batch in table.to_batches(_ROWS_AT_ONCE):
            columns = zip(batch.columns, batch.schema.names, strict=True)
            self._write_rows(
                [_points_as_text(c, n) if n == self._shapes else c for c, n in columns]
            )

    def close(self) -> None:
        self._stream.close()

    def _write_rows(self, columns: list[pa.Array]) -> None:
        *cells, last = map(self._cells, columns)
        offsets, data = value_bytes(_joined(*cells, _joined(last, "\n"), between=self._separator))
        self._stream.write(data[offsets[0] : offsets[-1]].data)

    def _cells(self, column: pa.Array) -> pa.Array:
        text = as_text(column)
        if not is_text(plain(column[:0]).type):
            return text
        if self._safe:
            formula = pc.and_not(matches(text, _FORMULA), matches(text, _NUMBER))
            text = pc.if_else(formula, _joined("'", text), text)
        special = f'"\r\n{self._separator}'
        if has_byte(text, special):
            quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(matches(text, f"[{special}]"), quoted, text)
        return text
