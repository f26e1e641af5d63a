"""Finding what lies beside a very long segment, so that it can be segmented again on its own.

A week parked takes one of the two states and sets the automatic scale, and would hide the changes
in the trip before it.
"""

import numpy as np
from numpy.typing import NDArray

from fasttraj.signals.cells import Cells

Stretches = tuple[NDArray[np.int64], NDArray[np.int64]]


def beside_long_segments(
    cells: Cells, cut_after: NDArray[np.int32], placed: NDArray[np.int64], most_cells: float
) -> Stretches:
    """The first fix and the end of each stretch of other segments in a run that has a long one.

    Each cut follows a cell in `cut_after`, and starts a segment at the fix in `placed`.
    """
    first_cells = np.concatenate([cells.offsets, cut_after + 1])
    order = first_cells.argsort(kind="stable")
    is_long = np.diff(first_cells[order]) > most_cells
    if not (is_long.any() and len(placed)):
        return placed[:0], placed[:0]
    run_starts = np.append(cells.fix[cells.offsets[:-1]], cells.fix[-1] + 1)
    firsts, opens_run = np.concatenate([run_starts, placed])[order], order < len(run_starts)
    run = opens_run[:-1].cumsum() - 1
    is_beside = np.isin(run, run[is_long]) & ~is_long
    opens = is_beside & (opens_run[:-1] | np.append(True, is_long[:-1]))
    closes = is_beside & (opens_run[1:] | np.append(is_long[1:], True))
    return firsts[:-1][opens], firsts[1:][closes]
