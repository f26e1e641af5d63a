"""A track's path: a fixed number of vertices, equally spaced along its length.

Planar tracks have two axes. Longitude and latitude become three, in metres from the Earth's centre,
where no meridian or pole is special.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.geodesy import EARTH_RADIUS_M
from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel, scratch, unsigned

Floats = NDArray[np.float64]

RESOLUTION = 64

# A point is a lone detour if the steps to it and back are this many times the track's mean step.
_DETOUR_STEPS = 2.0
_END_DETOUR_STEPS = 4.0
_FEWEST_TO_TELL_DETOURS = 5
# Jitter at a standstill must add no length, so a point counts only if it is this far from the last
# one that did. The unit is the track's extent divided by the number of vertices.
_HEADWAY = 0.64


@dataclass(frozen=True)
class Paths:
    vertices: Floats
    """By (track, axis, vertex)."""
    wander: Floats
    """For each track, log(its length / its path's length). Shuffling on the spot raises it."""

    def __len__(self) -> int:
        return len(self.vertices)

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> "Paths":
        return Paths(self.vertices[rows], self.wander[rows])

    @property
    def geographic(self) -> bool:
        return self.vertices.shape[1] == 3


def make_paths(
    x: Floats, y: Floats, offsets: NDArray[np.int64], geographic: bool, resolution: int
) -> Paths:
    """The path of each track, none of which is empty."""
    axes, count = 3 if geographic else 2, len(offsets) - 1
    points = scratch((3, len(x)), np.float64)
    points[0], points[1], points[2] = _to_space(x, y) if geographic else (x, y, 0.0)
    paths, wander = scratch((count * axes, resolution), np.float64), np.empty(count)
    _trace(points, offsets, axes, scratch(len(x), np.float64), paths, wander)
    shaped = paths.reshape(count, axes, resolution)
    if geographic:  # vertices on a long step lie under the surface, so lift them onto it
        shaped *= EARTH_RADIUS_M / np.maximum(lengths(shaped), 1.0)[:, None]
    return Paths(shaped, wander)


def lengths(vectors: Floats) -> Floats:
    """The length of each vector. Its components lie along axis 1."""
    return np.sqrt(sum(vectors[:, axis] ** 2 for axis in range(vectors.shape[1])))


def _to_space(lon: Floats, lat: Floats) -> tuple[Floats, Floats, Floats]:
    lon, lat = np.radians(lon), np.radians(lat)
    ring = EARTH_RADIUS_M * np.cos(lat)
    return ring * np.cos(lon), ring * np.sin(lon), EARTH_RADIUS_M * np.sin(lat)


def coordinates(positions: Floats) -> dict[str, Floats]:
    """Positions along axis 1 as x and y, or as lon and lat."""
    x, y = positions[:, 0], positions[:, 1]
    if positions.shape[1] == 2:
        return {"x": x, "y": y}
    lat = np.arctan2(positions[:, 2], np.hypot(x, y))
    return {"lon": np.degrees(np.arctan2(y, x)), "lat": np.degrees(lat)}


def east_and_north(positions: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """The two components of vectors at those positions, in the plane or along the ground."""
    if positions.shape[1] == 2:
        return vectors[:, 0], vectors[:, 1]
    lon, lat = map(np.radians, coordinates(positions).values())
    x, y, z = vectors.swapaxes(0, 1)
    outward = x * np.cos(lon) + y * np.sin(lon)
    return y * np.cos(lon) - x * np.sin(lon), z * np.cos(lat) - outward * np.sin(lat)


def along_ground(chord: Floats) -> Floats:
    """The great-circle metres that a straight line through the Earth spans."""
    return 2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_M), 1))


