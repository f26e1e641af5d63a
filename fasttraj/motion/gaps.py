"""Splitting trajectories at observation gaps into runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError, Row, advice
from fasttraj.motion.silences import ALIKE, SHORTEST_GAP_NS, USUAL_STEPS, automatic_gaps
from fasttraj.options import either, nanoseconds, positive_duration
from fasttraj.runtime.jit import In, Out, kernel, scratch
from fasttraj.tracks.batch import Batch

check_max_gap = either(positive_duration, "auto", None)

_LONGEST_NS = 2**62
_BLOCK = 64


@kernel
def _long_steps(
    times: In[np.int64],
    offsets: In[np.int64],
    max_step: int,
    auto: bool,
    max_span: float,
    ends: Out[np.int64],
) -> int:
    """List and count the points after long steps; or return -1 - track for too long a track.

    With `auto`, whole blocks of steps that are all much alike are left out, as none is a gap.
    """
    count = 0
    for track in range(len(offsets) - 1):
        first, stop = offsets[track], offsets[track + 1]
        if float(times[stop - 1]) - float(times[first]) > max_span:
            return -1 - track
        for block in range(first, stop - 1, _BLOCK):
            time = times[block : min(block + _BLOCK + 1, stop)]
            if time[len(time) - 1] - time[0] <= max_step:
                continue
            shortest, longest = _LONGEST_NS, 0
            for i in range(len(time) - 1):
                shortest = min(shortest, time[i + 1] - time[i])
                longest = max(longest, time[i + 1] - time[i])
            is_whole = len(time) > min(_BLOCK, stop - first - 1)
            if longest <= max_step or (auto and is_whole and longest / USUAL_STEPS <= shortest):
                continue
            for i in range(len(time) - 1):
                ends[count] = block + i + 1
                count += time[i + 1] - time[i] > max_step
    return count


def split_at_gaps(batch: Batch, max_gap: Any) -> NDArray[np.int64]:
    """The offsets of the batch's runs, for a checked `max_gap`."""
    auto, tick = max_gap == "auto", batch.ns_per_tick
    if auto:
        limit = SHORTEST_GAP_NS // ALIKE
    else:
        limit = _LONGEST_NS if max_gap is None else nanoseconds(max_gap)
    ends = scratch(len(batch), np.int64)
    count = _long_steps(batch.time, batch.offsets, limit // tick, auto, _LONGEST_NS / tick, ends)
    if count < 0:
        first, stop = batch.offsets[-1 - count :][:2]
        rows = batch.rows_of(np.array([first, stop - 1]))
        raise InputError(
            "A trajectory spans over 146 years, from ",
            Row(rows[0]),
            " to ",
            Row(rows[1]),
            ". ",
            advice("Check {time_unit}, or set placeholder times to null."),
        )
    gaps = automatic_gaps(batch, ends[:count]) if auto and count else ends[:count]
    if batch.breaks is not None and max_gap is not None:
        gaps = np.append(gaps, batch.breaks)
    return runs_from(batch, gaps)


def runs_from(batch: Batch, gaps: NDArray[np.int64]) -> NDArray[np.int64]:
    """The offsets of the runs, given the points that follow a gap."""
    if not len(gaps):
        return batch.offsets
    starts = np.sort(np.append(batch.offsets, gaps), kind="stable")
    return starts[np.append(True, starts[1:] > starts[:-1])]
