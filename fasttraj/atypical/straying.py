"""Where, and how far, a path strays from others."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.atypical.paths import Floats
from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel, unsigned

# Coprime with both resolutions. Points taken in this scattered order soon meet a large distance,
# and the rest are then dismissed by the first step that comes as close.
_SCATTER = 37


def furthest_from(
    paths: Floats, routes: Floats, chosen: NDArray[np.int64]
) -> tuple[Floats, NDArray[np.int64]]:
    """Each path's largest distance from its `chosen` route, and the point where that is."""
    squared, where = np.empty(len(paths)), np.empty(len(paths), np.int64)
    _furthest(_by_axis(paths), _by_axis(routes), chosen, paths.shape[1], squared, where)
    return np.sqrt(squared), where


def distances_beside(paths: Floats, routes: Floats, vertices: NDArray[np.int64]) -> Floats:
    """Each point's distance from the two steps that meet at its vertex of all `routes`."""
    squared = np.empty(vertices.shape)
    _beside(_by_axis(paths), _by_axis(routes), vertices, paths.shape[1], squared)
    return np.sqrt(squared)


def _by_axis(paths: Floats) -> Floats:
    return paths.reshape(-1, paths.shape[2])


@inline
def _to_step(path: In2d[np.float64], point: int, route: In2d[np.float64], step: int) -> float:
    """The squared distance from a point to the line from route point `step` to the next."""
    at, start, end = unsigned(point), unsigned(step), unsigned(step + 1)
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
        furthest, point = -1.0, 0
        for _ in range(count):
            least = np.inf
            for turn in range(2 * count):  # outwards from the step of the same number
                step = point + (turn >> 1 if turn & 1 else -1 - (turn >> 1))
                if 0 <= step < count - 1:
                    least = min(least, _to_step(path, point, route, step))
                    if least <= furthest:
                        break
            if least > furthest:
                furthest, where[track] = least, point
            point = (point + _SCATTER) % count
        squared[track] = furthest


@kernel
def _beside(
    paths: In2d[np.float64],
    routes: In2d[np.float64],
    vertices: In2d[np.int64],
    axes: int,
    squared: Out2d[np.float64],
) -> None:
    count = paths.shape[1]
    for track in range(len(vertices)):
        path = paths[track * axes :][:axes]
        for point in range(count):
            owner, vertex = divmod(vertices[track, point], count)
            route = routes[owner * axes :][:axes]
            squared[track, point] = min(
                _to_step(path, point, route, max(vertex - 1, 0)),
                _to_step(path, point, route, min(vertex, count - 2)),
            )
