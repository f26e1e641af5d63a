"""A table seen as trajectories, handed to kernels one batch at a time."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.errors import InputError
from fasttraj.runtime.jit import scratch
from fasttraj.runtime.threads import batches, map_threads, thread_count
from fasttraj.tables.arrays import is_stored_as, plain, require_numbers, take, to_numpy
from fasttraj.tables.columns import find_columns
from fasttraj.tables.frames import as_frame
from fasttraj.tables.keys import trajectory_keys
from fasttraj.tables.times import NO_TIME, read_clock
from fasttraj.tracks.grouping import Groups, Reader, group_rows
from fasttraj.tracks.mixing import refuse_mixed_tracks
from fasttraj.tracks.ordering import is_tidy, tidy
from fasttraj.tracks.row_counts import RowCounts

Result = TypeVar("Result")
Rows = slice | NDArray[np.int64]

MAX_TRACK_POINTS = 1_000_000_000
_AIS_NO_LATITUDE = 91


@dataclass(frozen=True)
class Batch:
    """The usable points of some whole trajectories, each in time order. None is empty."""

    time: NDArray[np.int64]
    """Ticks of `ns_per_tick`; zeros if the input has no time."""
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    offsets: NDArray[np.int64]
    """Trajectory k is the points from offsets[k] up to offsets[k + 1]."""
    tracks: NDArray[np.int64]
    """Each trajectory's position in `Tracks.ids`."""
    rows: Rows
    """Each point's row in the input."""
    geographic: bool
    ns_per_tick: int

    def __len__(self) -> int:
        return len(self.time)

    def rows_of(self, points: NDArray[np.integer]) -> NDArray[np.int64]:
        if isinstance(self.rows, slice):
            return points.astype(np.int64, copy=False) + self.rows.start
        return self.rows[points]


