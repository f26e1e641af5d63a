"""The stretches between candidate cuts, as prefix sums, and their description length."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel, scratch, unsigned
from fasttraj.runtime.logs import log64
from fasttraj.signals.cells import Cells
from fasttraj.signals.channels import Channels, weight_row


@dataclass(frozen=True)
class Pieces:
    """The edges of each run's pieces: its start, its candidate cuts and its end."""

    offsets: NDArray[np.int64]
    cell: NDArray[np.int32]
    """The cell that ends at the edge."""
    sums: NDArray[np.float64]
    """Three rows for each channel: weight, weighted value and weighted square up to the edge.

    Each square includes the channel's floor. The values are standardised and each run starts
    afresh, so differences lose little precision.
    """

    def __len__(self) -> int:
        return len(self.cell)


def make_pieces(
    cells: Cells,
    channels: Channels,
    importance: NDArray[np.float64],
    floors: NDArray[np.float64],
    candidates: NDArray[np.bool_],
) -> Pieces:
    offsets, cell = np.empty_like(cells.offsets), scratch(len(cells), np.int32)
    cell = cell[: _list_edges(cells.offsets, candidates, offsets, cell)]
    sums = scratch((3 * len(importance), len(cell)), np.float64)
    _add_up(
        channels.values,
        channels.weights,
        importance,
        floors,
        candidates,
        cells.offsets,
        offsets,
        sums,
    )
    return Pieces(offsets, cell, sums)


@kernel
def _list_edges(
    runs: In[np.int64], is_edge: Out[np.bool_], offsets: Out[np.int64], cell: Out[np.int32]
) -> int:
    count = unsigned(0)
    for run in range(len(runs) - 1):
        offsets[run] = count
        is_edge[runs[run]] = is_edge[runs[run + 1] - 1] = True
        for i in range(unsigned(runs[run]), unsigned(runs[run + 1])):
            cell[count] = i
            count += unsigned(is_edge[i])
    offsets[len(runs) - 1] = count
    return offsets[len(runs) - 1]


@kernel
def _add_up(
    values: In2d[np.float32],
    weights: In2d[np.float32],
    importance: In[np.float64],
    floors: In2d[np.float64],
    is_edge: In[np.bool_],
    runs: In[np.int64],
    offsets: In[np.int64],
    sums: Out2d[np.float64],
) -> None:
    for channel in range(len(values)):
        value, weight, scale = values[channel], weights[weight_row(channel)], importance[channel]
        totals, linears, squares = sums[3 * channel], sums[3 * channel + 1], sums[3 * channel + 2]
        for run in range(len(runs) - 1):
            total = linear = square = 0.0
            edge, floor = unsigned(offsets[run]), floors[channel, run]
            # Every cell is stored and the place advances at an edge, which needs no branch.
            for i in range(unsigned(runs[run]), unsigned(runs[run + 1])):
                w, v = scale * weight[i], np.float64(value[i])
                total += w
                linear += w * v
                square += w * (v * v + floor)
                totals[edge], linears[edge], squares[edge] = total, linear, square
                edge += unsigned(is_edge[i])


@inline
def gaussian(total: float, linear: float, square: float) -> tuple[float, float]:
    """The mean and the variance."""
    share = 1 / (total + 1e-30)
    mean = linear * share
    return mean, abs(square * share - mean * mean) + 1e-12


@inline
def channel_length(total: float, linear: float, square: float) -> float:
    """The nats that one channel of a segment takes, given parameters of its own."""
    return 0.5 * total * log64(gaussian(total, linear, square)[1])


@inline
def description_length(sums: In2d[np.float64], start: int, end: int) -> float:
    """Of the cells between two edges, as one segment."""
    nats, a, b = 0.0, unsigned(start), unsigned(end)
    for c in range(0, len(sums), 3):
        total, linear, square = sums[unsigned(c)], sums[unsigned(c + 1)], sums[unsigned(c + 2)]
        nats += channel_length(total[b] - total[a], linear[b] - linear[a], square[b] - square[a])
    return nats


@inline
def span_lengths(sums: In2d[np.float64], width: int, lengths: Out[np.float64]) -> None:
    """The `description_length` of the `width` pieces from each edge. This one vectorises."""
    for i in range(len(lengths)):
        lengths[i] = 0
    for c in range(0, len(sums), 3):
        total, linear, square = sums[c], sums[c + 1], sums[c + 2]
        total_end, linear_end, square_end = total[width:], linear[width:], square[width:]
        for i in range(len(total_end)):
            lengths[i] += channel_length(
                total_end[i] - total[i], linear_end[i] - linear[i], square_end[i] - square[i]
            )
