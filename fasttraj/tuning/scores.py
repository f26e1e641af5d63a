"""Scoring segments against the truth."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from fasttraj.api.segmentation import SEGMENT_ID, require_segments
from fasttraj.errors import InputError, advice
from fasttraj.runtime.jit import ONE, In, Out, kernel, scratch, unsigned
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.codes import Codes
from fasttraj.tracks.tracks import Batch, Tracks

# What `track_sums` adds up for each trajectory. Every score is a ratio of their totals.
PURITY, COVERAGE, COVERING, MATCHES, FOUND, TRUE, POINTS = range(7)


@dataclass(frozen=True)
class Scores:
    """Fractions from 0 to 1, with the segments of all trajectories pooled."""

    purity: float
    """The share of a found segment that has its commonest label, on average."""
    coverage: float
    """The largest share of a true segment that lies in one found segment, on average."""
    harmonic_mean: float
    """Of purity and coverage. It can be high with no cuts at all: read `segment_f1` beside it."""
    segment_f1: float
    """A found and a true segment match if their intersection is over half their union."""
    covering: float
    """Each true segment's best intersection over union, weighted by its points."""
    segments: int
    true_segments: int

    @classmethod
    def from_sums(cls, sums: NDArray[np.float64]) -> "Scores":
        """From some rows of `track_sums`."""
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


def evaluate(
    points: Any,
    *,
    label: str | None = None,
    truth: str | None = None,
    segment: str = SEGMENT_ID,
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Scores:
    """Score the `segment` column against each point's `label`.

    A true segment is a run of one label, unless `truth` names a column of true segment ids. Rows
    with a null segment, label or truth are left out.
    """
    tracks = Tracks(points, columns, threads)
    sums = track_sums(tracks, require_segments(tracks, segment), label=label, truth=truth)
    tracks.row_counts.check(tracks.columns)
    return Scores.from_sums(sums)


def track_sums(
    tracks: Tracks, found: Any, *, label: str | None, truth: str | None
) -> NDArray[np.float64]:
    """A row of sums for each of `tracks.ids`, given an Arrow column of found segment ids."""
    label_name = label or truth
    if label_name is None:
        raise InputError(
            advice("Name the column of labels with {label}, or of true segments with {truth}.")
        )
    found_codes = Codes(found, "segment", tracks.threads)
    label_codes = Codes(tracks.frame.column(label_name), label_name, tracks.threads)
    true_codes = Codes(tracks.frame.column(truth), truth, tracks.threads) if truth else label_codes
    sums = np.zeros((len(tracks), POINTS + 1))

    def score_batch(batch: Batch) -> None:
        codes = (found_codes[batch.rows], label_codes[batch.rows], true_codes[batch.rows])
        pieces = scratch((5, len(batch)), np.int32)
        count = _pieces(*codes, batch.offsets, *pieces)
        sums[batch.tracks] = _sum_pieces(pieces[:, :count], len(batch.tracks), runs=truth is None)

    tracks.map(score_batch, order_ties=truth is None)
    return sums


@kernel
def _pieces(
    found: In[np.int32],
    label: In[np.int32],
    true: In[np.int32],
    offsets: In[np.int64],
    piece_track: Out[np.int32],
    piece_found: Out[np.int32],
    piece_label: Out[np.int32],
    piece_true: Out[np.int32],
    piece_size: Out[np.int32],
) -> int:
    """Run-length encode the three columns together, leaving out rows where any is null."""
    count = 0
    for track in range(len(offsets) - 1):
        start, stop = unsigned(offsets[track]), unsigned(offsets[track + 1])
        while start < stop:
            a, b, c = found[start], label[start], true[start]
            end = start + ONE
            while end < stop and (found[end] == a) & (label[end] == b) & (true[end] == c):
                end += ONE
            piece_track[count], piece_size[count] = track, end - start
            piece_found[count], piece_label[count], piece_true[count] = a, b, c
            count += (a | b | c) >= 0
            start = end
    return count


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


def _sum_pieces(pieces: NDArray[np.int32], tracks: int, runs: bool) -> NDArray[np.float64]:
    track, found, label, true, size = pieces
    if runs:
        true = np.cumsum(np.diff(true, prepend=-1) != 0)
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
