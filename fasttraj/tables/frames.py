"""One face for pyarrow, pandas, polars and other Arrow tables.

Only the columns that are asked for are converted, and results go back in the caller's own kind.
"""

import os
import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from fasttraj.errors import InputError, unknown


class Frame:
    """A `pyarrow.Table`; subclasses adapt the other kinds."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.names: list[str] = self._names()

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> pa.ChunkedArray:
        count = self.names.count(name)
        if count == 0:
            raise unknown("column", name, self.names)
        if count > 1:
            raise InputError(f"{count} columns are called {name!r}. Rename all but one.")
        return self._column(self.names.index(name))

    def require_free(self, names: Iterable[str], mend: str = "Rename or drop it") -> None:
        for name in names:
            if name in self.names:
                raise InputError(f"The input already has a column {name!r}. {mend}.")

    def with_columns(self, columns: dict[str, pa.Array]) -> Any:
        """The caller's table with new columns after its own."""
        table = self.table
        for name, values in columns.items():
            table = table.append_column(name, values)
        return table

    def like(self, table: pa.Table) -> Any:
        """A new table, in the caller's kind."""
        return table

    def _names(self) -> list[str]:
        return self.table.schema.names

    def _column(self, position: int) -> pa.ChunkedArray:
        return self.table.column(position)


class _PandasFrame(Frame):
    """Named index levels count as columns, after the real ones."""

    def _names(self) -> list[str]:
        names = [str(name) for name in self.table.columns]
        index = self.table.index
        self._levels = [
            level
            for level, name in enumerate(index.names)
            if (name is not None or index.dtype.kind == "M") and str(name) not in names
        ]
        return names + [str(index.names[level] or "time") for level in self._levels]

    def _column(self, position: int) -> pa.ChunkedArray:
        width = self.table.shape[1]
        if position < width:
            values = self.table[self.table.columns[position]]
        else:
            values = self.table.index.get_level_values(self._levels[position - width])
        try:
            array = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"Column {self.names[position]!r} mixes kinds of value ({error.args[0]}). "
                "Give it one type with astype()."
            ) from None
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def with_columns(self, columns: dict[str, pa.Array]) -> Any:
        table = self.table.copy(deep=False)
        for name, values in columns.items():
            series = values.to_pandas(types_mapper=self._nullable)
            table[name] = series.set_axis(table.index)
        return table

    def like(self, table: pa.Table) -> Any:
        def nullable_if_needed(column: pa.ChunkedArray) -> Any:
            return column.to_pandas(types_mapper=self._nullable if column.null_count else None)

        pandas = sys.modules["pandas"]
        columns = zip(table.column_names, map(nullable_if_needed, table.columns), strict=True)
        return pandas.DataFrame(dict(columns), copy=False)

    @staticmethod
    def _nullable(kind: pa.DataType) -> Any:
        """Whole numbers and booleans keep their type beside nulls."""
        pandas = sys.modules["pandas"]
        if pa.types.is_integer(kind):
            return pandas.api.types.pandas_dtype(str(kind).title().replace("Uint", "UInt"))
        return pandas.BooleanDtype() if pa.types.is_boolean(kind) else None


class _PolarsFrame(Frame):
    def _names(self) -> list[str]:
        return self.table.columns

    def _column(self, position: int) -> pa.ChunkedArray:
        return pa.chunked_array(self.table.to_series(position))

    def with_columns(self, columns: dict[str, pa.Array]) -> Any:
        return self.table.hstack(self.like(pa.table(columns)))

    def like(self, table: pa.Table) -> Any:
        return sys.modules["polars"].from_arrow(table, rechunk=False)


def as_frame(points: Any) -> Frame:
    if isinstance(points, Frame):
        return points
    if isinstance(points, pa.Table):
        return Frame(points)
    # Looked up, not imported: a caller who holds one of their tables has imported them already.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(points, pandas.DataFrame):
        return _PandasFrame(points)
    if polars and isinstance(points, polars.DataFrame):
        return _PolarsFrame(points)
    if hasattr(points, "__arrow_c_stream__") or isinstance(points, pa.RecordBatch):
        return Frame(pa.table(points))
    mend = "Give a pyarrow, pandas or polars table, or an Arrow stream"
    if isinstance(points, str | os.PathLike):
        mend = "Open the file with fasttraj.read() first"
    elif polars and isinstance(points, polars.LazyFrame):
        mend = "Call collect() on it first"
    raise InputError(f"Expected a table of points, not a {type(points).__name__}. {mend}.")
