"""Running a job over files in bounded memory: whole, as a stream, or by way of the disk."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from fasttraj.errors import InputError
from fasttraj.pipeline.jobs import Answer, Job
from fasttraj.pipeline.regroup import NotGrouped, TrajectoryTooLong, whole_trajectories
from fasttraj.pipeline.source import PART_BYTES, PART_ROWS, Source
from fasttraj.pipeline.spill import (
    ROW,
    SlotFile,
    add_by_row,
    in_row_order,
    numbered,
    partitioned,
    recorded,
    replayed,
    row_numbers,
    spill_file,
    with_dictionaries,
    without_dictionaries,
)

Result = TypeVar("Result")
Progress = Callable[[int, int | None], None]

# A longer trajectory goes by way of the disk, where it needs only the columns that the job reads.
STREAMED_PARTS = 4


@dataclass(frozen=True)
class Engine:
    source: Source
    folder: Path
    """For temporary files."""
    max_points: int
    progress: Progress

    def run(self, job: Job, consume: Callable[[Iterator[Answer]], Result]) -> Result:
        """What `consume` makes of answers whose points and rows are in the input's order.

        The input is taken to be grouped until a row shows otherwise. `consume` then gets an
        exception, and is called again from the start.
        """
        with suppress(NotGrouped, TrajectoryTooLong), closing(self._in_order(job)) as answers:
            return consume(answers)
        with closing(self._spilled(job)) as answers:
            return consume(answers)

    def _in_order(self, job: Job) -> Generator[Answer, None, None]:
        source, id = self.source, job.columns.id_names
        if source.is_small and sum(map(len, source.head)) <= self.max_points:
            yield job(source.whole())
            return
        limit = min(self.max_points, STREAMED_PARTS * source.part_rows)
        # If the head shows that this will not work, the scan that has begun is not wasted.
        deque(whole_trajectories(source.head, id, limit), maxlen=0)
        yield from job.over(whole_trajectories(self._counted(source.parts()), id, limit))

    def _counted(self, parts: Iterable[pa.Table], total: int | None = None) -> Iterator[pa.Table]:
        rows = 0
        for part in parts:
            rows += len(part)
            self.progress(rows, total)
            yield part

    def _spilled(self, job: Job) -> Generator[Answer, None, None]:
        empty = self.source.empty
        needed, blank = job.needed(empty), job(empty)
        total = done = 0
        with ExitStack() as stack:
            new_columns = SlotFile(stack.enter_context(spill_file(self.folder)))
            rows = SlotFile(stack.enter_context(spill_file(self.folder)))
            parts, parts_again = self._counted(self.source.parts()), self.source.parts()
            if blank.points is not None and self.source.has_text:  # parsing twice is slower
                copy = stack.enter_context(spill_file(self.folder))
                parts = recorded(parts, empty.schema, copy)
                parts_again = replayed(copy, PART_ROWS, PART_BYTES)

            def slim_parts() -> Iterator[pa.Table]:
                nonlocal total
                for part in parts:
                    numbers = np.arange(total, total + len(part))
                    total += len(part)
                    yield numbered(without_dictionaries(part.select(needed), needed), numbers)

            whole = partitioned(
                slim_parts(), job.columns.id_names, self.folder, PART_ROWS, self.max_points
            )
            for part in stack.enter_context(closing(whole)):
                numbers = row_numbers(part)
                answer = job.on_rows(part.drop_columns(ROW), numbers.item)
                if answer.points is not None:
                    add_by_row(new_columns, answer.points.drop_columns(needed), numbers, total)
                if answer.rows:
                    add_by_row(rows, answer.rows, numbers[answer.first_rows], total)
                done += len(part)
                self.progress(done, total)
                yield replace(answer, points=None, rows=None)

            if blank.rows is not None:
                for table in in_row_order(rows, PART_ROWS, PART_BYTES):
                    yield Answer(rows=with_dictionaries(table, blank.rows.schema))
            if blank.points is not None:
                results = in_row_order(new_columns, PART_ROWS, PART_BYTES)
                for table in _side_by_side(self._counted(parts_again, total), results):
                    yield Answer(points=table)


def _side_by_side(parts: Iterable[pa.Table], results: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each part with as many rows of the results, which are cut elsewhere."""
    changed = InputError("The input changed while it was being read. Run again once it is written.")
    waiting = next(results)
    for part in parts:
        while len(waiting) < len(part):
            if (more := next(results, None)) is None:
                raise changed
            waiting = pa.concat_tables([waiting, more])
        for field, column in zip(waiting.schema, waiting.columns, strict=True):
            part = part.append_column(field, column.slice(0, len(part)))
        waiting = waiting.slice(len(part))
        yield part
    if len(waiting) or next(results, None):
        raise changed
