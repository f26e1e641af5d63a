"""The stretches between candidate cuts, as prefix sums, and their description length."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.cells import Cells
from fasttraj.methods.tsmf.channels import Channels, weight_row
from fasttraj.runtime.jit import In, In2d, Out2d, inline, kernel, scratch


@dataclass(frozen=True)
class Pieces:
    """The edges of each run's pieces: its start, its candidate cuts and its end."""

    offsets: NDArray[np.int64]
    cell: NDArray[np.int64]
    """The cell that ends at the edge."""
    sums: NDArray[np.float64]
    """Weight, weighted value and weighted square of each channel, from the run's start.

    The values are standardised and each run starts afresh, so differences lose little precision.
    """

    def __len__(self) -> int:
        return len(self.cell)


def make_pieces(
    cells: Cells, channels: Channels, importance: NDArray[np.float64], candidates: NDArray[np.bool_]
) -> Pieces:
    candidates[cells.offsets[:-1]] = candidates[cells.offsets[1:] - 1] = True
    cell = np.flatnonzero(candidates)
    sums = scratch((len(cell), 3 * len(importance)), np.float64)
    offsets = cell.searchsorted(cells.offsets)
    _add_up(channels.values, channels.weights, importance, candidates, cell, offsets, sums)
    return Pieces(offsets, cell, sums)


@kernel
def _add_up(
    values: In2d[np.float32],
    weights: In2d[np.float32],
    importance: In[np.float64],
    is_edge: In[np.bool_],
    cell: In[np.int64],
    offsets: In[np.int64],
    sums: Out2d[np.float64],
) -> None:
    for channel in range(len(values)):
        value, weight, scale = values[channel], weights[weight_row(channel)], importance[channel]
        column = np.uint64(3 * channel)
        for run in range(len(offsets) - 1):
            total = linear = square = 0.0
            row = np.uint64(offsets[run])
            # Every cell is stored and the row advances at an edge, which needs no branch.
            for i in range(np.uint64(cell[row]), np.uint64(cell[offsets[run + 1] - 1] + 1)):
                w, v = scale * weight[i], np.float64(value[i])
                total += w
                linear += w * v
                square += w * v * v
                sums[row, column], sums[row, column + np.uint64(1)] = total, linear
                sums[row, column + np.uint64(2)] = square
                row += np.uint64(is_edge[i])


@inline
def gaussian(total: float, linear: float, square: float, floor: float) -> tuple[float, float]:
    """The mean, and the variance with its floor."""
    share = 1 / max(total, 1e-30)
    mean = linear * share
    return mean, max(square * share - mean * mean, 0.0) + floor


@inline
def description_length(
    sums: In2d[np.float64], floors: In[np.float64], start: int, end: int
) -> float:
    """In nats, of the cells between two edges as one segment with parameters of its own."""
    nats = 0.0
    a, b = sums[np.uint64(start)], sums[np.uint64(end)]
    for channel in range(len(floors)):
        c = 3 * channel
        total = b[c] - a[c]
        _, variance = gaussian(total, b[c + 1] - a[c + 1], b[c + 2] - a[c + 2], floors[channel])
        nats += total * math.log(variance)
    return 0.5 * nats
