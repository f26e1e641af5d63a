"""Finding which columns hold the id, the time and the position."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from fasttraj.errors import InputError, unknown
from fasttraj.options import Duration
from fasttraj.tables.arrays import floats, require_numbers
from fasttraj.tables.frames import Frame


class ColumnKeywords(TypedDict, total=False):
    """The keywords that every function takes. Usual names are recognised without them."""

    id: str | None
    time: str | None
    lon: str
    lat: str
    x: str
    y: str
    time_unit: Duration


@dataclass(frozen=True)
class Columns:
    """The columns in use."""

    id: str | None
    time: str | None
    x: str
    y: str
    geographic: bool

    def __str__(self) -> str:
        x, y = ("lon", "lat") if self.geographic else ("x", "y")
        return f"id={self.id}, time={self.time}, {x}={self.x}, {y}={self.y}"


# Spellings without case or punctuation. A later tier counts only if no earlier one is present.
_USUAL = {
    "id": (
        "trajectoryid trajid trackid tripid tid mmsi individuallocalidentifier vehicleid vesselid "
        "deviceid animalid userid uid",
        "id",
    ),
    "time": ("time timestamp datetime basedatetime", "t ts date"),
    "lon": ("lon long lng longitude locationlong",),
    "lat": ("lat latitude locationlat",),
    "x": ("x easting",),
    "y": ("y northing",),
}


def _usual(frame: Frame, role: str) -> str | None:
    spellings = [re.sub(r"[\W_]", "", name.lower()) for name in frame.names]
    for tier in _USUAL[role]:
        usual = tier.split()
        found = [name for name, spelt in zip(frame.names, spellings, strict=True) if spelt in usual]
        if len(found) > 1:
            raise InputError(
                f"Columns {' and '.join(map(repr, found))} could each be the {role}. "
                f"Choose one with {role}=."
            )
        if found:
            return found[0]
    return None


def _missing(frame: Frame, what: str, keywords: str) -> InputError:
    return InputError(f"Found no {what} among: {', '.join(frame.names)}. Name it with {keywords}.")


def _position(frame: Frame, given: Mapping[str, Any]) -> tuple[str, str, bool]:
    degrees, planar = given.get("lon") or given.get("lat"), given.get("x") or given.get("y")
    if degrees and planar:
        raise InputError("Give either lon= and lat= (degrees) or x= and y= (planar), not both.")
    if not planar:
        lon, lat = (given.get(role) or _usual(frame, role) for role in ("lon", "lat"))
        if lon and lat:
            return lon, lat, True
    if not degrees:
        x, y = (given.get(role) or _usual(frame, role) for role in ("x", "y"))
        if x and y:
            if not planar and len(frame) and _fit_degrees(frame, x, y):
                raise InputError(
                    f"Columns {x!r} and {y!r} could be degrees or planar units. Say which: "
                    f"lon={x!r} and lat={y!r}, or x={x!r} and y={y!r}."
                )
            return x, y, False
    raise _missing(frame, "pair of coordinates", "lon= and lat=, or x= and y=")


def _fit_degrees(frame: Frame, x: str, y: str) -> bool:
    east, north = (floats(require_numbers(frame.column(name), name)) for name in (x, y))
    return not ((east < -180) | (east > 360) | (abs(north) > 90)).any()


def find_columns(frame: Frame, given: Mapping[str, Any], *, needs_time: bool = True) -> Columns:
    for keyword in given:
        if keyword not in ColumnKeywords.__annotations__:
            raise unknown("keyword", keyword, ColumnKeywords.__annotations__)
    x, y, geographic = _position(frame, given)
    id, time = (given[role] if role in given else _usual(frame, role) for role in ("id", "time"))
    if time is None and needs_time:
        raise _missing(frame, "time column", "time=")
    return Columns(id, time, x, y, geographic)
