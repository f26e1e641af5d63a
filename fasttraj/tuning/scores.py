"""Scoring segments against the truth."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.api.segmentation import SEGMENT_ID, require_segments
from fasttraj.errors import InputError, advice
from fasttraj.methods.base import BEHAVIOUR
from fasttraj.options import NS_PER_SECOND, Duration, duration, either, nanoseconds
from fasttraj.runtime.jit import ONE, In, Out2d, kernel, scratch, unsigned
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tables.encoding import encode
from fasttraj.tracks.batch import Batch
from fasttraj.tracks.codes import Codes
from fasttraj.tracks.tracks import Tracks
from fasttraj.tuning.boundaries import matched_boundaries
from fasttraj.tuning.confusion import accuracy, confusion_table

# What `Truth.sums` adds up for each trajectory. Every score is a ratio of their totals.
PURITY, COVERAGE, COVERING, MATCHES, FOUND, TRUE, POINTS, BOUNDARIES, BOUNDARY_MATCHES = range(9)
# The rows of a table of pieces. Times are counted: each distinct one that is scored adds 1.
_TRACK, _FOUND, _LABEL, _TRUE, _SIZE, _FIRST_TIME, _LAST_TIME, _FIRST_POINT = range(8)

_AUTO_TOLERANCE_SHARE = 0.1

Tolerance = Duration | Literal["auto"] | None


@dataclass(frozen=True)
class Scores:
    """What `evaluate` returns: fractions from 0 to 1, with all trajectories' segments pooled.

    Attributes:
        purity: The share of a found segment that has its commonest label, on average.
        coverage: The largest share of a true segment that lies in one found segment, on average.
        harmonic_mean: Of those two. It can be high with no cuts at all: read `segment_f1` too.
        segment_f1: A found and a true segment match if their intersection is over half their union.
        covering: Each true segment's best intersection over union, weighted by its points.
        segments: How many were found.
        true_segments: How many there are.
        boundary_f1: A found and a true boundary match, one to one, if they are within the
            `tolerance`. None without one.
        accuracy: The share of the points whose `behaviour` is their label. Behaviours that are
            only numbered each stand for their commonest label. None without that column.
        confusion: A pyarrow table of the `points` that have each `label` and `behaviour`, or None.

    Examples:
        >>> scores = ft.evaluate(ft.segment(synthetic.tracks(3)), label="label")
        >>> scores.segment_f1 > 0.8, scores.accuracy
        (True, None)
    """

    purity: float
    coverage: float
    harmonic_mean: float
    segment_f1: float
    covering: float
    segments: int
    true_segments: int

    # Fields of the subclasses alone.
    boundary_f1 = None
    accuracy = None
    confusion = None

    def figures(self) -> dict[str, float]:
        """The numbers, by name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "confusion"}

    @staticmethod
    def from_sums(sums: NDArray[np.float64]) -> "Scores":
        """From some rows of `Truth.sums`."""
        total = sums.sum(axis=0)
        if not total[POINTS]:
            raise InputError("There is nothing to score: no usable row has a segment and a label.")
        known = {name: float(value) for name, value in ratios(total).items() if not np.isnan(value)}
        kind = BoundaryScores if "boundary_f1" in known else Scores
        return kind(**known, segments=int(total[FOUND]), true_segments=int(total[TRUE]))


@dataclass(frozen=True)
class BoundaryScores(Scores):
    """Given a tolerance."""

    boundary_f1: float  # type: ignore[assignment]


@dataclass(frozen=True)
class NamedScores(Scores):
    """Of segments that have behaviours."""

    accuracy: float  # type: ignore[assignment]
    confusion: pa.Table = field(default=None, repr=False, hash=False)


@dataclass(frozen=True)
class NamedBoundaryScores(NamedScores, BoundaryScores):
    """Of segments that have behaviours, given a tolerance."""


