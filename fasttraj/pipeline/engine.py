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
from fasttraj.io.formats.columnar import with_dictionaries, without_dictionaries
from fasttraj.pipeline.jobs import POINTS, Answer, Job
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
)
from fasttraj.runtime.progress import Progress

Result = TypeVar("Result")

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
        """What `consume` makes of answers whose tables are in the input's order.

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
        # Try the head first. If it is not grouped, the spill can go on with the same scan.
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
        needed, blank = job.needed(empty), job(empty).tables
        total = done = 0
        with ExitStack() as stack:
            results = {n: SlotFile(stack.enter_context(spill_file(self.folder))) for n in blank}
            parts, parts_again = self._counted(self.source.parts()), self.source.parts()
            if POINTS in blank and self.source.has_text:  # parsing twice is slower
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
                for name, table in answer.tables.items():
                    if name == POINTS:
                        add_by_row(results[name], table.drop_columns(needed), numbers, total)
                    elif len(table):
                        add_by_row(results[name], table, numbers[answer.first_rows(name)], total)
                done += len(part)
                self.progress(done, total)
                yield replace(answer, tables={})

            for name, slot_file in results.items():
                tables = in_row_order(slot_file, PART_ROWS, PART_BYTES)
                if name == POINTS:
                    tables = _side_by_side(self._counted(parts_again, total), tables)
                else:
                    tables = (with_dictionaries(table, blank[name].schema) for table in tables)
                yield from (Answer({name: table}) for table in tables)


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
