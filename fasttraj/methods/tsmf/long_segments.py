"""Finding what lies beside a very long segment, so that it can be segmented again on its own.

A week parked takes one of the two states and sets the automatic scale, and would hide the changes
in the trip before it.
"""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.constants import LONG_CELLS
from fasttraj.signals.cells import Cells

Stretches = tuple[NDArray[np.int64], NDArray[np.int64]]


def beside_long_segments(
    cells: Cells, cut_after: NDArray[np.int32], placed: NDArray[np.int64]
) -> Stretches:
    """The first fix and the end of each stretch of other segments near a very long one in its run.

    Each cut follows a cell in `cut_after`, and starts a segment at the fix in `placed`.
    """
    if not len(placed) or (np.diff(cells.offsets) <= LONG_CELLS).all():
        return placed[:0], placed[:0]
    edges = np.concatenate([cells.offsets, cut_after + 1])
    order = edges.argsort(kind="stable")
    edges, opens_run = edges[order], order < len(cells.offsets)
    is_long = np.diff(edges) > LONG_CELLS
    if not is_long.any():
        return placed[:0], placed[:0]
    places = edges + LONG_CELLS * opens_run.cumsum()  # so that no other run is near
    starts, ends = places[:-1], places[:-1] + np.diff(edges)
    after = starts - np.maximum.accumulate(np.where(is_long, ends, -LONG_CELLS))
    before = np.minimum.accumulate(np.where(is_long, starts, np.inf)[::-1])[::-1] - ends
    is_beside = (np.minimum(after, before) < LONG_CELLS) & ~is_long
    opens = is_beside & (opens_run[:-1] | np.append(True, ~is_beside[:-1]))
    closes = is_beside & (opens_run[1:] | np.append(~is_beside[1:], True))
    firsts = np.concatenate([cells.fix[cells.offsets[:-1]], cells.fix[-1:] + 1, placed])[order]
    return firsts[:-1][opens], firsts[1:][closes]
