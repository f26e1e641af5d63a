"""Jobs from file to file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import pyarrow as pa

from fasttraj import io
from fasttraj.api.segmentation import SEGMENT_ID
from fasttraj.errors import InputError, advice
from fasttraj.methods.base import Method
from fasttraj.methods.registry import DEFAULT, as_method
from fasttraj.options import names
from fasttraj.pipeline.engine import Engine, Progress
from fasttraj.pipeline.jobs import Answer, Job, Segment, SegmentAndSummarize
from fasttraj.pipeline.regroup import MAX_POINTS, check_max_points
from fasttraj.pipeline.source import Source
from fasttraj.storage.atomic import PathLike, atomic_path
from fasttraj.tables.columns import ColumnKeywords, Columns
from fasttraj.tracks.row_counts import RowCounts

if TYPE_CHECKING:
    from fasttraj.atypical import AtypicalDetector

Result = TypeVar("Result")


@dataclass(frozen=True)
class Report:
    """The columns that a job used, its unusable rows, and its trajectories with a usable one."""

    columns: Columns
    tally: RowCounts
    trajectories: int


@dataclass(frozen=True)
class SegmentReport(Report):
    segments: int


@dataclass(frozen=True)
class ClassifyReport(Report):
    atypical: int


def segment_files(
    inputs: Any,
    path: PathLike,
    method: str | Method = DEFAULT,
    *,
    summary: PathLike | None = None,
    keep: str | Sequence[str] = (),
    output: str = SEGMENT_ID,
    details: bool = False,
    threads: int | None = None,
    max_points: int = MAX_POINTS,
    temp_dir: PathLike | None = None,
    progress: Progress | None = None,
    **columns: Unpack[ColumnKeywords],
) -> SegmentReport:
    """Write to `path` what `segment` makes of files, folders or globs, in bounded memory.

    `summary` names a file for what `summarize` would then give, with the columns in `keep`. Both
    files appear whole, or neither does. Rows that are not grouped by trajectory go by way of
    `temp_dir`, by default the folder of `path`. A trajectory may have `max_points` points.
    """
    method, keep = as_method(method), names("keep", keep)
    if keep and not summary:
        raise InputError(
            advice("{keep} names columns for the summary. Name a file for it with {summary}.")
        )
    io.check_outputs([path, summary], inputs)
    settings = _settings(path, temp_dir, max_points, progress)

    def run(source: Source) -> SegmentReport:
        arguments = (source.columns, columns, threads, method, output, details)
        job = Segment(*arguments)
        if summary:
            lines = io.segment_lines if io.wants_lines(summary) else None
            job = SegmentAndSummarize(*arguments, keep, lines)
        return SegmentReport(source.columns, *_write(Engine(source, *settings), job, path, summary))

    return _on_source(run, inputs, columns, verbatim=io.is_text_file(path), needs_time=True)


def classify_files(
    inputs: Any,
    path: PathLike,
    detector: "AtypicalDetector | None" = None,
    *,
    threads: int | None = None,
    max_points: int = MAX_POINTS,
    temp_dir: PathLike | None = None,
    progress: Progress | None = None,
    **columns: Unpack[ColumnKeywords],
) -> ClassifyReport:
    """Write to `path` a verdict on each trajectory in files, folders or globs.

    A fitted detector gives what its `classify` would, in bounded memory. One that is not fitted, or
    none, gives what `fit_classify` would, and holds a curve for each trajectory but not the points.
    """
    from fasttraj.pipeline.fitting import ready_to_classify

    io.check_outputs([path], inputs)
    if io.wants_lines(path):
        raise InputError(f"Verdicts have no shapes to write to {path}. Use .parquet or .csv.")
    settings = _settings(path, temp_dir, max_points, progress)

    def run(source: Source) -> ClassifyReport:
        engine = Engine(source, *settings)
        job = ready_to_classify(engine, columns, threads, detector)
        return ClassifyReport(source.columns, *_write(engine, job, None, path))

    return _on_source(run, inputs, columns, verbatim=False, needs_time=False)


def _on_source(run: Callable[[Source], Result], inputs: Any, columns: Any, **how: bool) -> Result:
    """Text is taken to keep the types of its first rows. If it does not, the job starts again."""
    with suppress(io.TypesChange):
        return run(Source(inputs, columns, provisional=True, **how))
    return run(Source(inputs, columns, provisional=False, **how))


def _settings(
    path: PathLike, temp_dir: PathLike | None, max_points: int, progress: Progress | None
) -> tuple[Path, int, Progress]:
    # Not the system's temporary folder, which is often small or held in memory.
    folder = Path(temp_dir).expanduser() if temp_dir else Path(path).expanduser().resolve().parent
    if not folder.is_dir():
        raise InputError(
            f"There is no folder {folder} for temporary files. ", advice("Check {temp_dir}.")
        )
    return (
        folder,
        check_max_points("max_points", max_points),
        progress or (lambda done, total: None),
    )


def _write(
    engine: Engine, job: Job, points_path: PathLike | None, rows_path: PathLike | None
) -> tuple[RowCounts, int, int]:
    blank, own = job(engine.source.empty), engine.source.schema  # mistakes in the call show here

    def write(answers: Iterator[Answer]) -> tuple[RowCounts, int, int]:
        row_counts, trajectories, found, rows = RowCounts(), 0, 0, None
        with ExitStack() as stack:
            # The rows are finished first and named last, so neither file appears without the other.
            if rows_path:
                draft = stack.enter_context(atomic_path(rows_path))
            if points_path:
                schema = pa.schema([*own, *list(blank.table.schema)[len(own) :]], own.metadata)
                points = stack.enter_context(io.open_writer(points_path, schema, **job.keywords))
            for answer in answers:
                row_counts += answer.row_counts
                trajectories += answer.trajectories
                found += answer.found
                if answer.points:
                    points.write(answer.points)
                if answer.rows:
                    # Opened late, as only real rows show which type times that were text take.
                    rows = rows or stack.enter_context(
                        io.open_writer(draft, answer.rows.schema, spreadsheet_safe=True)
                    )
                    rows.write(answer.rows)
            if rows_path and rows is None:
                io.write(blank.rows, draft)
            row_counts.report(job.columns)
        return row_counts, trajectories, found

    return engine.run(job, write)
