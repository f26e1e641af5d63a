"""Thinning runs to cells: steps long enough that motion outweighs position noise.

Working on cells makes the result nearly independent of the sampling rate, and dense tracks cheap.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.fixes import Fixes
from fasttraj.motion.steps import measure_steps
from fasttraj.runtime.jit import ONE, In, Out, kernel, scratch, unsigned

CELLS_PER_UNIT = 2.5


@dataclass(frozen=True)
class Cells:
    """Some of each run's fixes, each with the step from the one before, which is its cell.

    A run's first and last fixes are among them. The first has no cell, and no weight.
    """

    offsets: NDArray[np.int64]
    fix: NDArray[np.int32]
    time: NDArray[np.int64]
    weight: NDArray[np.float32]
    """The evidence in the cell: its share of a unit of time, and 1 at most."""
    length: NDArray[np.float64]
    speed: NDArray[np.float32]
    east: NDArray[np.float32]
    north: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.fix)


def make_cells(fixes: Fixes, unit_ns: NDArray[np.float64]) -> Cells:
    """`unit_ns` is, for each run, the time within which fixes count as one observation."""
    offsets, fix = np.empty_like(fixes.offsets), scratch(len(fixes), np.int32)
    count = _thin(fixes.time, fixes.offsets, unit_ns, offsets, fix)
    time, length = scratch(count, np.int64), scratch(count, np.float64)
    x, y = scratch((2, count), np.float64)
    weight, speed, east, north = scratch((4, count), np.float32)
    _gather(fixes.time, fixes.x, fixes.y, offsets, fix, unit_ns, time, x, y, weight)
    measure_steps(time, x, y, offsets, fixes.geographic, length, speed, east, north)
    return Cells(offsets, fix[:count], time, weight, length, speed, east, north)


@kernel
def _thin(
    time: In[np.int64],
    runs: In[np.int64],
    unit_ns: In[np.float64],
    offsets: Out[np.int64],
    fix: Out[np.int32],
) -> int:
    count = unsigned(0)
    for run in range(len(runs) - 1):
        offsets[run], shortest, due = count, int(unit_ns[run] / CELLS_PER_UNIT), 0
        for i in range(unsigned(runs[run]), unsigned(runs[run + 1])):
            fix[count] = i
            reached = time[i] >= due
            count += unsigned(reached)
            due = time[i] + shortest if reached else due
        # What is left over joins the last cell, rather than make a short and noisy one.
        last = runs[run + 1] - 1
        count += unsigned(fix[count - ONE] == runs[run] != last)
        fix[count - ONE] = last
    offsets[len(runs) - 1] = count
    return offsets[len(runs) - 1]


@kernel
def _gather(
    times: In[np.int64],
    xs: In[np.float64],
    ys: In[np.float64],
    offsets: In[np.int64],
    fix: In[np.int32],
    unit_ns: In[np.float64],
    time: Out[np.int64],
    x: Out[np.float64],
    y: Out[np.float64],
    weight: Out[np.float32],
) -> None:
    for run in range(len(offsets) - 1):
        per_ns, before = 1 / max(unit_ns[run], 1.0), 0
        for i in range(unsigned(offsets[run]), unsigned(offsets[run + 1])):
            source = unsigned(fix[i])
            now = times[source]
            time[i], x[i], y[i] = now, xs[source], ys[source]
            weight[i], before = min((now - before) * per_ns, 1.0), now


def cell_means(cells: Cells, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean of a user's column over each cell's fixes; NaN where it has no finite value."""
    known = np.abs(values) < 1e30
    first = np.concatenate(([0], cells.fix[:-1] + 1))[: len(cells)]
    count = np.add.reduceat(known, first, dtype=np.float64)
    return np.add.reduceat(np.where(known, values, 0), first) / np.where(count > 0, count, np.nan)
