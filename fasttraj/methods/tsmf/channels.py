"""What the default method measures on each cell: speed, turning and the user's own columns."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.fixes import Fixes
from fasttraj.runtime.jit import In, Out, kernel, scratch
from fasttraj.signals.cells import Cells, cell_means

SPEED, TURN, SIDE, OWN = range(4)
"""The rows of the channels. The user's columns start at `OWN`."""

f32 = np.float32


def measure_channels(fixes: Fixes, cells: Cells) -> NDArray[np.float32]:
    """A row for each channel, and a column for each cell.

    `TURN` is how much the track turns, from 0 to 1. `SIDE` is which way, from -0.5 to 0.5.
    """
    channels = scratch((OWN + len(fixes.channels), len(cells)), f32)
    channels[SPEED] = cells.speed
    bend, sine = scratch((2, len(cells) + 1), f32)
    _turning(cells.weight, cells.east, cells.north, bend, sine, channels[TURN], channels[SIDE])
    for row, column in enumerate(fixes.channels, OWN):
        channels[row] = _own_channel(cells, cell_means(cells, column))
    return channels


@kernel
def _turning(
    weight: In[np.float32],
    east: In[np.float32],
    north: In[np.float32],
    bend: Out[np.float32],
    sine: Out[np.float32],
    turn: Out[np.float32],
    side: Out[np.float32],
) -> None:
    """A cell has the lesser of the bends at its ends, so that a lone corner is no behaviour.

    A cell that goes nowhere bends by a right angle, as random steps do on average.
    """
    count, no_corner = len(weight), f32(2)
    bend[0] = bend[count] = no_corner
    sine[0] = sine[count] = 0
    for i in range(count - 1):
        within_run = (weight[i] > 0) & (weight[i + 1] > 0)
        cosine = east[i] * east[i + 1] + north[i] * north[i + 1]
        bend[i + 1] = max(f32(0.5) - f32(0.5) * cosine, f32(0)) if within_run else no_corner
        sine[i + 1] = north[i] * east[i + 1] - east[i] * north[i + 1]
    for i in range(count):
        least = min(bend[i], bend[i + 1])
        turn[i] = np.sqrt(least) if least < no_corner else f32(0)
        side[i] = f32(0.25) * (sine[i] + sine[i + 1])


def _own_channel(cells: Cells, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """A null repeats the value before it, which is no change, or else the run's first value.

    That first value is taken off, so that a large offset costs no precision.
    """
    place, sizes = np.arange(len(cells)), np.diff(cells.offsets)
    is_known = ~np.isnan(means)
    first = np.minimum.reduceat(np.where(is_known, place, len(cells)), cells.offsets[:-1])
    first = first.repeat(sizes)
    latest = np.maximum.accumulate(np.where(is_known, place, -1))
    change = means[latest] - means.take(first, mode="clip")
    return np.where(latest >= first, change, 0).clip(-1e15, 1e15)
