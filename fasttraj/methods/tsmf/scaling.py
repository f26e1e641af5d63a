"""Putting each run's channels on one scale, and measuring how clearly they hold levels."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.cells import Cells
from fasttraj.methods.tsmf.channels import OWN, Channels, weight_row
from fasttraj.methods.tsmf.constants import Constants
from fasttraj.runtime.jit import In, In2d, Out2d, kernel

# A user's column has no known scale, so its floor is this share of its variance.
OWN_FLOOR = 0.02

f32 = np.float32


def standardise(
    cells: Cells, channels: Channels, k: Constants
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give each channel of each run zero mean and, its floor included, unit variance.

    Returns the floors on that scale and the contrasts, each by run and channel. Contrast is the
    variance over that of the cell-to-cell noise: 1 / (1 - autocorrelation), but for the floor.
    """
    own = [OWN_FLOOR] * (len(channels.values) - OWN)
    given = np.array([k.speed_floor, k.turn_floor, k.surge_floor, *own])
    floors, contrasts = np.empty((2, len(cells.offsets) - 1, len(given)))
    _standardise(cells.offsets, channels.values, channels.weights, given, floors, contrasts)
    return floors, contrasts


@kernel
def _standardise(
    offsets: In[np.int64],
    values: Out2d[np.float32],
    weights: In2d[np.float32],
    floors: In[np.float64],
    run_floors: Out2d[np.float64],
    contrasts: Out2d[np.float64],
) -> None:
    for channel in range(len(values)):
        value, weight = values[channel], weights[weight_row(channel)]
        for run in range(len(offsets) - 1):
            first, stop = np.uint64(offsets[run] + 1), np.uint64(offsets[run + 1])
            total = linear = square = noise = 0.0
            before = np.float64(value[min(first, stop - np.uint64(1))])
            for i in range(first, stop):
                w, v = np.float64(weight[i]), np.float64(value[i])
                change = v - before if w > 0 and total > 0 else 0.0
                before = v if w > 0 else before
                total += w
                linear += w * v
                square += w * v * v
                noise += w * change * change
            share = 1 / max(total, 1e-30)
            mean = linear * share
            variance = max(square * share - mean * mean, 0.0)
            floor = floors[channel]
            if channel >= OWN:
                floor = floor * variance + 1e-10 * mean * mean + 1e-30
            run_floors[run, channel] = floor / (variance + floor)
            contrasts[run, channel] = (variance + floor) / (0.5 * noise * share + floor)
            centre, scale = f32(mean), f32(1 / np.sqrt(variance + floor))
            for i in range(first - np.uint64(1), stop):
                value[i] = (value[i] - centre) * scale if weight[i] > 0 else f32(0)
