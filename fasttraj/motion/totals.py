"""Time and distance over stretches of points, with gaps kept apart from activity."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.fixes import Fixes
from fasttraj.motion.geodesy import distance
from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import ONE, In, Out, kernel, unsigned
from fasttraj.tracks.tracks import Batch

# Segments cut with a shorter `max_gap` than the automatic one show it: the steps between them are
# longer than any inside, and at least this many times the mean.
_INFERRED_GAP_STEPS = 5


class Totals(NamedTuple):
    """For each stretch, over the steps that arrive at its points."""

    first_fix: NDArray[np.int64]
    last_fix: NDArray[np.int64]
    active_ns: NDArray[np.int64]
    gap_ns: NDArray[np.int64]
    length: NDArray[np.float64]
    gap_length: NDArray[np.float64]
    top_speed: NDArray[np.float64]


def stretch_totals(
    batch: Batch,
    fixes: Fixes,
    edges: NDArray[np.int64],
    track_edges: NDArray[np.int64],
    *,
    infer_gaps: bool,
) -> Totals:
    """`edges` are the stretches' offsets in points, and `track_edges` the tracks' in stretches."""
    fix_edges = fixes.point.searchsorted(edges.astype(np.int32))
    first_fix = fixes.point.searchsorted(edges[:-1].astype(np.int32), side="right") - 1
    whole, real = np.zeros((2, len(edges) - 1), np.int64), np.zeros((3, len(edges) - 1))
    _add_up(
        batch.time, batch.ns_per_tick, fixes.point, fixes.time, fixes.x, fixes.y, fixes.length,
        fixes.geographic, fix_edges, track_edges, infer_gaps, *whole, *real,
    )  # fmt: skip
    return Totals(first_fix, fix_edges[1:] - 1, *whole, *real)


@kernel
def _add_up(
    ticks: In[np.int64],
    ns_per_tick: int,
    point: In[np.int32],
    time: In[np.int64],
    x: In[np.float64],
    y: In[np.float64],
    step_length: In[np.float64],
    geographic: bool,
    edges: In[np.int64],
    track_edges: In[np.int64],
    infer_gaps: bool,
    active_ns: Out[np.int64],
    gap_ns: Out[np.int64],
    length: Out[np.float64],
    gap_length: Out[np.float64],
    top_speed: Out[np.float64],
) -> None:
    for track in range(len(track_edges) - 1):
        first, stop = track_edges[track], track_edges[track + 1]
        longest = steps = inner_ns = 0
        for stretch in range(first, stop):
            elapsed, travelled, fastest = 0, 0.0, 0.0
            for fix in range(unsigned(edges[stretch] + 1), unsigned(edges[stretch + 1])):
                before = fix - ONE
                if time[fix] == 0:
                    gap_ns[stretch] += (ticks[point[fix]] - ticks[point[before]]) * ns_per_tick
                    gap_length[stretch] += distance(
                        x[before], y[before], x[fix], y[fix], geographic
                    )
                    continue
                step_ns = time[fix] - time[before]
                elapsed += step_ns
                travelled += step_length[fix]
                fastest = max(fastest, step_length[fix] / step_ns)
                longest = max(longest, step_ns)
                steps += 1
            active_ns[stretch], length[stretch] = elapsed, travelled
            top_speed[stretch] = fastest * NS_PER_SECOND
            inner_ns += elapsed

        limit = (
            max(longest, _INFERRED_GAP_STEPS * inner_ns / steps) if infer_gaps and steps else np.inf
        )
        for stretch in range(first + 1, stop):
            entry = edges[stretch]
            if entry == edges[stretch + 1]:  # all its points share the time of the one before
                continue
            step_ns = (ticks[point[entry]] - ticks[point[entry - 1]]) * ns_per_tick
            if time[entry] == 0 or step_ns > limit:
                gap_ns[stretch] += step_ns
                gap_length[stretch] += distance(
                    x[entry - 1], y[entry - 1], x[entry], y[entry], geographic
                )
            else:
                active_ns[stretch] += step_ns
                length[stretch] += step_length[entry]
                speed = step_length[entry] / step_ns * NS_PER_SECOND
                top_speed[stretch] = max(top_speed[stretch], speed)


def straight_lines(
    fixes: Fixes, start: NDArray[np.int64], end: NDArray[np.int64]
) -> NDArray[np.float64]:
    """The distance between each pair of fixes."""
    lengths = np.empty(len(start))
    _distances(fixes.x, fixes.y, fixes.geographic, start, end, lengths)
    return lengths


@kernel
def _distances(
    x: In[np.float64],
    y: In[np.float64],
    geographic: bool,
    start: In[np.int64],
    end: In[np.int64],
    lengths: Out[np.float64],
) -> None:
    for i in range(len(start)):
        lengths[i] = distance(x[start[i]], y[start[i]], x[end[i]], y[end[i]], geographic)
