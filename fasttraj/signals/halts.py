"""Halts that show only as a silence, since many loggers record nothing while they stand still."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import In, Out, kernel
from fasttraj.signals.cells import Cells

# A silence shows a halt if it lasts this many usual steps, and counts for this long at most.
SILENCE_STEPS, SILENCE_S = 4, 20


def weigh_silent_halts(cells: Cells, unit_ns: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Raise their weight to that of the fixes that were skipped. Flags the edges on both sides.

    A silent halt lasts several times as long as the cells around it, and goes hardly further.
    """
    is_edge = np.zeros(len(cells), bool)
    _weigh(cells.offsets, cells.time, cells.length, unit_ns, cells.weight, is_edge)
    return is_edge


@kernel
def _weigh(
    offsets: In[np.int64],
    times: In[np.int64],
    lengths: In[np.float64],
    unit_ns: In[np.float64],
    weights: Out[np.float32],
    edges: Out[np.bool_],
) -> None:
    for run in range(len(unit_ns)):
        if SILENCE_STEPS * unit_ns[run] > SILENCE_S * NS_PER_SECOND:
            continue
        span = slice(offsets[run], offsets[run + 1])
        time, length, weight, is_edge = times[span], lengths[span], weights[span], edges[span]
        for k in range(len(time) - 5):
            # The cells two away, as the next ones are slowing down or setting off.
            before, after = time[k + 1] - time[k], time[k + 5] - time[k + 4]
            usual = max(min(before, after), unit_ns[run])
            silence = min(time[k + 3] - time[k + 2], SILENCE_S * NS_PER_SECOND)
            if silence >= SILENCE_STEPS * usual and length[k + 3] <= length[k + 1] + length[k + 5]:
                weight[k + 3] = silence / usual
                is_edge[k + 2] = is_edge[k + 3] = True
