"""Rough distances, good enough to tell which rows belong to a track. `motion` measures steps."""

import math

from fasttraj.runtime.jit import inline

KM = 1 / 111.195
"""In degrees of latitude, which are the unit of rough distances on the Earth."""


@inline
def east_scale(y: float, geographic: bool) -> float:
    """The length of a unit of x, in units of y."""
    return math.cos(math.radians(y)) if geographic else 1.0


@inline
def wrap_longitude(degrees: float) -> float:
    """The same meridian, from -180 up to 180."""
    return degrees - 360.0 * math.floor(degrees / 360.0 + 0.5)


@inline
def eastward(x0: float, x1: float, geographic: bool) -> float:
    """The change in x, the short way round the Earth."""
    return wrap_longitude(x1 - x0) if geographic else x1 - x0


@inline
def rough_distance(x0: float, y0: float, x1: float, y1: float, geographic: bool) -> float:
    east = eastward(x0, x1, geographic) * east_scale(0.5 * (y0 + y1), geographic)
    return math.sqrt(east * east + (y1 - y0) * (y1 - y0))
