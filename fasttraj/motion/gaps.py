"""Splitting trajectories at observation gaps into runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError, Row, advice
from fasttraj.motion.ranks import select
from fasttraj.options import NS_PER_SECOND, either, nanoseconds, positive_duration
from fasttraj.runtime.jit import In, Out, inline, kernel, scratch
from fasttraj.tracks.tracks import Batch

check_max_gap = either(positive_duration, "auto", None)

# An automatic gap is longer than both 45 minutes and 20 times the track's 90th-percentile step.
AUTO_GAP_NS = 45 * 60 * NS_PER_SECOND
AUTO_GAP_STEPS = 20
AUTO_GAP_QUANTILE = 0.9

_LONGEST_NS = 2**62


@inline
def _auto_limit(time: In[np.int64], floor: float, work: Out[np.float64]) -> float:
    steps = short = 0
    for i in range(len(time) - 1):
        step = time[i + 1] - time[i]
        steps += step > 0
        short += (step > 0) & (step * AUTO_GAP_STEPS <= floor)
    rank = int(AUTO_GAP_QUANTILE * (steps - 1))
    if rank < short:
        return floor
    count = 0
    for i in range(len(time) - 1):
        work[count] = time[i + 1] - time[i]
        count += time[i + 1] > time[i]
    return AUTO_GAP_STEPS * select(work, count, rank)


@kernel
def _split(
    times: In[np.int64],
    offsets: In[np.int64],
    max_step: int,
    auto: bool,
    max_span: float,
    work: Out[np.float64],
    runs: Out[np.int64],
) -> int:
    """Write where each run starts and return their number; or -1 - track for too long a track."""
    count = 0
    for track in range(len(offsets) - 1):
        first = offsets[track]
        time = times[first : offsets[track + 1]]
        if float(time[len(time) - 1]) - float(time[0]) > max_span:
            return -1 - track
        runs[count] = first
        count += 1
        longest = 0
        for i in range(len(time) - 1):
            longest = max(longest, time[i + 1] - time[i])
        if longest <= max_step:
            continue
        limit = int(min(_auto_limit(time, max_step, work), _LONGEST_NS)) if auto else max_step
        for i in range(len(time) - 1):
            if time[i + 1] - time[i] > limit:
                runs[count] = first + i + 1
                count += 1
    runs[count] = len(times)
    return count


def split_at_gaps(batch: Batch, max_gap: Any) -> NDArray[np.int64]:
    """The offsets of the batch's runs, for a checked `max_gap`."""
    auto = max_gap == "auto"
    limit = AUTO_GAP_NS if auto else _LONGEST_NS if max_gap is None else nanoseconds(max_gap)
    runs, work = scratch(len(batch) + 1, np.int64), scratch(len(batch), np.float64)
    tick = batch.ns_per_tick
    count = _split(batch.time, batch.offsets, limit // tick, auto, _LONGEST_NS / tick, work, runs)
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
    return runs[: count + 1].copy()
