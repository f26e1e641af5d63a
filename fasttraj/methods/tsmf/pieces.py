"""The stretches between candidate cuts, as prefix sums."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.channels import SPEED
from fasttraj.runtime.jit import In, In2d, Out, Out2d, kernel, scratch, unsigned
from fasttraj.signals.cells import Cells

WEIGHT, SPEED_SQUARED, LINEAR = range(3)
"""The rows of `Pieces.sums`. Channel c is row `LINEAR + c`."""


@dataclass(frozen=True)
class Pieces:
    """The edges of each run's pieces: its start, its candidate cuts and its end."""

    patches: NDArray[np.int64]
    """Patch k holds the edges from patches[k] up to patches[k + 1]."""
    run_patches: NDArray[np.int64]
    cell: NDArray[np.int32]
    """The cell that ends at the edge."""
    sums: NDArray[np.float64]
    """Weighted sums over the run's cells up to the edge."""

    def __len__(self) -> int:
        return len(self.cell)


def make_pieces(
    cells: Cells, channels: NDArray[np.float32], candidates: NDArray[np.bool_]
) -> Pieces:
    """`candidates` is overwritten."""
    is_edge = candidates
    is_edge[cells.offsets[:-1]] = is_edge[cells.offsets[1:] - 1] = True
    patches, cell = np.empty_like(cells.patches), scratch(len(cells), np.int32)
    _list_edges(cells.patches, is_edge, patches, cell)
    sums = scratch((LINEAR + len(channels), int(patches[-1])), np.float64)
    _add_up(cells.offsets, is_edge, cells.weight, channels, sums)
    return Pieces(patches, cells.run_patches, cell[: patches[-1]], sums)


@kernel
def _list_edges(
    cell_patches: In[np.int64], is_edge: In[np.bool_], patches: Out[np.int64], cell: Out[np.int32]
) -> None:
    count = unsigned(0)
    for patch in range(len(patches) - 1):
        patches[patch] = count
        for i in range(unsigned(cell_patches[patch]), unsigned(cell_patches[patch + 1])):
            cell[count] = i
            count += unsigned(is_edge[i])
    patches[len(patches) - 1] = count


@kernel
def _add_up(
    runs: In[np.int64],
    is_edge: In[np.bool_],
    weight: In[np.float32],
    channels: In2d[np.float32],
    sums: Out2d[np.float64],
) -> None:
    """Every cell is stored and the place moves on at an edge, which needs no branch."""
    for channel in range(len(channels)):
        value, linears, edge = channels[channel], sums[LINEAR + channel], unsigned(0)
        for run in range(len(runs) - 1):
            total = linear = square = 0.0
            for i in range(unsigned(runs[run]), unsigned(runs[run + 1])):
                weighted = np.float64(weight[i]) * value[i]
                linear += weighted
                linears[edge] = linear
                if channel == SPEED:
                    total += weight[i]
                    square += weighted * value[i]
                    sums[WEIGHT, edge], sums[SPEED_SQUARED, edge] = total, square
                edge += unsigned(is_edge[i])
