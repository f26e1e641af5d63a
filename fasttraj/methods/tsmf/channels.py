"""What the default method measures on each cell: speed, turning and the user's own columns."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.fixes import Fixes
from fasttraj.runtime.jit import scratch
from fasttraj.signals.cells import Cells, cell_means
from fasttraj.signals.turning import measure_turning

SPEED, TURN, SIDE, OWN = range(4)
"""The rows of the channels. The user's columns start at `OWN`."""


def measure_channels(fixes: Fixes, cells: Cells) -> NDArray[np.float32]:
    """A row for each channel, and a column for each cell."""
    channels = scratch((OWN + len(fixes.channels), len(cells)), np.float32)
    channels[SPEED] = cells.speed
    measure_turning(cells, channels[TURN], channels[SIDE])
    for row, column in enumerate(fixes.channels, OWN):
        channels[row] = _own_channel(cells, cell_means(cells, column))
    return channels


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
