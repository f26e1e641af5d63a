"""Dropping cuts within one rest.

At rest, speed and turning are those of the position's noise, and change whenever the sampling rate
or the reception does. Only the positions show that nothing else has changed.
"""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.constants import DRIFT_M, DRIFT_MPS
from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import In, Out, inline, kernel, unsigned
from fasttraj.signals.cells import Cells


def is_within_a_rest(
    cells: Cells, cut_after: NDArray[np.int32], geographic: bool
) -> NDArray[np.bool_]:
    """Whether the segments on both sides of each cut keep within a step or so of one spot."""
    within = np.empty(len(cut_after), bool)
    drift = DRIFT_M if geographic else 0.0
    _compare(
        cells.offsets, cells.time, cells.length, cells.east, cells.north, cut_after, drift, within
    )
    return within


@inline
def _spot(
    length: In[np.float64], east: In[np.float32], north: In[np.float32], start: int, end: int
) -> tuple[complex, complex, float, float]:
    """From a segment's start: its centre and its end. Then its mean squared spread and step."""
    at = total = 0j
    square = steps = 0.0
    for i in range(unsigned(start + 1), unsigned(end + 1)):
        at += complex(length[i] * east[i], length[i] * north[i])
        total += at
        square += _squared(at)
        steps += length[i] * length[i]
    share = 1 / (end - start + 1)
    return total * share, at, square * share - _squared(total * share), steps / (end - start)


@inline
def _squared(offset: complex) -> float:
    return offset.real * offset.real + offset.imag * offset.imag


@kernel
def _compare(
    offsets: In[np.int64],
    time: In[np.int64],
    length: In[np.float64],
    east: In[np.float32],
    north: In[np.float32],
    cut_after: In[np.int32],
    drift_m: float,
    within: Out[np.bool_],
) -> None:
    k = 0
    for run in range(len(offsets) - 1):
        start, last = offsets[run], offsets[run + 1] - 1
        if k == len(cut_after) or cut_after[k] > last:
            continue
        centre, reached, spread, step = _spot(length, east, north, start, cut_after[k])
        while k < len(cut_after) and cut_after[k] < last:
            cut = cut_after[k]
            end = min(cut_after[k + 1], last) if k + 1 < len(cut_after) else last
            from_cut, spread_before, step_before = centre - reached, spread, step
            centre, reached, spread, step = _spot(length, east, north, cut, end)
            drift = min(drift_m, DRIFT_MPS * (time[end] - time[start]) / NS_PER_SECOND)
            reach = max(2 * min(step_before, step), drift * drift)
            within[k] = max(spread_before, spread, _squared(centre - from_cut)) <= reach
            start, k = cut, k + 1
