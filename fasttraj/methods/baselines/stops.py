"""What the methods that look for stops have in common."""

import numpy as np

from fasttraj.runtime.jit import Out, inline


@inline
def mark_stop(first: int, end: int, starts: Out[np.bool_], is_stop: Out[np.bool_]) -> None:
    """Make one segment of a run's fixes from `first` up to `end`."""
    starts[first] = is_stop[first] = True
    if end < len(starts):
        starts[end] = True
