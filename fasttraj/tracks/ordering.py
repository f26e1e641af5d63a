"""Kernels that keep a batch's usable points and put each track in time order."""

from typing import Any

import numpy as np

from fasttraj.runtime.jit import In, Out, inline, kernel
from fasttraj.tables.times import NO_TIME

MAX_PLANAR = 1e15


@inline
def is_valid_position(x: Any, y: Any, geographic: bool) -> Any:
    """NaN fails. Longitude may run from -180 to 180 or from 0 to 360."""
    low_x, high_x, high_y = (
        (-180.0, 360.0, 90.0) if geographic else (-MAX_PLANAR, MAX_PLANAR, MAX_PLANAR)
    )
    return (x >= low_x) & (x <= high_x) & (abs(y) <= high_y)


@inline
def comes_first(x: float, y: float, other_x: float, other_y: float) -> bool:
    """The order of points that share a time."""
    return x < other_x or (x == other_x and y < other_y)


@inline
def _precedes(time: In[np.int64], x: In[np.float64], y: In[np.float64], a: int, b: int) -> bool:
    if time[a] != time[b]:
        return time[a] < time[b]
    return comes_first(x[a], y[a], x[b], y[b])


@kernel
def tidy(
    time: In[np.int64],
    x: In[np.float64],
    y: In[np.float64],
    offsets: In[np.int64],
    geographic: bool,
    sort: bool,
    kept: Out[np.int64],
    spare: Out[np.int64],
) -> int:
    """List the usable points in `kept`, by time and then position, and return their number.

    A merge sort that skips halves already in order, since real tracks are nearly sorted.
    """
    count = 0
    for track in range(len(offsets) - 1):
        first = count
        for i in range(offsets[track], offsets[track + 1]):
            kept[count] = i
            count += (time[i] != NO_TIME) & is_valid_position(x[i], y[i], geographic)
        width = 1
        while sort and width < count - first:
            for low in range(first, count - width, 2 * width):
                middle, high = low + width, min(low + 2 * width, count)
                if not _precedes(time, x, y, kept[middle], kept[middle - 1]):
                    continue
                for i in range(low, middle):
                    spare[i] = kept[i]
                left, right = low, middle
                while left < middle:
                    target = left + right - middle
                    if right < high and _precedes(time, x, y, kept[right], spare[left]):
                        kept[target] = kept[right]
                        right += 1
                    else:
                        kept[target] = spare[left]
                        left += 1
            width *= 2
    return count
