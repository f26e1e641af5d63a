"""Scoring segments against the truth."""

from dataclasses import dataclass, field, fields
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.api.segmentation import SEGMENT_ID, require_segments
from fasttraj.errors import InputError, advice
from fasttraj.methods.base import BEHAVIOUR
from fasttraj.runtime.jit import ONE, In, Out2d, kernel, scratch, unsigned
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tables.encoding import encode
from fasttraj.tracks.batch import Batch
from fasttraj.tracks.codes import Codes
from fasttraj.tracks.tracks import Tracks
from fasttraj.tuning.confusion import accuracy, confusion_table

# What `Truth.sums` adds up for each trajectory. Every score is a ratio of their totals.
PURITY, COVERAGE, COVERING, MATCHES, FOUND, TRUE, POINTS = range(7)
# The rows of a table of pieces. Times are counted: each distinct one that is scored adds 1.
_TRACK, _FOUND, _LABEL, _TRUE, _SIZE, _FIRST_TIME, _LAST_TIME = range(7)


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

    accuracy = None  # fields of `NamedScores` alone
    confusion = None

    def figures(self) -> dict[str, float]:
        """The numbers, by name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "confusion"}

    @classmethod
    def from_sums(cls, sums: NDArray[np.float64]) -> "Scores":
        """From some rows of `Truth.sums`."""
        total = sums.sum(axis=0).tolist()
        if not total[POINTS]:
            raise InputError("There is nothing to score: no usable row has a segment and a label.")
        purity, coverage = total[PURITY] / total[FOUND], total[COVERAGE] / total[TRUE]
        return cls(
            purity,
            coverage,
            2 * purity * coverage / (purity + coverage),
            2 * total[MATCHES] / (total[FOUND] + total[TRUE]),
            total[COVERING] / total[POINTS],
            int(total[FOUND]),
            int(total[TRUE]),
        )


@dataclass(frozen=True)
class NamedScores(Scores):
    """Of segments that have behaviours."""

    accuracy: float  # type: ignore[assignment]
    confusion: pa.Table = field(default=None, repr=False, hash=False)


def evaluate(
    points: Any,
    *,
    label: str | None = None,
    truth: str | None = None,
    segment: str = SEGMENT_ID,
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
    scores = Truth(tracks, label, truth).scores(found, behaviour_column(tracks, label, truth))
    tracks.row_counts.check(tracks.columns)
    return scores


def behaviour_column(tracks: Tracks, label: str | None, truth: str | None) -> Any:
    """The table's found behaviours, if it has any. The labels themselves may have that name."""
    is_found = BEHAVIOUR in tracks.frame.names and BEHAVIOUR not in (label, truth)
    return tracks.frame.column(BEHAVIOUR) if is_found else None


class Truth:
    """The labels and true segments of some tracks, encoded once to score many segmentations."""

    def __init__(self, tracks: Tracks, label: str | None, truth: str | None) -> None:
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

    def sums(self, found: Any) -> NDArray[np.float64]:
        """A row of sums for each of `tracks.ids`, given an Arrow column of found segment ids."""
        codes = Codes(found, "segment", self._tracks.threads)
        sums = np.zeros((len(self._tracks), POINTS + 1))

        def score_batch(batch: Batch) -> None:
            pieces = self._pieces(batch, codes[batch.rows])
            if not self._has_ids:
                pieces[_TRUE] = _label_streaks(pieces)
            sums[batch.tracks] = _sum_pieces(pieces, len(batch.tracks))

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
        return NamedScores(**vars(scores), accuracy=accuracy(table), confusion=table)

    def _pieces(self, batch: Batch, found: NDArray[np.int32]) -> NDArray[np.int32]:
        pieces = scratch((_LAST_TIME + 1, len(batch)), np.int32)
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
