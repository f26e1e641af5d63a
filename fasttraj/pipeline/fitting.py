"""Fitting a detector on an input that need not fit in memory."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from fasttraj.atypical import AtypicalDetector
from fasttraj.errors import InputError
from fasttraj.pipeline.engine import Engine
from fasttraj.pipeline.jobs import Answer, Classify
from fasttraj.runtime.threads import thread_count
from fasttraj.tables.arrays import plain
from fasttraj.tracks.row_counts import RowCounts
from fasttraj.tracks.tracks import Batch, Tracks

Result = TypeVar("Result")


def ready_to_classify(
    engine: Engine, given: Mapping[str, Any], threads: int | None, detector: AtypicalDetector | None
) -> Classify:
    """The job, with a detector that has been fitted on this input unless it was already."""
    detector = AtypicalDetector() if detector is None else detector
    if not isinstance(detector, AtypicalDetector):
        raise InputError(f"Expected an AtypicalDetector, not a {type(detector).__name__}.")
    job = Classify(engine.source.columns, given, threads, detector)
    with suppress(InputError):
        if detector.fitted:
            return job
    detector.fit_tracks(_TracksInParts(engine, job))
    return job


@dataclass(frozen=True)
class _Visit(Classify):
    visit: Callable[[Tracks], None]

    def __call__(self, part: pa.Table) -> Answer:
        tracks = self.tracks(part)
        self.visit(tracks)
        return Answer(row_counts=tracks.row_counts)


class _TracksInParts(Tracks):
    """As much of `Tracks` as fitting uses. `map` reads the input, and leaves `ids` behind."""

    def __init__(self, engine: Engine, job: Classify) -> None:
        self._engine, self._job = engine, job
        self.columns, self.threads = job.columns, thread_count(job.threads)

    def map(self, work: Callable[[Batch], Result], *, order_ties: bool = False) -> list[Result]:
        results: list[Result] = []
        ids: list[pa.Array] = []

        def visit(tracks: Tracks) -> None:
            earlier = sum(map(len, ids))
            results.extend(
                tracks.map(
                    lambda batch: work(replace(batch, tracks=batch.tracks + earlier)),
                    order_ties=order_ties,
                )
            )
            if tracks.ids is not None:
                ids.append(plain(tracks.ids).combine_chunks())

        def from_the_start(answers: Iterator[Answer]) -> RowCounts:
            results.clear()
            ids.clear()
            return sum((answer.row_counts for answer in answers), RowCounts())

        self.row_counts = self._engine.run(_Visit(**vars(self._job), visit=visit), from_the_start)
        self.ids = pa.chunked_array(ids) if ids else None
        return results

    def report(self) -> None:
        self.row_counts.check(self.columns)  # the pass that judges gives the warning
