"""The work on one part of an input, which is the same for files, streams and Spark."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.api.segmentation import SEGMENT_DETAILS, segment_columns
from fasttraj.api.summary import summary_table
from fasttraj.errors import InputError
from fasttraj.methods.base import Method
from fasttraj.tables.arrays import to_numpy
from fasttraj.tables.columns import Columns
from fasttraj.tables.frames import Frame
from fasttraj.tracks.row_counts import RowCounts
from fasttraj.tracks.tracks import Tracks

if TYPE_CHECKING:
    from fasttraj.atypical import AtypicalDetector


@dataclass(frozen=True)
class Answer:
    """What a job makes of some whole trajectories."""

    points: pa.Table | None = None
    """The part's rows, with new columns after their own."""
    rows: pa.Table | None = None
    """Rows about each trajectory, in order of first appearance."""
    first_rows: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """For each of `rows`, where its trajectory first appears in the part."""
    row_counts: RowCounts = RowCounts()
    trajectories: int = 0
    """Those with a usable point."""
    found: int = 0
    """Segments, or atypical trajectories."""

    @property
    def table(self) -> pa.Table:
        """The points, or the rows of a job that gives no points."""
        return self.rows if self.points is None else self.points


@dataclass(frozen=True)
class Job:
    columns: Columns
    given: Mapping[str, Any]
    """The caller's column keywords."""
    threads: int | None

    def __call__(self, part: pa.Table) -> Answer:
        raise NotImplementedError

    @property
    def keywords(self) -> dict[str, Any]:
        keywords = self.columns.keywords()
        if self.columns.id is None and "id" not in self.given:
            del keywords["id"]  # only the caller can vouch that the rows are one trajectory
        return keywords

    def extra_columns(self) -> tuple[str, ...]:
        """What the job reads beside the id, time and position, if the input has it."""
        return ()

    def needed(self, empty: pa.Table) -> list[str]:
        columns = self.columns
        names = {*columns.id_names, columns.time, columns.date, columns.x, columns.y}
        names.update(self.extra_columns())
        if (geometry := Frame(empty).geometry()) and names & set(geometry.axes):
            names.add(geometry.name)
        return [name for name in empty.column_names if name in names]

    def on_rows(self, part: pa.Table, row_in_input: Callable[[int], int]) -> Answer:
        """The answer, or an error that counts rows from the start of the whole input."""
        try:
            return self(part)
        except InputError as error:
            raise error.renumbered(row_in_input) from None

    def over(self, parts: Iterable[pa.Table]) -> Iterator[Answer]:
        """The answers for consecutive parts."""
        start = 0
        for part in parts:
            yield self.on_rows(part, start.__add__)
            start += len(part)


@dataclass(frozen=True)
class Segment(Job):
    method: Method
    output: str
    details: bool

    def extra_columns(self) -> tuple[str, ...]:
        return self.method.channel_columns()

    def __call__(self, part: pa.Table) -> Answer:
        tracks = Tracks(part, self.keywords, self.threads)
        new_columns = segment_columns(tracks, self.method, self.output, self.details)
        points = tracks.frame.with_columns(new_columns)
        groups = tracks.groups
        numbers = to_numpy(new_columns[self.output], pa.int32(), -1)
        numbers = numbers if groups.order is None else numbers.take(groups.order)
        counts = np.maximum.reduceat(numbers, groups.offsets[:-1]) + 1
        return Answer(
            points,
            self.summary(tracks, points),
            groups.first_rows().repeat(counts),
            tracks.row_counts,
            int(np.count_nonzero(counts)),
            int(counts.sum()),
        )

    def summary(self, tracks: Tracks, points: pa.Table) -> pa.Table | None:
        return None


@dataclass(frozen=True)
class SegmentAndSummarize(Segment):
    keep: tuple[str, ...]
    lines: Callable[..., pa.Table] | None
    """Adds each segment's line to the summary."""

    def extra_columns(self) -> tuple[str, ...]:
        return *super().extra_columns(), *self.keep, *SEGMENT_DETAILS

    def summary(self, tracks: Tracks, points: pa.Table) -> pa.Table:
        tracks = copy.copy(tracks)  # the rows are grouped, and their times parsed, only once
        tracks.frame = Frame(points)
        max_gap = self.method.max_gap
        rows = summary_table(tracks, segment=self.output, keep=self.keep, max_gap=max_gap)
        if self.lines is None:
            return rows
        return self.lines(points, rows, segment=self.output, **self.keywords)


@dataclass(frozen=True)
class Summarize(Job):
    segment: str
    keep: tuple[str, ...]
    max_gap: Any

    def extra_columns(self) -> tuple[str, ...]:
        return self.segment, *self.keep, *SEGMENT_DETAILS

    def __call__(self, part: pa.Table) -> Answer:
        tracks = Tracks(part, self.keywords, self.threads)
        rows = summary_table(tracks, segment=self.segment, keep=self.keep, max_gap=self.max_gap)
        return Answer(rows=rows, row_counts=tracks.row_counts)


@dataclass(frozen=True)
class Classify(Job):
    detector: "AtypicalDetector"

    def tracks(self, part: pa.Table) -> Tracks:
        from fasttraj.atypical import ordered_tracks  # segmenting does not wait for this import

        return ordered_tracks(part, self.keywords, self.threads)

    def __call__(self, part: pa.Table) -> Answer:
        tracks = self.tracks(part)
        rows = self.detector.verdicts(tracks)
        atypical = to_numpy(rows["atypical"], pa.int8(), -1)
        judged, flagged = (int(np.count_nonzero(atypical >= level)) for level in (0, 1))
        return Answer(None, rows, tracks.groups.first_rows(), tracks.row_counts, judged, flagged)
