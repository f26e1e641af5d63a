"""The driver that all methods share: gaps, fixes, the method's cuts, and a label for each row."""

from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice
from fasttraj.methods.base import BEHAVIOUR, CUT_STRENGTH, IS_STOP, Method
from fasttraj.methods.registry import DEFAULT, as_method
from fasttraj.motion.fixes import make_fixes
from fasttraj.motion.gaps import split_at_gaps
from fasttraj.options import flag
from fasttraj.runtime.jit import In, Out, kernel, scratch
from fasttraj.runtime.threads import BATCH_POINTS, batches, map_threads
from fasttraj.tables.arrays import from_strings
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.results import RowColumns
from fasttraj.tracks.tracks import Batch, Tracks, concatenated

SEGMENT_ID = "segment_id"
CUT_REASON = "cut_reason"
SEGMENT_DETAILS = (BEHAVIOUR, CUT_REASON, CUT_STRENGTH, IS_STOP)
CUT_REASONS = ("start", "gap", "change")
_START, _GAP, _CHANGE = range(3)

Arrays = dict[str, NDArray[Any]]


def segment(
    points: Any,
    method: str | Method = DEFAULT,
    *,
    output: str = SEGMENT_ID,
    details: bool = False,
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Any:
    """Split each trajectory into segments of one behaviour.

    Returns `points`, in its own kind and order, with `segment_id` (or `output`) counting from 0
    along each trajectory. Rows with no id, time or valid position get null, with a warning.
    `details` adds `cut_reason` and, where the method has them, `cut_strength`, `change_score` and
    `is_stop`.
    """
    method = as_method(method)
    tracks = Tracks(points, columns, threads)
    new_columns = segment_columns(tracks, method, output, details)
    tracks.report()
    return tracks.frame.with_columns(new_columns)


def segment_columns(
    tracks: Tracks, method: Method, output: str = SEGMENT_ID, details: bool = False
) -> dict[str, pa.Array]:
    """The columns that `segment` adds. It leaves unusable rows for the caller to report."""
    if not isinstance(output, str) or not output:
        raise InputError(f"output must be a column name, not {output!r}.")
    tracks.frame.require_free([output], advice("Drop it, or name the new one with {output}"))
    columns = _columns(tracks, method, flag("details", details))
    ids = columns.pop(SEGMENT_ID)
    if output in columns:
        raise InputError(
            advice("{output} is the name of another new column. Choose another.", output=output)
        )
    tracks.frame.require_free(columns)
    for name, values in {CUT_REASON: from_strings(CUT_REASONS), **method.categories()}.items():
        if name in columns:
            columns[name] = pa.DictionaryArray.from_arrays(columns[name], values)
    return {output: ids, **columns}


def segment_ids(tracks: Tracks, method: Method) -> pa.Array:
    """The ids alone, whatever columns the table has."""
    return _columns(tracks, method, details=False)[SEGMENT_ID]


def require_segments(tracks: Tracks, name: str) -> pa.ChunkedArray:
    if name not in tracks.frame.names:
        raise InputError(
            f"There is no column {name!r}. ",
            advice("Run segment() first, or name the column of segment ids with {segment}."),
        )
    return tracks.frame.column(name)


def _columns(tracks: Tracks, method: Method, details: bool) -> dict[str, pa.Array]:
    channels = [tracks.numbers(name) for name in method.channel_columns()]
    results = RowColumns(tracks)

    def segment_batch(batch: Batch) -> None:
        runs = split_at_gaps(batch, method.max_gap)
        own = [column[batch.rows] for column in channels]
        # A batch is larger than usual when one track is; then its runs are shared out again.
        parts = map_threads(
            lambda span: _cut_runs(batch, runs[span[0] : span[1] + 1], method, own, details),
            batches(runs) if len(batch) > 2 * BATCH_POINTS else [(0, len(runs) - 1)],
            max(1, round(tracks.threads * len(batch) / max(1, len(tracks.frame)))),
        )
        per_segment, per_point = (concatenated(each) for each in zip(*parts, strict=True))
        results.put(batch, _spread(batch, per_segment) | per_point)

    tracks.map(segment_batch)
    return results.finish()


def _cut_runs(
    batch: Batch, runs: NDArray[np.int64], method: Method, channels: list[Any], details: bool
) -> tuple[Arrays, Arrays]:
    """What the method says of each segment, and of each point."""
    fixes = make_fixes(batch, runs, repair=method.repair, channels=channels)
    cuts = method.cut(fixes, details)
    cuts.starts[fixes.offsets[:-1]] = True
    starts = np.flatnonzero(cuts.starts)
    per_segment: Arrays = {"first_point": fixes.point[starts]}
    if details:
        per_segment[CUT_REASON] = np.where(fixes.time[starts] == 0, _GAP, _CHANGE).astype(np.int8)
    per_segment |= {name: values[starts] for name, values in cuts.per_segment.items()}
    per_point = {
        name: values.repeat(np.diff(fixes.point, append=runs[-1]))
        for name, values in cuts.per_fix.items()
    }
    return per_segment, per_point


def _spread(batch: Batch, per_segment: Arrays) -> Arrays:
    """Number the segments along each trajectory, and repeat their values for each point."""
    first_point, ids = per_segment.pop("first_point"), scratch(len(batch), np.int32)
    _number(first_point, batch.offsets, ids)
    if not per_segment:
        return {SEGMENT_ID: ids}
    if CUT_REASON in per_segment:
        per_segment[CUT_REASON][ids[first_point] == 0] = _START
    sizes = np.diff(first_point, append=len(batch))
    return {SEGMENT_ID: ids} | {name: each.repeat(sizes) for name, each in per_segment.items()}


@kernel
def _number(first_point: In[np.int32], offsets: In[np.int64], ids: Out[np.int32]) -> None:
    track = number = 0
    for segment in range(len(first_point)):
        stop = first_point[segment + 1] if segment + 1 < len(first_point) else len(ids)
        ids[first_point[segment] : stop] = number
        is_last = stop == offsets[track + 1]
        track, number = track + is_last, 0 if is_last else number + 1
