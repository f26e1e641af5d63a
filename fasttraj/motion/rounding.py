"""Noticing positions that were rounded to a few decimals of a degree."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import In, Out, inline, kernel

# From two decimals to four. A fifth is finer than a receiver's own error.
_COARSEST_DEGREES, _FINEST_DEGREES = 1e-2, 1e-4
# Single precision moves a rounded longitude by up to this much.
_SLACK_DEGREES = 8e-6


def grid_spacings(
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    fault: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    geographic: bool,
) -> NDArray[np.float64]:
    """For each run, the degrees between the lines of a grid that its sound fixes lie on, or 0."""
    degrees = np.zeros(len(offsets) - 1)
    if geographic:
        _grids(x, y, fault, offsets, degrees)
    return degrees


@inline
def _is_on_grid(degrees: float, spacing: float) -> bool:
    return abs(degrees - spacing * np.rint(degrees / spacing)) <= _SLACK_DEGREES


@kernel
def _grids(
    lon: In[np.float64],
    lat: In[np.float64],
    fault: In[np.uint8],
    offsets: In[np.int64],
    spacings: Out[np.float64],
) -> None:
    """Most runs show at their first fix that they are not rounded."""
    for run in range(len(spacings)):
        spacing, i = _COARSEST_DEGREES, offsets[run]
        while i < offsets[run + 1] and spacing > _FINEST_DEGREES / 2:
            if fault[i] or (_is_on_grid(lon[i], spacing) and _is_on_grid(lat[i], spacing)):
                i += 1
            else:
                spacing /= 10
        spacings[run] = spacing if i == offsets[run + 1] else 0
