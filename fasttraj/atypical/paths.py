"""A track's path: a fixed number of points, equally spaced along its length.

Paths are arrays of (track, axis, point). Planar tracks have two axes. Longitude and latitude become
three, in metres from the Earth's centre, where no meridian or pole is special.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.geodesy import EARTH_RADIUS_M
from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel, scratch

Floats = NDArray[np.float64]

RESOLUTION = 64

# How many times the track's mean step the way to a lone fix must be, for it to be a spike.
_SPIKE_STEPS = 2.0
_END_SPIKE_STEPS = 4.0
_FEWEST_TO_TELL_SPIKES = 5
# Fixes closer than this share of a track's extent add no length: that is jitter at a standstill.
_STANDSTILL = 1 / 100


def make_paths(
    x: Floats, y: Floats, offsets: NDArray[np.int64], geographic: bool, resolution: int
) -> Floats:
    """The path of each track, none of which is empty."""
    axes, count = 3 if geographic else 2, len(offsets) - 1
    x, y, z = to_space(x, y) if geographic else (x, y, np.zeros(len(x)))
    longest = int(np.diff(offsets).max(initial=0))
    paths = scratch((count * axes, resolution), np.float64)
    _trace(x, y, z, offsets, axes, scratch(longest, np.float64), scratch(longest, np.int64), paths)
    shaped = paths.reshape(count, axes, resolution)
    if geographic:  # a long step runs under the surface
        shaped *= EARTH_RADIUS_M / np.maximum(lengths(shaped), 1.0)[:, None]
    return shaped


def lengths(vectors: Floats) -> Floats:
    """Of vectors along axis 1."""
    return np.sqrt(sum(vectors[:, axis] ** 2 for axis in range(vectors.shape[1])))


def to_space(lon: Floats, lat: Floats) -> tuple[Floats, Floats, Floats]:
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
    i, j = np.uint64(a), np.uint64(b)
    return (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2


@inline
def _drop_spikes(
    x: In[np.float64],
    y: In[np.float64],
    z: In[np.float64],
    steps: Out[np.float64],
    kept: Out[np.int64],
) -> int:
    """List in `kept` the fixes that are no spike, and return how many they are."""
    count, total = len(x), 0.0
    for i in range(count - 1):
        steps[i] = math.sqrt(_squared(x, y, z, i, i + 1))
        total += steps[i]
    listed = 0
    for i in range(count):
        spike = False
        if count < _FEWEST_TO_TELL_SPIKES:
            pass
        elif i == 0 or i == count - 1:
            own, inner = (steps[0], steps[1]) if i == 0 else (steps[i - 1], steps[i - 2])
            spike = own > _END_SPIKE_STEPS * max(inner, (total - own) / (count - 2))
        else:
            away, others = min(steps[i - 1], steps[i]), total - steps[i - 1] - steps[i]
            if away * (count - 3) > _SPIKE_STEPS * others:
                spike = away * away > _squared(x, y, z, i - 1, i + 1)
        kept[listed] = i
        listed += not spike
    return max(listed, 1)


@inline
def _measure(
    x: In[np.float64],
    y: In[np.float64],
    z: In[np.float64],
    kept: Out[np.int64],
    travelled: Out[np.float64],
) -> int:
    """Thin `kept` to the fixes that make headway, with the length up to each; return how many."""
    extent = 0.0
    for fix in kept:
        extent = max(extent, _squared(x, y, z, kept[0], fix))
    least = extent * _STANDSTILL**2
    listed, travelled[0] = 1, 0.0
    for i in range(1, len(kept)):
        squared = _squared(x, y, z, kept[listed - 1], kept[i])
        if squared > least or (i == len(kept) - 1 and squared > 0):
            kept[listed], travelled[listed] = kept[i], travelled[listed - 1] + math.sqrt(squared)
            listed += 1
    return listed


@kernel
def _trace(
    all_x: In[np.float64],
    all_y: In[np.float64],
    all_z: In[np.float64],
    offsets: In[np.int64],
    axes: int,
    travelled: Out[np.float64],
    kept: Out[np.int64],
    paths: Out2d[np.float64],
) -> None:
    resolution = paths.shape[1]
    for track in range(len(offsets) - 1):
        first, stop, row = offsets[track], offsets[track + 1], track * axes
        x, y, z = all_x[first:stop], all_y[first:stop], all_z[first:stop]
        count = _drop_spikes(x, y, z, travelled, kept)
        last = _measure(x, y, z, kept[:count], travelled) - 1
        spacing, ahead = travelled[last] / (resolution - 1), min(1, last)
        for point in range(resolution):
            while ahead < last and travelled[ahead] < point * spacing:
                ahead += 1
            behind = max(ahead - 1, 0)
            a, b, step = kept[behind], kept[ahead], travelled[ahead] - travelled[behind]
            share = (point * spacing - travelled[behind]) / step if step > 0 else 0.0
            paths[row, point] = x[a] + share * (x[b] - x[a])
            paths[row + 1, point] = y[a] + share * (y[b] - y[a])
            if axes == 3:
                paths[row + 2, point] = z[a] + share * (z[b] - z[a])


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
