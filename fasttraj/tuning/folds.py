"""Labelled trajectories, dealt into folds for cross-validation."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.api.segmentation import segment_ids
from fasttraj.methods.base import Method
from fasttraj.methods.baselines.gap import Gap
from fasttraj.methods.space import Scales
from fasttraj.motion.fixes import make_fixes
from fasttraj.motion.per_run import step_ns, step_quantiles
from fasttraj.options import NS_PER_SECOND
from fasttraj.tables.arrays import take
from fasttraj.tracks.batch import Batch
from fasttraj.tracks.codes import stretches
from fasttraj.tracks.marks import marker_columns
from fasttraj.tracks.tracks import Tracks
from fasttraj.tuning.scores import POINTS, Scores, Tolerance, Truth


class Folds:
    """Each trajectory with a label is in one fold, which the order of the rows does not affect."""

    def __init__(
        self,
        tracks: Tracks,
        label: str | None,
        truth: str | None,
        count: int,
        seed: int,
        tolerance: Tolerance = None,
    ) -> None:
        self.tracks, self._label, self._truth = tracks, label, truth
        self.truth = Truth(tracks, label, truth, tolerance)
        sums = self.truth.sums(segment_ids(tracks, Gap()))
        tracks.report()
        Scores.from_sums(sums)  # refuses a table with nothing to score

        by_id = tracks.by_id()
        self.labelled = np.compress(sums[by_id, POINTS] > 0, by_id)
        self.count = min(count, len(self.labelled))
        self.fold = np.full(len(tracks), -1)
        shuffled = np.random.default_rng(seed).permutation(self.labelled)
        self.fold[shuffled] = np.arange(len(shuffled)) % self.count

        parts = zip(*tracks.map(self._measure, order_ties=True), strict=True)
        rows, row_track, self._steps, self._segments = map(np.hstack, parts)
        order = np.argsort(np.argsort(by_id)[row_track], kind="stable")
        self._rows, self._row_track = rows[order], row_track[order]

    def sums(self, method: Method) -> NDArray[np.float64]:
        """A row of `Truth.sums` totals for each fold."""
        sums = self.truth.sums(segment_ids(self.tracks, method))
        totals = np.zeros((self.count, sums.shape[1]))
        np.add.at(totals, self.fold[self.labelled], sums[self.labelled])
        return totals

    def trained(self, method: Method, folds: Collection[int]) -> Method:
        """The method after learning from these folds, given by id and time in a pyarrow table."""
        rows = self._rows[self._in(folds, self._row_track)]
        found, frame = self.tracks.columns, self.tracks.frame
        used = (*found.id_names, found.date, found.time, found.x, found.y, self._label, self._truth)
        extra = (*marker_columns(frame.names), *method.channel_columns())
        names = [name for name in (*used, *extra) if name is not None]
        table = pa.table({name: take(frame.column(name), rows) for name in names})
        return method.trained(
            table,
            label=self._label,
            truth=self._truth,
            threads=self.tracks.threads,
            **found.keywords(),
        )

    def scales(self, folds: Collection[int]) -> Scales:
        """Of these folds alone. Rounding lets most sets of folds agree, and so share trials."""

        def rounded(values: NDArray[Any]) -> float:
            values = values[values > 0]
            return float(2 ** np.round(np.log2(np.median(values)))) if len(values) else 1.0

        _, seconds, lengths = self._steps[:, self._in(folds, self._steps[0])]
        _, durations, points = self._segments[:, self._in(folds, self._segments[0])]
        return Scales(
            step_s=rounded(seconds),
            step_length=rounded(lengths),
            segment_s=rounded(durations),
            segment_points=rounded(points),
        )

    def _in(self, folds: Iterable[int], tracks: NDArray[Any]) -> NDArray[np.bool_]:
        return np.isin(self.fold, list(folds))[tracks.astype(np.intp, copy=False)]

    def _measure(self, batch: Batch) -> tuple[NDArray[Any], ...]:
        """Each point's row and track; each track's median step; each true segment's size."""
        rows, track = (
            batch.rows_of(np.arange(len(batch))),
            batch.tracks.repeat(np.diff(batch.offsets)),
        )
        fixes = make_fixes(batch, batch.offsets, repair=False)
        seconds = step_quantiles(fixes, step_ns(fixes), 0.5) / NS_PER_SECOND
        lengths = step_quantiles(fixes, np.where(fixes.length > 0, fixes.length, np.nan), 0.5)

        codes = self.truth.codes[batch.rows]
        edges, _ = stretches(batch.offsets, codes)
        starts, points = edges[:-1], np.diff(edges)
        ticks = batch.time[starts + points - 1] - batch.time[starts]
        segments = np.stack([track[starts], ticks * (batch.ns_per_tick / NS_PER_SECOND), points])
        return (
            rows,
            track,
            np.stack([batch.tracks, seconds, lengths]),
            segments[:, codes[starts] >= 0],
        )
