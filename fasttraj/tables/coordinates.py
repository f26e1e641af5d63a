"""The two coordinates as numbers, whichever columns they are spread over."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError, advice
from fasttraj.tables.arrays import (
    floats,
    head,
    is_text,
    matches,
    nan_as_null,
    plain,
    require_numbers,
    scalar,
    trimmed,
    where_matches,
)
from fasttraj.tables.degrees import LETTERS, read_degrees, refuse_degrees_and_minutes
from fasttraj.tables.frames import Frame
from fasttraj.tables.geometry import decode_points
from fasttraj.tables.names import usual_names

Pair = tuple[pa.ChunkedArray, pa.ChunkedArray]

_HALF = r"[NSEW]?[-+]?[\d.][-\d.e°º'\"\x{2032}\x{2033}]*(?: ?[NSEW])?"
_PAIR = rf"^(?:geo:)?[(\[]? *(?P<a>{_HALF})[,;/| ]+(?P<b>{_HALF})(?:[, ]+[-\d.]+)? *[)\]]?$"
_SHAPE = r"(?i)^(srid=\d+;)?point|^0[01][0-9a-f]{40}"
_TRIP = r"(?i)^\s*(\[\s*[\[({]|(srid=\d+;)?(multi)?linestring)"
_NEGATIVE = {"lon": r"(?i)^\s*w(est)?\s*$", "lat": r"(?i)^\s*s(outh)?\s*$"}


def read_coordinates(frame: Frame, x: str, y: str, geographic: bool) -> Pair:
    """The columns that `find_position` chose, as numbers."""
    source = pair_column(frame, x)
    halves = _split(frame.column(source), source) if source else ()
    named = dict(zip(_half_names(source or ""), halves, strict=False))
    first, second = (named[name] if name in named else frame.column(name) for name in (x, y))
    if not geographic:
        return require_numbers(first, x), require_numbers(second, y)
    axes = {"lon": read_degrees(first, x, "lon"), "lat": read_degrees(second, y, "lat")}
    for axis, name in hemisphere_columns(frame, x, y).items():
        degrees = floats(axes[axis])
        refuse_degrees_and_minutes(degrees, x if axis == "lon" else y)
        is_negative = where_matches(plain(frame.column(name)), _NEGATIVE[axis])
        # Degrees that already have their sign, or that count east up to 360, stay as they are.
        flips = is_negative & (degrees > 0) & (degrees <= 180)
        axes[axis] = pa.chunked_array([nan_as_null(np.where(flips, -degrees, degrees))])
    return axes["lon"], axes["lat"]


def hemisphere_columns(frame: Frame, lon: str, lat: str) -> dict[str, str]:
    """For "lon" and "lat", the column that says east or west, north or south, if there is one."""
    found = {
        axis: name
        for axis in LETTERS
        for name in usual_names(frame.names, f"{axis} hemisphere")
        if name not in (lon, lat) and is_text(plain(frame.column(name)[:0]).type)
    }
    if found or lon not in frame.names or lat not in frame.names:
        return found
    # Under any other name, they show by standing beside both coordinates with only those letters.
    places = {"lon": frame.names.index(lon), "lat": frame.names.index(lat)}
    if abs(places["lon"] - places["lat"]) == 2:
        for side in (1, -1):
            with suppress(IndexError, InputError):
                beside = {axis: frame.names[place + side] for axis, place in places.items()}
                if all(_only_letters(frame.column(n), axis) for axis, n in beside.items()):
                    return beside
    return {}


def _only_letters(column: pa.ChunkedArray, axis: str) -> bool:
    first = head(column)
    return is_text(first.type) and bool(
        pc.all(matches(trimmed(first), f"(?i)^[{LETTERS[axis]}]$")).as_py()
    )


def _half_names(name: str) -> tuple[str, str]:
    return f"{name}.1", f"{name}.2"


def pair_column(frame: Frame, name: str) -> str | None:
    """The column of both coordinates, if `name` stands for one of them, as "location.2" does."""
    source, _, half = name.rpartition(".")
    is_half = half in ("1", "2") and source in frame.names and name not in frame.names
    return source if is_half else None


def holds_pairs(column: pa.ChunkedArray) -> bool:
    first = head(column)
    return is_text(first.type) and bool(where_matches(trimmed(first), f"{_PAIR}|{_SHAPE}").any())


def holds_trips(column: pa.ChunkedArray) -> bool:
    """Whether each value is a whole line of points."""
    first = head(column)
    if is_text(first.type):
        return bool(where_matches(first, _TRIP).any())
    return _is_list(first.type) and pa.types.is_nested(first.type.value_type)


def lon_and_lat_of(frame: Frame, name: str, values_seen: bool) -> tuple[str, str]:
    """The names for the two halves of a column of both coordinates, longitude first."""
    column, (first, second) = frame.column(name), _half_names(name)
    if _holds_shapes(column) or re.search(r"(?i)(lon|lng).*lat", name):
        return first, second
    if re.search(r"(?i)lat.*(lon|lng)", name):
        return second, first
    if values_seen:
        is_lon = [_must_be_lon(half, name) for half in _split(column, name)]
        if is_lon[0] != is_lon[1] or column.null_count == len(column):
            return (first, second) if is_lon[0] else (second, first)
    raise InputError(
        f"Column {name!r} does not show which of its two numbers is the latitude. ",
        advice("Give {lat} and {lon} if it is the first, ", lat=first, lon=second),
        advice("or {lon} and {lat} if it is the second.", lon=first, lat=second),
    )


def _must_be_lon(half: pa.ChunkedArray, name: str) -> bool:
    if is_text(half.type) and where_matches(half, "[NSEW]").any():
        return bool(where_matches(half, "[EW]").any())
    size = abs(floats(read_degrees(half, name, "lon")))
    # A few latitudes beyond 90 are bad fixes.
    return bool(np.count_nonzero(size > 90) > 0.2 * np.count_nonzero(size > 0))


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _holds_shapes(column: pa.ChunkedArray) -> bool:
    first = head(column)
    if is_text(first.type):
        return bool(where_matches(trimmed(first), _SHAPE).any())
    return not _is_list(first.type)


def _split(column: pa.ChunkedArray, name: str) -> Pair:
    if holds_trips(column):
        raise whole_trips(name)
    if _holds_shapes(column):
        x, y = (pa.chunked_array([nan_as_null(axis)]) for axis in decode_points(column, name))
        return x, y
    if _is_list(column.type):
        pairs = pc.list_slice(column, 0, 2, return_fixed_size_list=True)
        return pc.list_element(pairs, scalar(0)), pc.list_element(pairs, scalar(1))
    text = trimmed(plain(column))
    parts = pc.extract_regex(text, _PAIR)
    others = text.filter(pc.and_(pc.is_null(parts), matches(text, r"\d")))
    if len(others):
        raise InputError(
            f"Column {name!r} must hold two coordinates, but it has {others[0].as_py()[:60]!r}. "
            "Write them like 47.37,8.54, or leave the value empty."
        )
    return pc.struct_field(parts, "a"), pc.struct_field(parts, "b")


def whole_trips(name: str) -> InputError:
    return InputError(
        f"Column {name!r} holds a whole trip in each value, but each row must be one point. "
        "Expand it into a row for each point, with the trip's id and the point's time."
    )
