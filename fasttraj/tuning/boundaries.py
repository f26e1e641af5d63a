"""Matching found boundaries with true ones that are near in time."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import ONE, In, Out, kernel, unsigned

Starts = tuple[NDArray[np.int64], NDArray[np.int64]]
"""Each segment's track and first time, in that order."""


def matched_boundaries(found: Starts, true: Starts, reach: int, tracks: int) -> NDArray[np.int64]:
    """A row for each track: its boundaries of both kinds, and the most pairs within `reach`."""
    found, true = _boundaries(found), _boundaries(true)
    matches = np.zeros(tracks, np.int64)
    _match(*found, *true, reach, matches)
    return np.column_stack([np.bincount(np.append(found[0], true[0]), minlength=tracks), matches])


def _boundaries(starts: Starts) -> Starts:
    """The start of a track's first segment is no boundary."""
    track, time = starts
    is_later = np.diff(track, prepend=-1) == 0
    return track[is_later], time[is_later]


@kernel
def _match(
    found_track: In[np.int64],
    found_time: In[np.int64],
    true_track: In[np.int64],
    true_time: In[np.int64],
    reach: int,
    matches: Out[np.int64],
) -> None:
    """On a line, pairing the earliest that can be paired gives the most pairs."""
    i = j = unsigned(0)
    while i < unsigned(len(found_time)) and j < unsigned(len(true_time)):
        later_track, later = found_track[i] - true_track[j], found_time[i] - true_time[j]
        if later_track == 0 and abs(later) <= reach:
            matches[unsigned(found_track[i])] += 1
            i, j = i + ONE, j + ONE
        elif (later_track if later_track else later) < 0:
            i += ONE
        else:
            j += ONE
