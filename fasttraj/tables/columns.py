"""Finding which columns hold the id, the time and the position."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.errors import InputError, Keyword, Part, advice, unknown
from fasttraj.options import Duration
from fasttraj.tables import digits
from fasttraj.tables.arrays import (
    floats,
    head,
    is_text,
    matches,
    plain,
    require_numbers,
    take,
    to_numpy,
)
from fasttraj.tables.coordinates import (
    hemisphere_columns,
    holds_pairs,
    holds_trips,
    lon_and_lat_of,
    pair_column,
    whole_trips,
)
from fasttraj.tables.dates import EVIDENT, is_time_of_day
from fasttraj.tables.frames import Frame
from fasttraj.tables.names import ROLES, Id, id_names, spelling, tiers, usual_names
from fasttraj.tables.times import ROW_ORDER, as_numbers, clock_pattern, find_date, find_time_unit
from fasttraj.tables.zones import checked_zone

_SAMPLE_ROWS = 4096
_COUNTS_IN_A_DAY = 86_400_000  # at most, as milliseconds


class ColumnKeywords(TypedDict, total=False):
    """The keywords that every function takes. Usual names are recognised without them."""

    id: str | Sequence[str] | None
    """The column that tells trajectories apart, or several that do so together."""
    time: str | None
    """With None, each trajectory's rows are taken in their order, one `time_unit` apart."""
    date: str
    """The dates, where `time` holds only the time of day."""
    lon: str
    lat: str
    x: str
    y: str
    position: str
    """One column that holds both longitude and latitude."""
    time_unit: Duration
    """What numeric times count, or the pattern of their digits, such as "hhmmss"."""
    time_zone: str
    """Of times that have no offset, such as "Europe/Berlin"."""
    date_order: Literal["dmy", "mdy", "ymd"]
    encoding: str
    """Of text files. Functions that take a table have no use for it."""


