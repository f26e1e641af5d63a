"""A bounded, seeded sample of a data set, which does not depend on the order of its rows."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.tracks.tracks import Batch, Tracks, concatenated

SAMPLE_POINTS = 1_000_000
# A track gives a window of at least this many points, or all it has.
_WINDOW_POINTS = 20_000


def sample_tracks(tracks: Tracks, seed: int) -> Batch:
    """Windows of randomly chosen tracks, as one batch."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(tracks.by_id())
    window = max(_WINDOW_POINTS, SAMPLE_POINTS // max(len(tracks), 1))
    sizes = np.minimum(np.diff(tracks.groups.offsets)[order], window)
    chosen = order[sizes.cumsum() <= SAMPLE_POINTS]
    rank, where = np.full(len(tracks), -1), np.zeros(len(tracks))
    rank[chosen], where[chosen] = np.arange(len(chosen)), rng.random(len(chosen))

    def windows(batch: Batch) -> dict[str, NDArray[np.generic]]:
        points = np.diff(batch.offsets)
        taken = np.where(rank[batch.tracks] >= 0, np.minimum(points, window), 0)
        first = batch.offsets[:-1] + (where[batch.tracks] * (points - taken)).astype(np.int64)
        at = np.arange(taken.sum()) + (first - taken.cumsum() + taken).repeat(taken)
        return {
            "track": batch.tracks.repeat(taken),
            "time": batch.time[at],
            "x": batch.x[at],
            "y": batch.y[at],
            "row": batch.rows_of(at),
        }

    found = concatenated(tracks.map(windows, order_ties=True))
    tracks.report()
    by_rank = rank[found["track"]].argsort(kind="stable")
    track, time, x, y, rows = (values[by_rank] for values in found.values())
    starts = np.flatnonzero(np.diff(track, prepend=-1))
    assert tracks.clock is not None
    offsets, geographic = np.append(starts, len(track)), tracks.columns.geographic
    return Batch(time, x, y, offsets, track[starts], rows, geographic, tracks.clock.ns_per_tick)
