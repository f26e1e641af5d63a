"""Cutting where a signal stands out."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.selection import select_cuts
from fasttraj.motion.fixes import Fixes
from fasttraj.runtime.jit import In, Out, kernel, scratch


@kernel
def _select(
    time: In[np.int64],
    offsets: In[np.int64],
    candidates: In[np.int64],
    firsts: In[np.int64],
    keys: Out[np.float64],
    spacings: In[np.int64],
    items: Out[np.int32],
    blocked: Out[np.bool_],
    starts: Out[np.bool_],
) -> None:
    for run in range(len(offsets) - 1):
        span, own = slice(offsets[run], offsets[run + 1]), slice(firsts[run], firsts[run + 1])
        count = own.stop - own.start
        for k in range(count):
            items[k] = candidates[own.start + k] - span.start
        select_cuts(time[span], keys[own], items, count, spacings[run], blocked[span], starts[span])


def spaced_cuts(
    fixes: Fixes, candidates: NDArray[np.int64], keys: NDArray[np.float64], ns: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Starts at candidate fixes, lowest key first, at least each run's `ns` apart."""
    blocked, starts = np.zeros((2, len(fixes)), bool)
    firsts, items = candidates.searchsorted(fixes.offsets), scratch(len(keys), np.int32)
    _select(fixes.time, fixes.offsets, candidates, firsts, keys, ns, items, blocked, starts)
    return starts
