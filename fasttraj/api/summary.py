"""A row for each segment."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.api.segmentation import SEGMENT_DETAILS, SEGMENT_ID, require_segments
from fasttraj.errors import InputError
from fasttraj.motion.fixes import make_fixes
from fasttraj.motion.gaps import check_max_gap, split_at_gaps
from fasttraj.motion.totals import straight_lines, stretch_totals
from fasttraj.options import NS_PER_SECOND, Duration, names
from fasttraj.tables.arrays import from_numpy, nan_as_null, take
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.codes import Codes, stretches
from fasttraj.tracks.tracks import Batch, Tracks, concatenated


def summarize(
    points: Any,
    *,
    segment: str = SEGMENT_ID,
    keep: str | Sequence[str] = (),
    max_gap: Duration | Literal["auto"] | None = "auto",
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Any:
    """A row for each segment of `points`, which `segment` has labelled.

    A segment owns the step that leads into it, so durations and lengths add up to the trajectory's.
    A step across a gap counts in `gap_s` and `gap_m` instead. `keep` names columns whose value at
    each segment's first point is wanted too.
    """
    tracks = Tracks(points, columns, threads)
    table = summary_table(tracks, segment=segment, keep=keep, max_gap=max_gap)
    tracks.report()
    return tracks.frame.like(table)


def summary_table(
    tracks: Tracks, *, segment: str = SEGMENT_ID, keep: Any = (), max_gap: Any = "auto"
) -> pa.Table:
    """What `summarize` returns. It leaves unusable rows for the caller to report."""
    frame, clock, id_names = tracks.frame, tracks.clock, tracks.columns.id_names
    assert clock is not None
    codes = Codes(require_segments(tracks, segment), segment, tracks.threads)
    max_gap, keep = check_max_gap("max_gap", max_gap), names("keep", keep)
    kept = {name: frame.column(name) for name in keep if name not in (*id_names, segment)}
    kept |= {name: frame.column(name) for name in SEGMENT_DETAILS if name in frame.names}
    found = concatenated(
        tracks.map(lambda batch: _measure(batch, codes[batch.rows], max_gap), order_ties=bool(keep))
    )

    first_rows, last_rows = found.pop("first_row"), found.pop("last_row")
    table = tracks.id_columns(first_rows) | {segment: take(frame.column(segment), first_rows)}
    own = {"start_time": take(clock.values, first_rows), "end_time": take(clock.values, last_rows)}
    for name, values in found.items():
        own[name] = nan_as_null(values) if values.dtype.kind == "f" else from_numpy(values)
    for name in own.keys() & (table | kept):
        raise InputError(f"The summary has its own column {name!r}. Rename yours.")
    return pa.table(table | own | {name: take(column, first_rows) for name, column in kept.items()})


def _measure(batch: Batch, codes: NDArray[np.int32], max_gap: Any) -> dict[str, NDArray[Any]]:
    fixes = make_fixes(batch, split_at_gaps(batch, max_gap), repair=True)
    edges, track_edges = stretches(batch.offsets, codes)
    totals = stretch_totals(batch, fixes, edges, track_edges, infer_gaps=max_gap == "auto")

    # A segment is one stretch, unless the ids are not ours and one comes back after another.
    stretch = np.flatnonzero(codes[edges[:-1]] >= 0)
    key = (track_edges.searchsorted(stretch, side="right") << 32) | codes[edges[stretch]]
    first = last = stretch
    sizes = np.diff(edges)
    if (key[1:] > key[:-1]).all():

        def combine(values: NDArray[Any], how: np.ufunc = np.add) -> NDArray[Any]:
            return values[stretch]
    else:
        order = stretch[key.argsort(kind="stable")]
        starts = np.unique(np.sort(key), return_index=True)[1]
        by_time = order[starts].argsort()

        def combine(values: NDArray[Any], how: np.ufunc = np.add) -> NDArray[Any]:
            return how.reduceat(values[order], starts)[by_time]

        every = np.arange(len(sizes))
        first, last = combine(every, np.minimum), combine(every, np.maximum)

    start, end = totals.first_fix[first], totals.last_fix[last]
    seconds, length = combine(totals.active_ns) / NS_PER_SECOND, combine(totals.length)
    x, y = ("lon", "lat") if batch.geographic else ("x", "y")
    return {
        "first_row": batch.rows_of(edges[first]),
        "last_row": batch.rows_of(edges[last + 1] - 1),
        "points": combine(sizes),
        "duration_s": seconds,
        "length_m": length,
        "displacement_m": straight_lines(fixes, start, end),
        "mean_speed_mps": length / np.where(seconds > 0, seconds, np.nan),
        "max_speed_mps": np.where(seconds > 0, combine(totals.top_speed, np.maximum), np.nan),
        "gap_s": combine(totals.gap_ns) / NS_PER_SECOND,
        "gap_m": combine(totals.gap_length),
        f"start_{x}": fixes.x[start],
        f"start_{y}": fixes.y[start],
        f"end_{x}": fixes.x[end],
        f"end_{y}": fixes.y[end],
    }
