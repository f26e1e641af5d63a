"""A time column as whole ticks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fasttraj.errors import InputError
from fasttraj.options import NS_PER_SECOND, positive_duration
from fasttraj.tables.arrays import floats, from_numpy, is_text, plain
from fasttraj.tables.frames import Frame

NO_TIME = np.iinfo(np.int64).min
_NS_PER_TICK = {"s": NS_PER_SECOND, "ms": 1_000_000, "us": 1_000, "ns": 1}


@dataclass(frozen=True)
class Clock:
    values: pa.ChunkedArray
    """The times as results show them: the caller's column, or its text parsed."""
    ticks: pa.ChunkedArray
    """The same as a column that casts to int64 without a copy."""
    ns_per_tick: int


def read_clock(frame: Frame, name: str, given: Mapping[str, Any]) -> Clock:
    column = plain(frame.column(name))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        if given.get("time_unit") is None:
            raise InputError(
                f"Column {name!r} holds numbers, whose unit is unknown. Give time_unit=: 's', "
                "'ms', 'us', 'ns', or the seconds per frame."
            )
        return _numeric_clock(column, positive_duration("time_unit", given["time_unit"]))
    if is_text(column.type) or pa.types.is_date(column.type) or pa.types.is_null(column.type):
        try:
            column = column.cast(pa.timestamp("us"))
        except pa.ArrowInvalid as error:
            raise InputError(f"Column {name!r} does not hold times: {error}.") from None
    if not (pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type)):
        raise InputError(f"Column {name!r} holds {column.type}, not times. Name one with time=.")
    return Clock(column, column, _NS_PER_TICK[column.type.unit])


def _numeric_clock(column: pa.ChunkedArray, unit_seconds: float) -> Clock:
    unit = unit_seconds * NS_PER_SECOND
    whole_unit = round(unit)
    if pa.types.is_integer(column.type) and abs(unit - whole_unit) < 1e-6:
        return Clock(column, column, whole_unit)
    values = floats(column)
    valid = np.abs(values) < 9e18 / unit
    # Whole and fractional parts go apart, as one product would round an epoch to 256 ns.
    fraction, whole = np.modf(np.where(valid, values, 0))
    rest = np.rint(whole * (unit - whole_unit) + fraction * unit)
    ticks = whole.astype(np.int64) * whole_unit + rest.astype(np.int64)
    return Clock(column, pa.chunked_array([from_numpy(ticks, valid)]), 1)
