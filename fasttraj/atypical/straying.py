"""Where, and how far, a path strays from others."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.atypical.paths import Floats
from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel, unsigned

# Vertices are visited this far apart, which reaches them all as it is coprime with both
# resolutions. A large distance then turns up early, and most other vertices are ruled out at once.
_SCATTER = 37


def furthest_from(
    paths: Floats, routes: Floats, chosen: NDArray[np.int64]
) -> tuple[Floats, NDArray[np.int64]]:
    """Each path's largest distance from its `chosen` route, and the vertex where that is."""
    squared, where = np.empty(len(paths)), np.empty(len(paths), np.int64)
    _furthest(_by_axis(paths), _by_axis(routes), chosen, paths.shape[1], squared, where)
    return np.sqrt(squared), where


def distances_beside(paths: Floats, routes: Floats, nearest: NDArray[np.int64]) -> Floats:
    """Each vertex's distance from the two steps that meet at its `nearest` vertex of `routes`.

    `nearest` counts the vertices of all routes, one route after another.
    """
    squared = np.empty(nearest.shape)
    _beside(_by_axis(paths), _by_axis(routes), nearest, paths.shape[1], squared)
    return np.sqrt(squared)


def _by_axis(paths: Floats) -> Floats:
    return paths.reshape(-1, paths.shape[2])


@inline
def _to_step(path: In2d[np.float64], vertex: int, route: In2d[np.float64], step: int) -> float:
    """The squared distance from a vertex of the path to one step of the route."""
    at, start, end = unsigned(vertex), unsigned(step), unsigned(step + 1)
    along = length = 0.0
    for axis in range(len(path)):
        change = route[axis, end] - route[axis, start]
        along += (path[axis, at] - route[axis, start]) * change
        length += change * change
    share, total = min(max(along / length, 0.0), 1.0) if length > 0 else 0.0, 0.0
    for axis in range(len(path)):
        change = route[axis, end] - route[axis, start]
        total += (path[axis, at] - route[axis, start] - share * change) ** 2
    return total


@kernel
def _furthest(
    paths: In2d[np.float64],
    routes: In2d[np.float64],
    chosen: In[np.int64],
    axes: int,
    squared: Out[np.float64],
    where: Out[np.int64],
) -> None:
    count = paths.shape[1]
    for track in range(len(chosen)):
        path, route = paths[track * axes :][:axes], routes[chosen[track] * axes :][:axes]
        furthest, vertex = -1.0, 0
        for _ in range(count):
            least = np.inf
            for turn in range(2 * count):  # the route's steps, outwards from this vertex's
                step = vertex + (turn >> 1 if turn & 1 else -1 - (turn >> 1))
                if 0 <= step < count - 1:
                    least = min(least, _to_step(path, vertex, route, step))
                    if least <= furthest:
                        break
            if least > furthest:
                furthest, where[track] = least, vertex
            vertex = (vertex + _SCATTER) % count
        squared[track] = furthest


@kernel
def _beside(
    paths: In2d[np.float64],
    routes: In2d[np.float64],
    nearest: In2d[np.int64],
    axes: int,
    squared: Out2d[np.float64],
) -> None:
    count = paths.shape[1]
    for track in range(len(nearest)):
        path = paths[track * axes :][:axes]
        for vertex in range(count):
            owner, corner = divmod(nearest[track, vertex], count)
            route = routes[owner * axes :][:axes]
            squared[track, vertex] = min(
                _to_step(path, vertex, route, max(corner - 1, 0)),
                _to_step(path, vertex, route, min(corner, count - 2)),
            )
