"""What is measured on each cell: speed, turn, surge and the user's own columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.fixes import Fixes
from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import In, Out, inline, kernel, scratch, unsigned
from fasttraj.runtime.logs import log32
from fasttraj.signals.cells import Cells, cell_means

SPEED, TURN, SURGE, OWN = range(4)
"""Rows of `Channels.values`; the user's columns start at `OWN`."""

f32 = np.float32


@dataclass(frozen=True)
class Channels:
    values: NDArray[np.float32]
    """A row for each channel, and a column for each cell."""
    weights: NDArray[np.float32]
    """One row for all the motion channels, then one for each own column, with 0 for null."""


@inline
def weight_row(channel: int) -> int:
    return max(channel - SURGE, 0)


def measure_channels(
    fixes: Fixes, cells: Cells, knee: float, surge_offset: float, typical_speed: float | None = None
) -> Channels:
    """Speeds are relative to `typical_speed`, or by default to each run's mean speed."""
    values = scratch((OWN + len(fixes.channels), len(cells)), f32)
    work = scratch((3, len(cells) + 1), f32)
    _relative_speeds(
        cells.offsets, cells.time, cells.length, cells.speed, typical_speed or 0.0, work[0]
    )
    _motion_channels(
        cells.weight, work[0], cells.east, cells.north, knee, surge_offset, *work[1:], *values[:OWN]
    )
    weights = [cells.weight]
    for row, column in enumerate(fixes.channels, OWN):
        means = cell_means(cells, column)
        values[row] = np.nan_to_num(means)
        weights.append(cells.weight * ~np.isnan(means))
    return Channels(values, np.stack(weights) if fixes.channels else cells.weight[None])


@inline
def speed_channel(relative_speed: np.float32, knee: float) -> np.float32:
    return f32(knee) * log32(f32(1) + relative_speed * f32(1 / knee))


@kernel
def _relative_speeds(
    offsets: In[np.int64],
    time: In[np.int64],
    length: In[np.float64],
    speed: In[np.float32],
    typical_speed: float,
    relative: Out[np.float32],
) -> None:
    for run in range(len(offsets) - 1):
        first, stop = unsigned(offsets[run]), unsigned(offsets[run + 1])
        travelled = 0.0
        for i in range(first, stop):
            travelled += length[i]
        mean = travelled * NS_PER_SECOND / max(time[offsets[run + 1] - 1], 1)
        scale = f32(1 / max(typical_speed or mean, 1e-12))
        for i in range(first, stop):
            relative[i] = speed[i] * scale


@kernel
def _motion_channels(
    weight: In[np.float32],
    relative: In[np.float32],
    east: In[np.float32],
    north: In[np.float32],
    knee: float,
    surge_offset: float,
    bend: Out[np.float32],
    jolt: Out[np.float32],
    speed: Out[np.float32],
    turn: Out[np.float32],
    surge: Out[np.float32],
) -> None:
    """Turn and surge are the smaller of the changes into and out of a cell, so that the change
    between two behaviours is charged to neither. A cell that goes nowhere turns a right angle.
    """
    count, unknown = len(weight), f32(1e30)
    bend[0] = jolt[0] = bend[count] = jolt[count] = unknown
    for i in range(count - 1):
        within_run = (weight[i] > 0) & (weight[i + 1] > 0)
        cosine = east[i] * east[i + 1] + north[i] * north[i + 1]
        bend[i + 1] = max(f32(2) - f32(2) * cosine, f32(0)) if within_run else unknown
        jolt[i + 1] = abs(relative[i + 1] - relative[i]) if within_run else unknown
    for i in range(count):
        speed[i] = speed_channel(relative[i], knee)
    for i in range(count):
        least_bend, least_jolt = min(bend[i], bend[i + 1]), min(jolt[i], jolt[i + 1])
        turn[i] = np.sqrt(np.sqrt(least_bend if least_bend < unknown else f32(0)))
        surge[i] = log32((least_jolt if least_jolt < unknown else f32(0)) + f32(surge_offset))
