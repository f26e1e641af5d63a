"""Thinning runs to cells: steps long enough that motion outweighs position noise.

Working on cells makes a result nearly independent of the sampling rate, and dense tracks cheap.
Thinning starts afresh in each patch of cells, and a patch ends at a step that stands out from those
after it. So cells far from a run's ends stay the same when the run is trimmed or extended.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.fixes import Fixes
from fasttraj.motion.rounding import grid_spacings
from fasttraj.motion.steps import measure_steps, polar, speed_of
from fasttraj.runtime.jit import ONE, In, Out, inline, kernel, scratch, unsigned

# A patch ends at a step that no step outdoes for the time of this many cells, and this many fixes.
PATCH_CELLS = 128
PATCH_FIXES = 32

# Rounded positions move in jerks. A cell then crosses over this many lines of their grid, unless
# that takes this many times as long as usual.
_GRID_SPACINGS = 4.5
_GRID_CELLS = 8

_LATEST = 2**63 - 1


@dataclass(frozen=True)
class Cells:
    """Some of each run's fixes, each with the step from the one before, which is its cell.

    A run's first and last fixes are among them. The first has no cell, and no weight.
    """

    offsets: NDArray[np.int64]
    """Run k is the cells from offsets[k] up to offsets[k + 1]."""
    patches: NDArray[np.int64]
    """Patch k is the cells from patches[k] up to patches[k + 1]."""
    run_patches: NDArray[np.int64]
    """Run k is the patches from run_patches[k] up to run_patches[k + 1]."""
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


def make_cells(fixes: Fixes, unit_ns: NDArray[np.float64], cells_per_unit: float) -> Cells:
    """`unit_ns` is, for each run, the time within which fixes count as one observation."""
    offsets, run_patches = np.empty((2, len(fixes.offsets)), np.int64)
    patches = scratch(len(fixes) // PATCH_FIXES + len(offsets), np.int64)
    fix, cell_ns = scratch(len(fixes) + 1, np.int32), (unit_ns / cells_per_unit).astype(np.int64)
    grids = grid_spacings(fixes.x, fixes.y, fixes.fault, fixes.offsets, fixes.geographic)
    _thin(
        fixes.time, fixes.x, fixes.y, fixes.length, fixes.offsets, cell_ns, grids, offsets, patches,
        run_patches, fix,
    )  # fmt: skip
    count, patches = int(offsets[-1]), patches[: run_patches[-1] + 1]
    fix, weight = fix[:count], scratch(count, np.float32)
    if count == len(fixes) and not len(fixes.jumps):  # sparse fixes are their own cells
        time, steps = fixes.time, (fixes.length, fixes.speed, fixes.east, fixes.north)
    else:
        time, (x, y, length) = scratch(count, np.int64), scratch((3, count), np.float64)
        steps = (length, *scratch((3, count), np.float32))
        _gather(fixes.time, fixes.x, fixes.y, fix, time, x, y)
        measure_steps(time, x, y, offsets, fixes.geographic, *steps)
    _weigh(time, offsets, unit_ns, weight)
    if len(fixes.jumps):
        jumped = fix.searchsorted(fixes.jumps.astype(np.int32))
        _leave_out_jumps(fixes.length, fixes.east, fixes.north, jumped, fix, time, weight, *steps)
    return Cells(offsets, patches, run_patches, fix, time, weight, *steps)


@kernel
def _leave_out_jumps(
    step_length: In[np.float64],
    step_east: In[np.float32],
    step_north: In[np.float32],
    jumped: In[np.int64],
    fix: In[np.int32],
    time: In[np.int64],
    weight: In[np.float32],
    length: Out[np.float64],
    speed: Out[np.float32],
    east: Out[np.float32],
    north: Out[np.float32],
) -> None:
    """Positions keep a near jump and steps do not, so a cell with one is the sum of its steps."""
    for cell in jumped:
        if weight[cell] > 0:
            x = y = 0.0
            for i in range(fix[cell - 1] + 1, fix[cell] + 1):
                x, y = x + step_length[i] * step_east[i], y + step_length[i] * step_north[i]
            length[cell], east[cell], north[cell] = polar(x, y)
            speed[cell] = speed_of(length[cell], time[cell] - time[cell - 1])


@inline
def _patch_end(
    time: In[np.int64], length: In[np.float64], first: int, last: int, cell_ns: int
) -> tuple[int, int]:
    """The fix from `first` on that ends a patch, and the fix from which to look for the next."""
    longest = first
    while longest + PATCH_FIXES < last:
        if (time[last] - time[longest]) // PATCH_CELLS <= cell_ns:
            break
        due = max(time[longest] + PATCH_CELLS * cell_ns, time[longest + PATCH_FIXES])
        i, record = unsigned(longest) + ONE, length[longest]
        while (time[i] <= due) & (length[i] <= record):
            i += ONE
        if time[i] > due:
            return longest, int(np.int64(i))
        longest = int(np.int64(i))
    return last, last


@kernel
def _thin(
    time: In[np.int64],
    x: In[np.float64],
    y: In[np.float64],
    length: In[np.float64],
    runs: In[np.int64],
    cell_ns: In[np.int64],
    grids: In[np.float64],
    offsets: Out[np.int64],
    patches: Out[np.int64],
    run_patches: Out[np.int64],
    fix: Out[np.int32],
) -> None:
    """A fix is kept once a cell's time has passed, or if its own step takes over half of that.

    Dropping only every other fix would save little, and would hide motion that alternates.
    """
    count, patch = unsigned(0), 0
    for run in range(len(runs) - 1):
        start, last, cell, grid = runs[run], runs[run + 1] - 1, cell_ns[run], grids[run]
        offsets[run], run_patches[run], patches[patch] = count, patch, count
        fix[count] = start
        count += ONE
        search_from = start + 1
        while True:
            end, search_from = _patch_end(time, length, search_from, last, cell)
            before_patch, due = count, time[start] + cell
            for i in range(unsigned(start + 1), unsigned(end + 1)):
                fix[count] = i
                reached = _LATEST if time[i] - time[i - ONE] > cell // 2 else time[i]
                is_kept = reached >= due
                if grid:
                    kept = fix[count - ONE]
                    has_moved = abs(x[i] - x[kept]) + abs(y[i] - y[kept]) > _GRID_SPACINGS * grid
                    is_kept &= has_moved | ((time[i] - time[kept]) // _GRID_CELLS >= cell)
                count += unsigned(is_kept)
                due = time[i] + cell if is_kept else due
            # What is left over joins the last cell, rather than make a short and noisy one.
            if count == before_patch and end > start:
                count += ONE
            fix[count - ONE] = start = end
            patch += 1
            patches[patch] = count
            if end == last:
                break
    offsets[len(runs) - 1], run_patches[len(runs) - 1], patches[patch] = count, patch, count


@kernel
def _gather(
    times: In[np.int64],
    xs: In[np.float64],
    ys: In[np.float64],
    fix: In[np.int32],
    time: Out[np.int64],
    x: Out[np.float64],
    y: Out[np.float64],
) -> None:
    for i in range(len(fix)):
        source = unsigned(fix[i])
        time[i], x[i], y[i] = times[source], xs[source], ys[source]


@kernel
def _weigh(
    time: In[np.int64], offsets: In[np.int64], unit_ns: In[np.float64], weight: Out[np.float32]
) -> None:
    for run in range(len(offsets) - 1):
        first, per_ns = unsigned(offsets[run]), 1 / max(unit_ns[run], 1.0)
        weight[first] = 0
        for i in range(first + ONE, unsigned(offsets[run + 1])):
            weight[i] = min((time[i] - time[i - ONE]) * per_ns, 1.0)


def cell_means(cells: Cells, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean of a user's column over each cell's fixes; NaN where it has no finite value."""
    known = np.abs(values) < 1e30
    first = np.concatenate(([0], cells.fix[:-1] + 1))[: len(cells)]
    count = np.add.reduceat(known, first, dtype=np.float64)
    return np.add.reduceat(np.where(known, values, 0), first) / np.where(count > 0, count, np.nan)