def split_keywords(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Into a method's options and the column keywords."""
    columns = {k: v for k, v in keywords.items() if k in ColumnKeywords.__annotations__}
    return {k: v for k, v in keywords.items() if k not in columns}, columns


@dataclass(frozen=True)
class Columns:
    """The columns in use."""

    id: Id | None
    time: str | None
    x: str
    y: str
    geographic: bool
    date: str | None = None
    time_unit: Duration | None = None
    date_order: str | None = None
    time_zone: str | None = None

    @property
    def id_names(self) -> tuple[str, ...]:
        return id_names(self.id)

    def keywords(self) -> dict[str, Any]:
        """The keywords that choose these columns in any part of the same input."""
        x, y = ("lon", "lat") if self.geographic else ("x", "y")
        optional = {k: getattr(self, k) for k in ("date", "time_unit", "date_order", "time_zone")}
        keywords = {"id": self.id, "time": self.time, x: self.x, y: self.y}
        return keywords | {name: value for name, value in optional.items() if value is not None}

    def sources(self, frame: Frame) -> set[str]:
        """The names of all that is read from the frame for the id, the time and the position."""
        hemispheres = hemisphere_columns(frame, self.x, self.y) if self.geographic else {}
        names = (self.time, self.date, self.x, self.y, pair_column(frame, self.x))
        return {*self.id_names, *filter(None, names), *hemispheres.values()}

    def __str__(self) -> str:
        named = self.keywords() | {"id": "+".join(self.id_names) or None}
        return ", ".join(f"{role}={name}" for role, name in named.items() if role in ROLES)


def checked_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` with each column's name as text, as a number may name one."""
    for keyword in given:
        if keyword not in ColumnKeywords.__annotations__:
            raise unknown("keyword", keyword, ColumnKeywords.__annotations__)
    checked = {k: _named(k, v) if k in ROLES and v is not None else v for k, v in given.items()}
    if (pattern := str(checked.get("time_unit")).lower()) in digits.PATTERNS:
        checked["time_unit"] = pattern
    if checked.get("time_zone") is not None:
        checked["time_zone"] = checked_zone(checked["time_zone"])
    return checked


def _named(role: str, value: Any) -> Id:
    if role != "id" or not isinstance(value, list | tuple):
        return str(value)
    several = tuple(dict.fromkeys(map(str, value)))
    if not several:
        raise InputError(advice("The list of id columns is empty. Give {id} for none.", id=None))
    return several if len(several) > 1 else several[0]


def find_columns(
    frame: Frame,
    given: Mapping[str, Any],
    *,
    needs_time: bool = True,
    values_seen: bool = True,
    whole: bool = True,
) -> Columns:
    """Without `values_seen`, no value settles a doubt. Unless it is `whole`, more rows follow."""
    given = checked_keywords(given)
    x, y, geographic = find_position(frame, given, values_seen)
    if x == y:
        raise InputError(f"Column {x!r} is given as both coordinates. Name two different ones.")
    time = find_time(frame, given)
    if time is None and "time" not in given and (needs_time or "time_unit" in given):
        time = next((name for name in frame.names if spelling(name) in ("frame", "frameid")), None)
    if time is None and needs_time:
        if "time" not in given:
            mend = advice("Name it with {time}, ")
            mend += advice("or give {time} to take the rows in their order.", time=None)
            raise _missing(frame, "time column", mend)
        time = ROW_ORDER
    date = find_date(frame, time, given) if time else None
    unit = find_time_unit(frame, time, given) if time else given.get("time_unit")
    order = given.get("date_order") or (None if values_seen else EVIDENT)
    id = find_id(frame, given, values_seen)
    if "id" not in given:
        id = _within_study(frame, id, values_seen and whole)
    columns = Columns(id, time, x, y, geographic, date, unit, order, given.get("time_zone"))
    _refuse_unused_dates(frame, columns)
    return columns


def _refuse_unused_dates(frame: Frame, columns: Columns) -> None:
    """Ask about a count that looks like the time of day on the dates beside it."""
    time, unit = columns.time, columns.time_unit
    if time in (None, ROW_ORDER) or columns.date or unit is None or unit in digits.PATTERNS:
        return
    for date in set(usual_names(frame.names, "date")) - {time}:
        numbers = as_numbers(plain(frame.column(str(time))), str(time))
        if numbers is None or len(frame) < 2 or not _is_bare_date(frame.column(date)):
            return
        if unit == "s" and (pattern := clock_pattern(frame.column(str(time)), str(time))):
            raise InputError(
                f"Column {time!r} looks like the digits of a clock, not a count of seconds. ",
                advice("Give {time_unit} if it is, ", time_unit=pattern),
                advice("or {time_unit} if it is not.", time_unit=1),
            )
        rows = np.flatnonzero(np.diff(floats(numbers)) < 0)
        if not 0 < len(rows) < len(frame) / 2:  # in no order, or newest first
            return
        same = [_same_as_next(frame.column(name), rows) for name in (date, *columns.id_names)]
        restarts = np.all([~same[0], *same[1:]], axis=0)
        if restarts.any() and (floats(numbers) < _COUNTS_IN_A_DAY).any():
            raise InputError(
                f"Column {time!r} starts again when {date!r} changes, so it looks like a time of "
                "day. ",
                advice("Give {date}.", date=date),
            )


def _same_as_next(column: pa.ChunkedArray, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    same = pc.equal(plain(take(column, rows)), plain(take(column, rows + 1)))
    return to_numpy(same, pa.uint8(), 1).view(bool)


def _missing(frame: Frame, what: str, mend: list[Part]) -> InputError:
    own = [name for name in frame.names if name != "trajectory_id"]  # `read` may have added it
    if own and all(name.isdigit() for name in own):
        return InputError(
            f"Found no {what}, as there is no header: the columns go by their numbers, "
            f"{own[0]} to {own[-1]}. ",
            advice("Give those to {id}, {time}, and either {lon} and {lat} or {x} and {y}."),
        )
    names = ", ".join(frame.names)[:1000]
    return InputError(f"Found no {what} among the columns: {names}. ", mend)


def _only(
    frame: Frame,
    names: Sequence[str],
    role: str,
    alike: Callable[[pa.ChunkedArray, pa.ChunkedArray], bool] = pa.ChunkedArray.equals,
) -> str | None:
    """The first of `names`, provided that it makes no difference which is taken."""
    for other in names[1:]:
        if not (len(frame) and alike(frame.column(names[0]), frame.column(other))):
            raise InputError(
                f"Columns {' and '.join(map(repr, names))} could each be the {role}. "
                "Choose one with ",
                Keyword(role),
                ".",
            )
    return names[0] if names else None


def find_position(
    frame: Frame, given: Mapping[str, Any], values_seen: bool = True
) -> tuple[str, str, bool]:
    """The two columns, and whether they are degrees."""
    degrees, planar = given.get("lon") or given.get("lat"), given.get("x") or given.get("y")
    if degrees and planar:
        raise InputError(
            advice("Give either {lon} and {lat} (degrees) or {x} and {y} (planar), not both.")
        )

    def pair(*roles: str) -> list[str]:
        found = [[given[r]] if given.get(r) else usual_names(frame.names, r) for r in roles]
        if not all(found):
            return []
        return [str(_only(frame, names, role)) for names, role in zip(found, roles, strict=True)]

    geometry = None if degrees or planar else frame.geometry()
    position = None if degrees or planar else given.get("position")
    if position and not (geometry and geometry.name == position and geometry.crs.definition):
        return *lon_and_lat_of(frame, position, values_seen), True
    if geometry and geometry.geographic is not None:
        with suppress(InputError):  # it holds other shapes, and columns may have the points
            frame.column(geometry.axes[0])
            return *geometry.axes, geometry.geographic
    if not planar and (names := pair("lon", "lat")):
        return names[0], names[1], True
    if not degrees and (names := pair("x", "y") or list(geometry.axes if geometry else ())):
        x, y = names
        if not planar and (not values_seen or (len(frame) and _fit_degrees(frame, x, y))):
            raise InputError(
                f"Columns {x!r} and {y!r} could be degrees or planar units. ",
                advice("Say which: {lon} and {lat}, or {x} and {y}.", lon=x, lat=y, x=x, y=y),
            )
        return x, y, False
    for name in () if degrees or planar else usual_names(frame.names, "position"):
        if holds_pairs(frame.column(name)):
            return *lon_and_lat_of(frame, name, values_seen), True
    for name in frame.names:
        if spelling(name) == "polyline" or _holds(holds_trips, frame, name):
            raise whole_trips(name)
    mend = "Name them with {lon} and {lat}, {x} and {y}, or {position} if they share a column."
    raise _missing(frame, "coordinates", advice(mend))


def _holds(test: Callable[[pa.ChunkedArray], bool], frame: Frame, name: str) -> bool:
    """`test` of a column that may be of no use, and so need not be readable."""
    with suppress(InputError):
        return test(frame.column(name))
    return False


def _fit_degrees(frame: Frame, x: str, y: str) -> bool:
    def fit(rows: int) -> bool:
        east, north = (floats(require_numbers(frame.column(n)[:rows], n)) for n in (x, y))
        outside = (east < -180) | (east > 360) | (abs(north) > 90)
        return not (outside & (abs(east) + abs(north) < float("inf"))).any()

    return fit(_SAMPLE_ROWS) and fit(len(frame))


def find_time(frame: Frame, given: Mapping[str, Any]) -> str | None:
    if "time" in given:
        return given["time"]
    names = usual_names(frame.names, "time")
    if len(names) > 1:
        names = tuple(name for name in names if not is_time_of_day(frame.column(name))) or names
    time = _only(frame, names, "time")
    if time in usual_names(frame.names, "date") and _is_bare_date(frame.column(time)):
        for name in frame.names:
            is_clock = _holds(is_time_of_day, frame, name)
            if is_clock or name in usual_names(frame.names, "hour"):
                unit = spelling(name) if spelling(name) in digits.CLOCKS else "1h"
                more = "" if is_clock else ", {date} and {time_unit}"
                raise InputError(
                    f"Column {time!r} holds only dates. If {name!r} is the time of day, ",
                    advice("give {time}" + more + "; ", time=name, date=time, time_unit=unit),
                    advice("if not, give {time}.", time=time),
                )
    return time


def _is_bare_date(column: pa.ChunkedArray) -> bool:
    first = head(column)
    if is_text(first.type):
        return not pc.any(matches(first, ":")).as_py()
    if pa.types.is_timestamp(first.type):
        return bool(first.equals(pc.floor_temporal(first, unit="day")))
    if pa.types.is_integer(first.type):
        return bool((floats(first) < 1e8).all())
    return bool(pa.types.is_date(first.type))


def find_id(frame: Frame, given: Mapping[str, Any], values_seen: bool = True) -> Id | None:
    if "id" in given:
        return given["id"]
    names: list[str] = []
    for tier in tiers(tuple(frame.names), "id"):
        is_bare = spelling(tier[0]) == "id"
        if not names:
            names = [name for name in tier if not (is_bare and _numbers_rows(frame, name, True))]
            empty = [name for name in names if frame.column(name).null_count == len(frame) > 0]
            names = [name for name in names if name not in empty]
        elif is_bare and values_seen and len(frame) and "traj" not in spelling(names[0]):
            names += [name for name in tier if not _numbers_rows(frame, name, False)]
    return _only(frame, names, "id", lambda a, b: values_seen and _group_alike(a, b))


def _within_study(frame: Frame, id: Id | None, all_seen: bool) -> Id | None:
    """Movebank's names for animals and tags are unique only within a study."""
    if not (isinstance(id, str) and spelling(id).endswith("localidentifier")):
        return id
    for study in usual_names(frame.names, "study"):
        column = frame.column(study)
        others_may_follow = not all_seen and not column.null_count
        if others_may_follow or len(pc.unique(plain(column)).drop_null()) > 1:
            return id, study
    return id


def _numbers_rows(frame: Frame, name: str, ask: bool) -> bool:
    """Whether a column called just "id" tells rows apart, not trajectories."""
    column = frame.column(name)
    if len(column) < 3 or pa.types.is_nested(column.type) or column.null_count == len(column):
        return False
    for part in (column.slice(0, 64), column.slice(0, _SAMPLE_ROWS), column):
        distinct = len(pc.unique(plain(part)))
        if distinct < 0.9 * len(part):
            return False
    if not ask or (pa.types.is_integer(column.type) and distinct == len(column)):
        return True
    if len(column) < 20:
        return False
    raise InputError(
        f"Column {name!r} differs in nearly every row, so it may identify points, not "
        "trajectories. ",
        advice("Give {id} to use it, ", id=name),
        advice("another column, or {id} for one trajectory.", id=None),
    )


def _group_alike(a: pa.ChunkedArray, b: pa.ChunkedArray) -> bool:
    if pa.types.is_nested(a.type) or pa.types.is_nested(b.type):
        return False
    # Codes count up in order of first appearance, so equal groupings have equal codes.
    first, second = (pc.dictionary_encode(plain(ids)).combine_chunks().indices for ids in (a, b))
    return bool(first.equals(second))
