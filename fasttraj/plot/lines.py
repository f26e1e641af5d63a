"""A segmented table as coloured lines, for the pictures and the web map alike."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.api.segments import Segments
from fasttraj.errors import InputError
from fasttraj.tables.arrays import plain, take
from fasttraj.tables.encoding import encode
from fasttraj.tables.keys import SEPARATOR
from fasttraj.tracks.tracks import Batch, Tracks, concatenated

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#7b52ab",
    "#56b4e9", "#cc79a7", "#8c6d31", "#a2b627", "#17456b",
)  # fmt: skip
GREY = "#b0b0b0"
_COLOURS = (*PALETTE, GREY)


@dataclass(frozen=True)
class Lines:
    """The usable points, track by track in time order."""

    x: Floats
    y: Floats
    seconds: Floats
    """Since the track began."""
    row: Integers
    track: Integers
    starts: Flags
    """Whether a segment starts here."""
    joined: Flags
    """Whether the step that arrives here was observed."""
    colour: Integers

    def __getitem__(self, points: Flags) -> "Lines":
        return Lines(*(getattr(self, field.name)[points] for field in fields(self)))

    def on_globe(self) -> "Lines":
        """With no step drawn the long way round the Earth."""
        lon = side_by_side(self.x)
        return replace(self, x=lon, joined=self.joined & (abs(np.diff(lon, prepend=lon[0])) <= 180))

    def by_colour(self) -> Iterator[tuple[str, Integers]]:
        """Each colour's points, with -1 wherever its line breaks. A step has its end's colour."""
        for number in np.flatnonzero(np.bincount(self.colour)):
            own = self.colour == number
            arrives = own & self.joined
            leaves = np.append(arrives[1:], False)
            points = np.flatnonzero(own | leaves)
            yield _COLOURS[number], np.insert(points, np.flatnonzero(~leaves[points]) + 1, -1)


def broken(values: Floats, points: Integers) -> Floats:
    return np.where(points < 0, np.nan, values[points])


def side_by_side(lon: Floats) -> Floats:
    """Longitudes from -180 or from 0, whichever keeps them closer together."""
    atlantic, pacific = (lon + 180) % 360 - 180, lon % 360
    return pacific if np.ptp(pacific) < np.ptp(atlantic) - 1e-6 else atlantic


def texts(column: pa.ChunkedArray, rows: Integers) -> list[str]:
    values = plain(take(column, rows))
    with suppress(pa.ArrowException):  # bytes, say, which Python can still spell
        values = values.cast(pa.large_string())
    return ["" if value is None else str(value) for value in values.to_pylist()]


def find_track(tracks: Tracks, trajectory: object) -> int:
    """The place in `tracks.ids` of an id, or of its spelling."""
    ids = [] if tracks.ids is None else texts(tracks.ids, np.arange(len(tracks)))
    if isinstance(trajectory, list | tuple):
        trajectory = SEPARATOR.join(map(str, trajectory))
    if str(trajectory) not in ids:
        some = f" Some ids are: {', '.join(ids[:5])}." if ids else " The input has no id column."
        raise InputError(f"There is no trajectory {trajectory!r}.{some}")
    return ids.index(str(trajectory))


class Segmented:
    """`lines` to draw, and a `legend` of (colour, value) if a column gives the colours."""

    def __init__(
        self,
        points: Any,
        keywords: Mapping[str, Any],
        segment: str,
        colour: str | None,
        trajectory: object,
    ) -> None:
        self.tracks = tracks = Tracks(points, keywords)
        frame = tracks.frame
        self._segments = Segments(tracks, segment)
        self.legend: list[tuple[str, str]] = []
        lines = Lines(**concatenated(tracks.map(self._batch_lines, order_ties=True)))
        tracks.row_counts.check(tracks.columns)
        if trajectory is not None:
            lines = lines[lines.track == find_track(tracks, trajectory)]
        if not len(lines.x):
            raise InputError("There is no usable point to draw.")
        self.coloured_by = colour or ("behaviour" if "behaviour" in frame.names else segment)
        if self.coloured_by != segment:
            lines = replace(lines, colour=self._colours_of_values(lines.row))
        self.lines = lines

    def _batch_lines(self, batch: Batch) -> dict[str, NDArray[Any]]:
        row, sizes = batch.rows_of(np.arange(len(batch))), np.diff(batch.offsets)
        first = batch.offsets[:-1].repeat(sizes)
        stretches, starts = self._segments.of(batch), np.zeros(len(batch), bool)
        starts[stretches.edges[:-1]] = True
        number = starts.cumsum()
        return {
            "x": batch.x,
            "y": batch.y,
            "seconds": (batch.time - batch.time[first]).view(np.uint64) * (batch.ns_per_tick / 1e9),
            "row": row,
            "track": batch.tracks.repeat(sizes),
            "starts": starts,
            "joined": ~stretches.unreached(batch),
            "colour": (number - number[first] + batch.tracks.repeat(sizes)) % len(PALETTE),
        }

    def _colours_of_values(self, rows: Integers) -> Integers:
        """The commonest values get a colour each, in their own order, and the rest are grey."""
        codes, values = encode(self.tracks.frame.column(self.coloured_by), self.coloured_by)
        codes = codes[rows]
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        common = np.argsort(-counts, kind="stable")[: min(len(PALETTE), np.count_nonzero(counts))]
        common = common[pc.sort_indices(take(values, common)).to_pylist()]
        colours = np.full(len(values) + 1, len(PALETTE))  # the last is for null
        colours[common] = np.arange(len(common))
        self.legend = list(zip(PALETTE, texts(values, common), strict=False))
        if (colours[codes] == len(PALETTE)).any():
            self.legend.append((GREY, "other"))
        return colours[codes]
