"""Jobs from file to file."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import pyarrow as pa

from fasttraj import io
from fasttraj.api.segmentation import SEGMENT_ID
from fasttraj.errors import FilePath, InputError, advice
from fasttraj.io.writing import Writer, open_draft
from fasttraj.methods.base import Method
from fasttraj.methods.registry import DEFAULT, as_method
from fasttraj.options import names
from fasttraj.pipeline.engine import Engine
from fasttraj.pipeline.jobs import POINTS, Answer, Job, Segment, SegmentAndSummarize
from fasttraj.pipeline.regroup import MAX_POINTS, check_max_points
from fasttraj.pipeline.source import Source
from fasttraj.runtime.progress import Progress
from fasttraj.storage.addresses import PathLike, is_remote
from fasttraj.storage.atomic import atomic_path, cannot_write, folder_for_drafts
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
        paths = {POINTS: path, "summary": summary} if summary else {POINTS: path}
        row_counts, counts = _write(Engine(source, *settings), job, paths)
        return SegmentReport(source.columns, row_counts, **counts)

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
        raise cannot_write(path, "verdicts have no shapes. Use .parquet or .csv.")
    settings = _settings(path, temp_dir, max_points, progress)

    def run(source: Source) -> ClassifyReport:
        engine = Engine(source, *settings)
        job = ready_to_classify(engine, columns, threads, detector)
        row_counts, counts = _write(engine, job, {"verdicts": path})
        return ClassifyReport(source.columns, row_counts, **counts)

    return _on_source(run, inputs, columns, verbatim=False, needs_time=False)


def _on_source(run: Callable[[Source], Result], inputs: Any, columns: Any, **how: bool) -> Result:
    """Text is taken to keep the types of its first rows. If it does not, the job starts again."""
    with suppress(io.TypesChange):
        return run(Source(inputs, columns, provisional=True, **how))
    return run(Source(inputs, columns, provisional=False, **how))


def _settings(
    path: PathLike, temp_dir: PathLike | None, max_points: int, progress: Progress | None
) -> tuple[Path, int, Progress]:
    folder = folder_for_drafts(path, temp_dir)
    if not folder.is_dir():
        raise InputError(
            "There is no folder ",
            FilePath(folder),
            advice(" for temporary files. Check {temp_dir}."),
        )
    return (
        folder,
        check_max_points("max_points", max_points),
        progress or (lambda done, total: None),
    )


def _write(
    engine: Engine, job: Job, paths: Mapping[str, PathLike]
) -> tuple[RowCounts, Counter[str]]:
    """Write each of the job's tables to its path. None appears until all are complete."""
    blank, own = job(engine.source.empty), engine.source.schema  # mistakes in the call show here

    def opened(name: str, draft: Path, schema: pa.Schema) -> AbstractContextManager[Writer]:
        if name != POINTS:
            return open_draft(draft, paths[name], schema, spreadsheet_safe=True)
        schema = pa.schema([*own, *list(schema)[len(own) :]], own.metadata)
        return open_draft(draft, paths[name], schema, **job.keywords)

    def write(answers: Iterator[Answer]) -> tuple[RowCounts, Counter[str]]:
        row_counts, counts = RowCounts(), Counter(blank.counts)
        writers: dict[str, Writer] = {}
        with ExitStack() as stack:
            # The stack unwinds backwards: it closes the writers, then uploads the largest file,
            # which is the likeliest step to fail, and renames the local drafts last.
            order = sorted(paths, key=lambda name: (is_remote(paths[name]), name == POINTS))
            drafts = {n: stack.enter_context(atomic_path(paths[n], engine.folder)) for n in order}

            def put(name: str, table: pa.Table) -> None:
                if name not in writers:
                    writers[name] = stack.enter_context(opened(name, drafts[name], table.schema))
                writers[name].write(table)

            for answer in answers:
                row_counts += answer.row_counts
                counts.update(answer.counts)
                for name, table in answer.tables.items():
                    if len(table):  # only real rows show which type times that were text take
                        put(name, table)
            for name in paths.keys() - writers.keys():
                put(name, blank.tables[name])
            row_counts.report(job.columns)
        return row_counts, counts

    return engine.run(job, write)
