"""Fitting a detector on an input that need not fit in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fasttraj.atypical import AtypicalDetector
from fasttraj.atypical.inputs import Traced
from fasttraj.errors import InputError
from fasttraj.pipeline.engine import Engine
from fasttraj.pipeline.jobs import Answer, Classify
from fasttraj.tracks.row_counts import RowCounts


def ready_to_classify(
    engine: Engine, given: Mapping[str, Any], threads: int | None, detector: AtypicalDetector | None
) -> Classify:
    """The job, with a detector that has been fitted on this input unless it was already."""
    detector = AtypicalDetector() if detector is None else detector
    if not isinstance(detector, AtypicalDetector):
        raise InputError(f"Expected an AtypicalDetector, not a {type(detector).__name__}.")
    job = Classify(engine.source.columns, given, threads, detector)
    if not detector.is_fitted:
        parts, row_counts = engine.run(_Trace(**vars(job)), _collect)
        row_counts.check(job.columns)  # the pass that judges gives the warning
        detector.fit_traced(parts, threads)
    return job


@dataclass(frozen=True, kw_only=True)
class _Paths(Answer):
    traced: Traced


class _Trace(Classify):
    def __call__(self, part: pa.Table) -> Answer:
        tracks = self.tracks(part)
        return _Paths({}, tracks, traced=self.detector.trace(tracks))


def _collect(answers: Iterator[Answer]) -> tuple[list[Traced], RowCounts]:
    parts, row_counts = [], RowCounts()
    for answer in answers:
        assert isinstance(answer, _Paths)
        parts.append(answer.traced)
        row_counts += answer.row_counts
    return parts, row_counts
