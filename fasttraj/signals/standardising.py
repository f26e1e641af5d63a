"""Putting each run's channels on one scale, and measuring how clearly they hold levels."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import In, In2d, Out2d, inline_sums, kernel, scratch, unsigned
from fasttraj.signals.cells import Cells
from fasttraj.signals.channels import OWN, Channels, weight_row

# A user's column has no known scale, so its floor is this share of its variance.
OWN_FLOOR = 0.02

f32 = np.float32


def standardise(
    cells: Cells, channels: Channels, motion_floors: tuple[float, ...]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give each channel of each run zero mean and, its floor included, unit variance.

    Returns the floors on that scale and the contrasts, each by channel and run. Contrast is the
    variance over that of the cell-to-cell noise: 1 / (1 - autocorrelation), but for the floor.
    """
    own = [OWN_FLOOR] * (len(channels.values) - OWN)
    given = np.array([*motion_floors, *own])
    runs = len(cells.offsets) - 1
    moments, (floors, contrasts) = scratch((4, runs), float), np.empty((2, len(given), runs))
    _standardise(
        cells.offsets, channels.values, channels.weights, given, moments, floors, contrasts
    )
    return floors, contrasts


@inline_sums
def _sums(value: In[np.float32], weight: In[np.float32]) -> tuple[float, float, float, float]:
    total = linear = square = noise = 0.0
    for i in range(len(value) - 1):
        w, v = np.float64(weight[i + 1]), np.float64(value[i + 1])
        change = (v - value[i]) * (weight[i] > 0)
        total += w
        linear += w * v
        square += w * v * v
        noise += w * change * change
    return total, linear, square, noise


@kernel
def _standardise(
    offsets: In[np.int64],
    values: Out2d[np.float32],
    weights: In2d[np.float32],
    floors: In[np.float64],
    moments: Out2d[np.float64],
    run_floors: Out2d[np.float64],
    contrasts: Out2d[np.float64],
) -> None:
    """In three passes over the runs, so that short ones do not each wait for their divisions."""
    totals, linears, squares, noises = moments[0], moments[1], moments[2], moments[3]
    for channel in range(len(values)):
        value, weight = values[channel], weights[weight_row(channel)]
        for run in range(len(totals)):
            own = slice(offsets[run], offsets[run + 1])
            totals[run], linears[run], squares[run], noises[run] = _sums(value[own], weight[own])
        centres, scales = linears, squares
        for run in range(len(totals)):
            share = 1 / max(totals[run], 1e-30)
            mean = linears[run] * share
            variance = max(squares[run] * share - mean * mean, 0.0)
            floor = floors[channel]
            if channel >= OWN:
                floor = floor * variance + 1e-10 * mean * mean + 1e-30
            run_floors[channel, run] = floor / (variance + floor)
            contrasts[channel, run] = (variance + floor) / (0.5 * noises[run] * share + floor)
            centres[run], scales[run] = mean, 1 / np.sqrt(variance + floor)
        for run in range(len(totals)):
            centre, scale = f32(centres[run]), f32(scales[run])
            for i in range(unsigned(offsets[run]), unsigned(offsets[run + 1])):
                value[i] = (value[i] - centre) * scale