@inline
def _squared(x: In[np.float64], y: In[np.float64], z: In[np.float64], a: int, b: int) -> float:
    i, j = unsigned(a), unsigned(b)
    return (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2


@inline
def _place(
    x: Out[np.float64],
    y: Out[np.float64],
    z: Out[np.float64],
    at: int,
    a: int,
    b: int,
    share: float,
) -> None:
    """Put point `at` that share of the way from point `a` to point `b`."""
    x[at] = x[a] + share * (x[b] - x[a])
    y[at] = y[a] + share * (y[b] - y[a])
    z[at] = z[a] + share * (z[b] - z[a])


@inline
def _mend_lone_detours(
    x: Out[np.float64], y: Out[np.float64], z: Out[np.float64], steps: Out[np.float64]
) -> None:
    """Move each lone, far-off point to where its neighbours put it.

    This goes by distance alone, as a track may have no time. A spike (see motion/faults.py) is
    told by its speed.
    """
    last, total = len(x) - 1, 0.0
    for i in range(last):
        steps[i] = math.sqrt(_squared(x, y, z, i, i + 1))
        total += steps[i]
    for i in range(1, last):
        away, others = min(steps[i - 1], steps[i]), total - steps[i - 1] - steps[i]
        if away * (last - 2) > _DETOUR_STEPS * others and away**2 > _squared(x, y, z, i - 1, i + 1):
            _place(x, y, z, i, i - 1, i + 1, 0.5)
    for end, own, inward in ((0, 0, 1), (last, last - 1, -1)):
        usual = max(steps[own + inward], (total - steps[own]) / (last - 1))
        if steps[own] > _END_DETOUR_STEPS * usual:
            _place(x, y, z, end, end + inward, end + 2 * inward, -1.0)


@inline
def _thin(
    x: Out[np.float64],
    y: Out[np.float64],
    z: Out[np.float64],
    resolution: int,
    travelled: Out[np.float64],
) -> tuple[int, float]:
    """Move the points that make headway to the front, and note the length `travelled` to each.

    Returns the index of the last one kept, and the track's length before thinning.
    """
    extent = length = 0.0
    for i in range(1, len(x)):
        extent = max(extent, _squared(x, y, z, 0, i))
        length += math.sqrt(_squared(x, y, z, i - 1, i))
    least = extent * (_HEADWAY / resolution) ** 2
    last, travelled[0] = 0, 0.0
    for i in range(1, len(x)):
        squared = _squared(x, y, z, last, i)
        if squared > least or (i == len(x) - 1 and squared > 0):
            last += 1
            x[last], y[last], z[last] = x[i], y[i], z[i]
            travelled[last] = travelled[last - 1] + math.sqrt(squared)
    return last, length


@kernel
def _trace(
    points: Out2d[np.float64],
    offsets: In[np.int64],
    axes: int,
    travelled: Out[np.float64],
    paths: Out2d[np.float64],
    wander: Out[np.float64],
) -> None:
    """`points` has a row each for x, y and z, and is overwritten."""
    resolution = paths.shape[1]
    for track in range(len(offsets) - 1):
        first, stop, row = offsets[track], offsets[track + 1], track * axes
        x, y, z = points[0][first:stop], points[1][first:stop], points[2][first:stop]
        if len(x) >= _FEWEST_TO_TELL_DETOURS:
            _mend_lone_detours(x, y, z, travelled)
        last, length = _thin(x, y, z, resolution, travelled)
        wander[track] = math.log(length / travelled[last]) if last else 0.0
        spacing, b = travelled[last] / (resolution - 1), min(1, last)
        for vertex in range(resolution):
            while b < last and travelled[b] < vertex * spacing:
                b += 1
            a = max(b - 1, 0)
            step = travelled[b] - travelled[a]
            share = (vertex * spacing - travelled[a]) / step if step > 0 else 0.0
            paths[row, vertex] = x[a] + share * (x[b] - x[a])
            paths[row + 1, vertex] = y[a] + share * (y[b] - y[a])
            if axes == 3:
                paths[row + 2, vertex] = z[a] + share * (z[b] - z[a])


@kernel
def _multiply(rows: In2d[np.float64], matrix: In2d[np.float64], out: Out2d[np.float64]) -> None:
    for row in range(len(rows)):
        total = out[row]
        for column in range(len(total)):
            total[column] = 0.0
        for inner in range(len(matrix)):
            factor, weights = rows[row, inner], matrix[inner]
            for column in range(len(total)):
                total[column] += factor * weights[column]


def multiply(array: Floats, matrix: Floats) -> Floats:
    """`array @ matrix`. BLAS would round a row differently from one batch size to the next."""
    rows = np.ascontiguousarray(array).reshape(-1, len(matrix))
    out = scratch((len(rows), matrix.shape[1]), np.float64)
    _multiply(rows, np.ascontiguousarray(matrix), out)
    return out.reshape(*array.shape[:-1], matrix.shape[1])