def ratios(totals: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    """The scores of a total of `Truth.sums`, or of each of several rows of totals."""
    total = totals.T
    purity, coverage = total[PURITY] / total[FOUND], total[COVERAGE] / total[TRUE]
    both_have_none = total[BOUNDARIES] == 0  # which is full agreement
    matched = 2 * total[BOUNDARY_MATCHES] + both_have_none
    return {
        "purity": purity,
        "coverage": coverage,
        "harmonic_mean": 2 * purity * coverage / (purity + coverage),
        "segment_f1": 2 * total[MATCHES] / (total[FOUND] + total[TRUE]),
        "covering": total[COVERING] / total[POINTS],
        "boundary_f1": matched / (total[BOUNDARIES] + both_have_none),
    }


def evaluate(
    points: Any,
    *,
    label: str | None = None,
    truth: str | None = None,
    segment: str = SEGMENT_ID,
    tolerance: Tolerance = None,
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Scores:
    """Score segments, and the names of their behaviours, against labels.

    Rows with a null segment, label or truth are left out. A null `behaviour` counts as wrong.

    Args:
        points: A table that `segment` returned, or any with a column of segment ids.
        label: The column of true behaviours. A true segment is a streak of one label in time.
        truth: A column of true segment ids, to use in place of those streaks.
        segment: The column of segment ids.
        tolerance: How far in time a boundary may be from a true one, for `boundary_f1`. "auto" is
            a tenth of the table's true scale, plus its median step.
        threads: By default, as many as Arrow uses.
        **columns: The usual column keywords.

    Returns:
        The scores. With `label` and a `behaviour` column, they include `accuracy` and `confusion`.

    Examples:
        >>> points = synthetic.tracks(10)
        >>> found = ft.segment(points, ft.Behaviours.fit(points, label="label"))
        >>> scores = ft.evaluate(found, label="label")
        >>> round(scores.accuracy, 1), scores.confusion.column_names
        (1.0, ['label', 'behaviour', 'points'])
    """
    tracks = Tracks(points, columns, threads)
    found = require_segments(tracks, segment)
    behaviours = behaviour_column(tracks, label, truth)
    scores = Truth(tracks, label, truth, tolerance).scores(found, behaviours)
    tracks.row_counts.check(tracks.columns)
    return scores


def true_scale_s(
    points: Any,
    *,
    label: str | None = None,
    truth: str | None = None,
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> float:
    """The scale that labels show: the median true segment, first fix to last, plus the median step.

    Args:
        points: Any table of labelled tracks.
        label: As for `evaluate`.
        truth: As for `evaluate`.
        threads: By default, as many as Arrow uses.
        **columns: The usual column keywords.

    Returns:
        Seconds, to give a method as its `scale`.

    Examples:
        >>> from fasttraj.tuning import true_scale_s
        >>> points = synthetic.tracks(3)
        >>> method = ft.TSMF(scale=true_scale_s(points, label="label"))
    """
    return Truth(Tracks(points, columns, threads), label, truth).scale_s


def behaviour_column(tracks: Tracks, label: str | None, truth: str | None) -> Any:
    """The table's found behaviours, if it has any. The labels themselves may have that name."""
    is_found = BEHAVIOUR in tracks.frame.names and BEHAVIOUR not in (label, truth)
    return tracks.frame.column(BEHAVIOUR) if is_found else None


class Truth:
    """The labels and true segments of some tracks, encoded once to score many segmentations."""

    def __init__(
        self, tracks: Tracks, label: str | None, truth: str | None, tolerance: Tolerance = None
    ) -> None:
        name = label or truth
        if name is None:
            raise InputError(
                advice("Name the column of labels with {label}, or of true segments with {truth}.")
            )
        self._tracks, self._has_labels, self._has_ids = tracks, bool(label), bool(truth)
        self._labels, self._distinct = encode(tracks.frame.column(name), name, tracks.threads)
        self.codes: Any = self._labels
        """By row, of the true segment ids if there are any, and otherwise of the labels."""
        if label and truth:
            self.codes = Codes(tracks.frame.column(truth), truth, tracks.threads)
        tolerance = either(duration, "auto", None)("tolerance", tolerance)
        if tolerance == "auto":
            tolerance = _AUTO_TOLERANCE_SHARE * self.scale_s + self._medians_s[1]
        self._tolerance_ns = None if tolerance is None else nanoseconds(tolerance)

    @property
    def scale_s(self) -> float:
        return sum(self._medians_s)

    @cached_property
    def _medians_s(self) -> tuple[float, float]:
        """Of the true segments' durations, and of the steps that take any time."""

        def measure(batch: Batch) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
            pieces = self._true_pieces(batch, np.zeros(len(batch), np.int32))
            _, start, end = _spans(batch, pieces, _TRUE)
            steps = np.delete(np.diff(batch.time), batch.offsets[1:-1] - 1)
            tick_s = batch.ns_per_tick / NS_PER_SECOND
            return (end - start) * tick_s, steps[steps > 0] * tick_s

        measured = map(np.hstack, zip(*self._tracks.map(measure), strict=True))
        segment_s, step_s = (float(np.median(each)) if len(each) else 0.0 for each in measured)
        return segment_s, step_s

    def sums(self, found: Any) -> NDArray[np.float64]:
        """A row of sums for each of `tracks.ids`, given an Arrow column of found segment ids."""
        codes = Codes(found, "segment", self._tracks.threads)
        sums = np.zeros((len(self._tracks), BOUNDARY_MATCHES + 1))
        if self._tolerance_ns is None:
            sums[:, BOUNDARY_MATCHES] = np.nan

        def score_batch(batch: Batch) -> None:
            pieces = self._true_pieces(batch, codes[batch.rows])
            sums[batch.tracks, :BOUNDARIES] = _sum_pieces(pieces, len(batch.tracks))
            if self._tolerance_ns is not None:
                spans = (_spans(batch, pieces, row) for row in (_FOUND, _TRUE))
                ours, true = ((track, start) for track, start, _ in spans)
                reach = self._tolerance_ns // batch.ns_per_tick
                sums[batch.tracks, BOUNDARIES:] = matched_boundaries(
                    ours, true, reach, len(batch.tracks)
                )

        self._tracks.map(score_batch)
        return sums

    def scores(self, found: Any, behaviours: Any = None) -> Scores:
        """Given Arrow columns of segment ids and, perhaps, of behaviours."""
        scores = Scores.from_sums(self.sums(found))
        if behaviours is None or not self._has_labels:
            return scores
        segments = Codes(found, "segment", self._tracks.threads)
        codes, distinct = encode(behaviours, BEHAVIOUR, self._tracks.threads)

        def pieces_of(batch: Batch) -> NDArray[np.int32]:
            """They are scored wherever the segments are, so null is moved from -1 to 0."""
            named = np.where(segments[batch.rows] >= 0, codes[batch.rows] + 1, -1)
            return self._pieces(batch, named)[[_LABEL, _FOUND, _SIZE]]

        label, named, size = np.hstack(self._tracks.map(pieces_of))
        first, pair = _pairs(label, named)
        pairs, points = np.stack([label[first], named[first] - 1]), np.bincount(pair, size)
        table = confusion_table(self._distinct, distinct, pairs, points.astype(np.int64))
        kind = NamedBoundaryScores if isinstance(scores, BoundaryScores) else NamedScores
        return kind(**vars(scores), accuracy=accuracy(table), confusion=table)

    def _true_pieces(self, batch: Batch, found: NDArray[np.int32]) -> NDArray[np.int32]:
        """With the true segments numbered, even if there are only labels."""
        pieces = self._pieces(batch, found)
        if not self._has_ids:
            pieces[_TRUE] = _label_streaks(pieces)
        return pieces

    def _pieces(self, batch: Batch, found: NDArray[np.int32]) -> NDArray[np.int32]:
        pieces = scratch((_FIRST_POINT + 1, len(batch)), np.int32)
        labels, true = self._labels[batch.rows], self.codes[batch.rows]
        return pieces[:, : _find_pieces(found, labels, true, batch.time, batch.offsets, pieces)]


@kernel
def _find_pieces(
    found: In[np.int32],
    label: In[np.int32],
    true: In[np.int32],
    time: In[np.int64],
    offsets: In[np.int64],
    pieces: Out2d[np.int32],
) -> int:
    """Streaks of the three columns together, leaving out rows where any is null."""
    count = times = latest = 0
    for track in range(len(offsets) - 1):
        start, stop = unsigned(offsets[track]), unsigned(offsets[track + 1])
        while start < stop:
            a, b, c = found[start], label[start], true[start]
            end, later_times = start + ONE, 0
            while end < stop and (found[end] == a) & (label[end] == b) & (true[end] == c):
                later_times += time[end] != time[end - ONE]
                end += ONE
            if (a | b | c) >= 0:
                times += time[start] != latest
                pieces[_TRACK, count], pieces[_SIZE, count] = track, end - start
                pieces[_FOUND, count], pieces[_LABEL, count], pieces[_TRUE, count] = a, b, c
                pieces[_FIRST_TIME, count], pieces[_LAST_TIME, count] = times, times + later_times
                pieces[_FIRST_POINT, count] = start
                count, times, latest = count + 1, times + later_times, time[end - ONE]
            start = end
    return count


def _label_streaks(pieces: NDArray[np.int32]) -> NDArray[np.int64]:
    """Number the true segments. One lasts while each successive time has a row with its label.

    Rows that share a time have no order, so one with another label does not end it.
    """
    order = pieces[_LABEL].argsort(kind="stable")
    label, first, last = pieces[[_LABEL, _FIRST_TIME, _LAST_TIME]][:, order]
    opens = np.ones(len(order), bool)
    opens[1:] = (label[1:] != label[:-1]) | (first[1:] > last[:-1] + 1)
    streaks = np.empty(len(order), np.int64)
    streaks[order] = opens.cumsum()
    return streaks


def _pairs(a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the distinct (a, b): the first piece of each, and each piece's number."""
    _, first, number = np.unique(
        a.astype(np.int64) << 32 | b, return_index=True, return_inverse=True
    )
    return first, number


def _spans(batch: Batch, pieces: NDArray[np.int32], row: int) -> tuple[NDArray[np.int64], ...]:
    """The track, first time and last time of each segment that `row` numbers, by first time."""
    first, segment = _pairs(pieces[_TRACK], pieces[row])
    last_point = np.zeros(len(first), np.int32)
    np.maximum.at(last_point, segment, pieces[_FIRST_POINT] + pieces[_SIZE] - 1)
    order = first.argsort()
    track, first_point = pieces[[_TRACK, _FIRST_POINT]][:, first[order]]
    return track.astype(np.int64), batch.time[first_point], batch.time[last_point[order]]


def _largest(group: NDArray[np.intp], values: NDArray[Any], groups: int) -> NDArray[Any]:
    largest = np.zeros(groups)
    np.maximum.at(largest, group, values)
    return largest


def _sum_pieces(pieces: NDArray[np.int32], tracks: int) -> NDArray[np.float64]:
    track, found, label, true, size = pieces[:_FIRST_TIME]
    first_found, found = _pairs(track, found)
    first_true, true = _pairs(track, true)
    found_size, true_size = np.bincount(found, size), np.bincount(true, size)

    first, pair = _pairs(found, label)
    commonest = _largest(found[first], np.bincount(pair, size), len(found_size))
    first, pair = _pairs(found, true)
    shared = np.bincount(pair, size)
    overlap = shared / (found_size[found[first]] + true_size[true[first]] - shared)

    def per_track(at: NDArray[np.intp], values: NDArray[Any] | None = None) -> NDArray[Any]:
        return np.bincount(track[at], values, minlength=tracks)

    return np.column_stack(
        [
            per_track(first_found, commonest / found_size),
            per_track(first_true, _largest(true[first], shared, len(true_size)) / true_size),
            per_track(first_true, _largest(true[first], overlap, len(true_size)) * true_size),
            per_track(first, overlap > 0.5),
            per_track(first_found),
            per_track(first_true),
            per_track(first_true, true_size),
        ]
    )