def concatenated(parts: Sequence[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """The results of several batches as one."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Numbers:
    """A numeric column that batches read by row: views of a stretch, copies of scattered rows."""

    def __init__(self, column: pa.ChunkedArray, kind: pa.DataType, null: float) -> None:
        self._column, self._as = column, (kind, null)
        self._whole: NDArray[Any] | None = None
        self._lock = threading.Lock()
        if column.num_chunks == 1 and is_stored_as(column.type, kind) and not column.null_count:
            self._whole = to_numpy(column, kind, null)

    def __getitem__(self, rows: Rows) -> NDArray[Any]:
        if self._whole is not None:
            return self._whole[rows]
        if isinstance(rows, slice):
            return to_numpy(self._column.slice(rows.start, rows.stop - rows.start), *self._as)
        if not len(rows):
            return self[0:0]
        low, high = int(rows.min()), int(rows.max()) + 1
        if high - low <= 4 * len(rows):
            return self[low:high].take(rows - low)
        with self._lock:
            if self._whole is None:
                self._whole = self[0 : len(self._column)]
        return self._whole.take(rows)


class Tracks:
    """Finds the columns and groups the rows; `map` then runs work on batches, in threads."""

    def __init__(
        self,
        points: Any,
        keywords: Mapping[str, Any],
        threads: int | None = None,
        *,
        needs_time: bool = True,
    ) -> None:
        self.threads = thread_count(threads)
        self.frame = frame = as_frame(points)
        self.columns = columns = find_columns(frame, keywords, needs_time=needs_time)
        x, y = self.numbers(columns.x), self.numbers(columns.y)
        self.clock = read_clock(frame, columns.time, keywords) if columns.time else None
        time = [Numbers(self.clock.ticks, pa.int64(), NO_TIME)] if self.clock else []
        self._grouped: Sequence[Reader] = [each.__getitem__ for each in (x, y, *time)]
        if columns.id is not None:
            self._ids = trajectory_keys(frame, columns.id_names, self.threads)
            self.groups, self._grouped = group_rows(
                self._ids, columns.id_names[0], self._grouped, self.threads
            )
        else:
            self.groups = Groups(np.array([0, len(frame)] if len(frame) else [0]))
            if "id" not in keywords and time:
                everything = slice(0, len(frame))
                refuse_mixed_tracks(
                    time[0][everything], x[everything], y[everything], columns.geographic
                )
        if len(frame) > MAX_TRACK_POINTS and np.diff(self.groups.offsets).max() > MAX_TRACK_POINTS:
            raise InputError(f"A trajectory has over {MAX_TRACK_POINTS:,} points. Split it first.")
        self.row_counts = RowCounts()
        """Unusable rows, as counted by the last `map`."""

    def __len__(self) -> int:
        return len(self.groups.offsets) - 1

    @cached_property
    def ids(self) -> pa.ChunkedArray | None:
        """Each trajectory's key, in order of first appearance; None without an id column."""
        return None if self.columns.id is None else take(self._ids, self.groups.first_rows())

    def id_columns(self, rows: NDArray[np.int64]) -> dict[str, pa.ChunkedArray]:
        """The id columns at these rows, to lead a table of results."""
        return {name: take(self.frame.column(name), rows) for name in self.columns.id_names}

    def by_id(self) -> NDArray[np.int64]:
        """The trajectories in the order of their ids, which the order of the rows cannot change."""
        if self.ids is None:
            return np.arange(len(self))
        return to_numpy(pc.sort_indices(plain(self.ids)), pa.int64(), 0)

    def numbers(self, name: str) -> Numbers:
        """A column as float64, with NaN for null."""
        return Numbers(require_numbers(self.frame.column(name), name), pa.float64(), np.nan)

    def map(self, work: Callable[[Batch], Result], *, order_ties: bool = False) -> list[Result]:
        """`work` of each batch. An empty input makes one empty batch.

        Points that share a time are in order of position only with `order_ties`, which costs a
        copy. Call `report` afterwards, unless this table is one part of a larger input.
        """
        counted = []

        def load_and_work(span: tuple[int, int]) -> Result:
            batch, row_counts = self._load(*span, order_ties)
            if row_counts:
                counted.append(row_counts)
            return work(batch)

        results = map_threads(load_and_work, batches(self.groups.offsets), self.threads)
        rows = len(self.frame)
        self.row_counts = sum(counted, RowCounts(rows, no_id=rows - int(self.groups.offsets[-1])))
        return results

    def report(self) -> None:
        """Warn of unusable rows, or raise if they show that the input was misread."""
        self.row_counts.report(self.columns)

    def _load(self, first: int, last: int, order_ties: bool) -> tuple[Batch, RowCounts | None]:
        offsets = self.groups.offsets[first : last + 1]
        stretch = slice(int(offsets[0]), int(offsets[-1]))
        rows: Rows = stretch if self.groups.order is None else self.groups.order[stretch]
        offsets, tracks, row_counts = offsets - offsets[0], np.arange(first, last), None
        x, y, *times = (read(stretch) for read in self._grouped)
        geographic, timed = self.columns.geographic, bool(times)
        time = times[0] if timed else np.zeros(len(x), np.int64)
        if not is_tidy(time, x, y, offsets, geographic, not (order_ties and timed)):
            kept = scratch(len(x), np.int64)
            tidy(time, x, y, offsets, geographic, timed, kept, scratch(len(x), np.int64))
            kept = kept[: offsets[-1]]
            if len(kept) < len(x):
                row_counts = self._count_unusable(time, x, y, len(kept))
                occupied = np.flatnonzero(np.diff(offsets))
                offsets, tracks = np.append(offsets[occupied], len(kept)), tracks[occupied]
            time, x, y = time.take(kept), x.take(kept), y.take(kept)
            rows = kept + rows.start if isinstance(rows, slice) else rows.take(kept)
        ns_per_tick = self.clock.ns_per_tick if self.clock else 1
        return Batch(time, x, y, offsets, tracks, rows, geographic, ns_per_tick), row_counts

    def _count_unusable(
        self, time: NDArray[np.int64], x: NDArray[np.float64], y: NDArray[np.float64], usable: int
    ) -> RowCounts:
        no_time = int(np.count_nonzero(time == NO_TIME))
        swapped = 0
        if self.columns.geographic:
            is_longitude = (abs(y) > 90) & (y >= -180) & (y <= 360) & (y != _AIS_NO_LATITUDE)
            swapped = int(np.count_nonzero(is_longitude & (abs(x) <= 90)))
        return RowCounts(0, 0, no_time, len(time) - usable - no_time, swapped)
