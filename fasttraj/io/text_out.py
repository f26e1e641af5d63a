"""Writing delimited text."""

from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError
from fasttraj.tables.arrays import from_strings, is_text, matches, plain, scalar, value_bytes

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_ROWS_AT_ONCE = 1 << 16


def _joined(*texts: Any, between: str = "") -> Any:
    texts = tuple(scalar(text) if isinstance(text, str) else text for text in (*texts, between))
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def as_text(column: pa.Array) -> pa.Array:
    """Times as ISO 8601, bytes (such as WKB) in hexadecimal, and numbers in full."""
    column = plain(column.storage if isinstance(column, pa.ExtensionArray) else column)
    kind = column.type
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        hexadecimal = from_strings((value or b"").hex() for value in column.to_pylist())
        return pc.if_else(column.is_valid(), hexadecimal, pa.nulls(1, pa.string())[0])
    if pa.types.is_timestamp(kind):
        text = pc.binary_replace_slice(column.cast(pa.string()), 10, 11, "T")
        return pc.replace_substring(
            text, {"ms": ".000", "us": ".000000"}.get(kind.unit, ".000000000"), ""
        )
    return column.cast(pa.string())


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
        self._write_rows([from_strings([name]) for name in schema.names])

    def write(self, table: pa.Table) -> None:
        for batch in table.to_batches(_ROWS_AT_ONCE):
            self._write_rows(batch.columns)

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
        offsets, data = value_bytes(text)
        content, special = data[offsets[0] : offsets[-1]].tobytes(), f'"\r\n{self._separator}'
        if any(byte in content for byte in special.encode()):
            quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(matches(text, f"[{special}]"), quoted, text)
        return text
