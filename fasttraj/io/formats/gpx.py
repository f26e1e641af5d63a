"""Reading GPX: a trajectory for each track or route. Waypoints are left out."""

from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError
from fasttraj.io.parts import Part
from fasttraj.io.sources import File, opened
from fasttraj.tables.arrays import from_strings, null_where, require_numbers, scalar, try_cast
from fasttraj.tables.dates import parse_times

_ALWAYS = ("trajectory_id", "track_name", "time", "lon", "lat")


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _tracks(file: File) -> list[list[dict[str, str]]]:
    """The points of each track, with their own values and those of any extension."""
    tracks, points = [], []
    try:
        with opened(file) as stream:
            for _, element in ElementTree.iterparse(stream):
                tag = _tag(element)
                if tag in ("trkpt", "rtept"):
                    values = {_tag(leaf): (leaf.text or "").strip() for leaf in element.iter()}
                    position = {axis: element.get(axis, "") for axis in ("lon", "lat")}
                    points.append({k: v for k, v in values.items() if v} | position)
                    element.clear()
                elif tag in ("trk", "rte") and points:
                    name = {"track_name": element.findtext("{*}name", "")}
                    tracks.append([point | name for point in points])
                    points = []
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"it is not well-formed GPX ({error}). Export it again.") from None
    if not tracks:
        raise InputError("it has no track or route points.")
    return tracks


def _column(name: str, values: list[str]) -> pa.ChunkedArray:
    text = pa.chunked_array([from_strings(values)])
    text = null_where(text, pc.equal(text, scalar("")))
    if name == "time":  # UTC by definition, even without the Z
        times = parse_times(text, name)
        return times.cast(pa.timestamp(times.type.unit, "UTC"))
    if name in ("lon", "lat"):
        return require_numbers(text, name)
    is_words = name in (*_ALWAYS, "name", "cmt", "desc", "src", "sym", "type", "fix")
    return text if is_words else try_cast(text, pa.float64()) or text


def gpx_part(file: File, name: str) -> Part:
    tracks = _tracks(file)
    for number, track in enumerate(tracks, 1):
        for point in track:
            point["trajectory_id"] = name if len(tracks) == 1 else f"{name}#{number}"
    points = [point for track in tracks for point in track]
    names = dict.fromkeys([*_ALWAYS, *(key for point in points for key in point)])
    table = pa.table({key: _column(key, [p.get(key, "") for p in points]) for key in names})
    return Part(file, table.schema, lambda: iter([table]))
