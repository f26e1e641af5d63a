"""A time column as whole ticks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError, advice
from fasttraj.options import NS_PER_SECOND, positive_duration
from fasttraj.tables.arrays import (
    floats,
    from_numpy,
    is_text,
    plain,
    require_numbers,
    to_numpy,
    try_cast,
)
from fasttraj.tables.dates import is_time_of_day, parse_times, time_of_day
from fasttraj.tables.frames import Frame
from fasttraj.tables.names import usual_names
from fasttraj.tables.notation import spells_numbers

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
    if not pa.types.is_timestamp(column.type):
        if is_text(column.type) and spells_numbers(column):
            column = try_cast(column, pa.int64()) or require_numbers(column, name)
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return _numeric_clock(column, _unit_seconds(name, given))
        date = find_date(frame, name, given)
        if date is not None:
            column = _on_dates(frame, date, column, name, given)
        elif not pa.types.is_duration(column.type):
            column = _timestamps(column, name, given)
    return Clock(column, column, _NS_PER_TICK[column.type.unit])


def find_date(frame: Frame, time: str, given: Mapping[str, Any]) -> str | None:
    """The column of dates, if the column `time` holds only the time of day."""
    if given.get("date") is not None:
        return str(given["date"])
    usual = [name for name in usual_names(frame.names, "date") if name != time]
    return usual[0] if len(usual) == 1 and is_time_of_day(frame.column(time)) else None


def _unit_seconds(name: str, given: Mapping[str, Any]) -> float:
    if given.get("time_unit") is None:
        raise InputError(
            f"Column {name!r} holds numbers, whose unit is unknown. ",
            advice("Give {time_unit}: 's', 'ms', 'us', 'ns', or the seconds per frame."),
        )
    return positive_duration("time_unit", given["time_unit"])


def _timestamps(column: pa.ChunkedArray, name: str, given: Mapping[str, Any]) -> pa.ChunkedArray:
    if is_time_of_day(column):
        raise InputError(
            f"Column {name!r} holds only the time of day. ",
            advice("Name the column of dates with {date}."),
        )
    if is_text(column.type):
        return parse_times(column, name, given.get("date_order"))
    if pa.types.is_date(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.timestamp("us"), safe=False)
    if not pa.types.is_timestamp(column.type):
        raise InputError(
            f"Column {name!r} holds {column.type}, not times. ", advice("Name one with {time}.")
        )
    return column


def _on_dates(
    frame: Frame, date: str, clock: pa.ChunkedArray, name: str, given: Mapping[str, Any]
) -> pa.ChunkedArray:
    """Each date's midnight plus the time of day."""
    days = _timestamps(plain(frame.column(date)), date, given)
    zone = days.type.tz
    days = (pc.local_timestamp(days) if zone else days).cast(pa.date32(), safe=False)
    since_midnight, zoned = time_of_day(clock, name)
    unit = "ns" if (to_numpy(since_midnight, pa.int64(), 0) % 1000).any() else "us"
    times = pc.add(days.cast(pa.timestamp(unit)), since_midnight.cast(pa.duration(unit)))
    if zoned or zone:
        return pc.assume_timezone(
            times, "UTC" if zoned else zone, ambiguous="earliest", nonexistent="earliest"
        )
    return times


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
