"""Jobs from file to file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fasttraj import io
from fasttraj.atomic import PathLike
from fasttraj.methods import DEFAULT, Method, as_method
from fasttraj.segmentation import SEGMENT_ID, segment_columns
from fasttraj.tables.arrays import to_numpy
from fasttraj.tables.columns import Columns
from fasttraj.tables.tally import Tally
from fasttraj.tables.tracks import Tracks


@dataclass(frozen=True)
class Report:
    """What a job found."""

    columns: Columns
    tally: Tally
    trajectories: int
    segments: int


def segment_files(
    inputs: Any,
    path: PathLike,
    method: str | Method = DEFAULT,
    *,
    summary: PathLike | None = None,
    keep: Sequence[str] = (),
    output: str = SEGMENT_ID,
    details: bool = False,
    threads: int | None = None,
    progress: Callable[[int, int | None], None] | None = None,
    **columns: Any,
) -> Report:
    """Segment files into `path`."""
    method = as_method(method)
    io.check_outputs([each for each in (path, summary) if each], io.input_files(inputs))
    verbatim = io.is_text(path)
    tracks = Tracks(io.scan(inputs, verbatim=verbatim, **columns).read_all(), columns, threads)
    new_columns = segment_columns(tracks, method, output, details)
    tracks.report()
    segmented = tracks.frame.with_columns(new_columns)
    if summary:
        from fasttraj.summary import summary_table

        again = Tracks(segmented, columns, threads)
        rows = summary_table(again, segment=output, keep=keep, max_gap=method.max_gap)
        if io.wants_lines(summary):
            rows = io.segment_lines(segmented, rows, segment=output, **columns)
        io.write(rows, summary)
    io.write(segmented, path)
    numbers = to_numpy(new_columns[output], pa.int32(), -1)
    counts = tracks.map(lambda batch: numbers[batch.rows_of(batch.offsets[1:] - 1)] + 1)
    return Report(
        tracks.columns, tracks.tally, sum(map(len, counts)), int(sum(c.sum() for c in counts))
    )
