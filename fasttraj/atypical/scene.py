"""The typical paths, indexed, and the two ways of measuring other paths against them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttraj.atypical.bezier import Curves, published_features, shape_features
from fasttraj.atypical.copies import group_copies
from fasttraj.atypical.paths import RESOLUTION, Floats, along_ground
from fasttraj.atypical.search import Index, Integers
from fasttraj.atypical.straying import distances_beside, furthest_from
from fasttraj.runtime.threads import map_threads

_FINER = 4
FINE_RESOLUTION = (RESOLUTION - 1) * _FINER + 1
_CHUNK = 512
_MIN_RADIUS = 1e-30
_ROWS_FOR_RADIUS = 2000


@dataclass(frozen=True)
class Measures:
    """For each path."""

    distance: Floats
    nearest: Integers
    off_route: Floats
    where: Integers
    """The point of the path that is furthest off route."""
    bar: Floats | None = None
    """The distance above which a published rule calls it atypical."""


def in_chunks(work: Callable[[Integers], tuple[Any, ...]], rows: Integers, threads: int) -> Any:
    """The arrays that `work` returns for `rows`, made in threads."""
    parts = map_threads(work, np.array_split(rows, len(rows) // _CHUNK + 1), threads)
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


class Scene:
    """Measures by the distance between feature vectors. `group` or `find_copies` completes it."""

    def __init__(
        self, paths: Floats, features: str, degree: int, samples: int, threads: int
    ) -> None:
        self.paths, self.groups = paths, np.arange(len(paths))
        self._form = (features, degree, samples)
        sample = paths[:: -(-len(paths) // _ROWS_FOR_RADIUS)]
        self._centre = sample.mean(axis=(0, 2))
        spread = float(np.sqrt(sample.var(axis=(0, 2)).sum()))
        self._radius = spread if spread > _MIN_RADIUS else 1.0
        self.unit = 1.0 if features == "shape" else self._radius
        """The size of the scene, in the units of `distance`."""
        (self._vectors,) = in_chunks(lambda at: (self._describe(paths[at]),), self.groups, threads)
        self._index = Index(self._vectors, self.groups)

    def group(self, groups: Integers) -> None:
        """Count each track as one with the track that `groups` names."""
        self.groups = groups
        self._index.set_owners(groups)

    def find_copies(self, points: Integers, neighbours: int, threads: int) -> Floats:
        """Group the copies, and return the leave-one-out distance of each group's first track."""

        def search(rows: Integers, count: int) -> tuple[Floats, Integers]:
            def chunk(at: Integers) -> tuple[Floats, Integers]:
                return self._index.nearest(self._vectors[at], count, self.groups[at])

            return in_chunks(chunk, rows, threads)

        everyone = self.groups
        distances, found = search(everyone, neighbours)
        self.group(group_copies(search, distances[:, 0], points, neighbours + 1))
        merged = np.bincount(self.groups)[self.groups] > 1
        firsts = self.groups == everyone
        stale = np.flatnonzero(firsts & (merged | merged[found].any(axis=1)))
        distances[stale] = search(stale, neighbours)[0]
        return distances[firsts, -1]

    def measure(self, paths: Floats, skip: Integers, neighbours: int, rule: str) -> Measures:
        """Against every group but the one in `skip`."""
        distances, rows = self._index.nearest(self._describe(paths), neighbours, skip)
        nearest, bar = rows[:, 0].copy(), None
        if rule == "two_nearest":
            rows = self._index.nearest(self._describe(paths), 2, skip)[1]
            bar = np.linalg.norm(self._vectors[rows[:, 0]] - self._vectors[rows[:, 1]], axis=1)
        elif rule == "nearest_pair":
            bar = self._index.nearest(self._vectors[nearest], 1, self.groups[nearest])[0][:, 0]
        off_route, where = furthest_from(paths, self.paths, nearest)
        return Measures(distances[:, -1], nearest, self._in_units(off_route), where, bar)

    def _describe(self, paths: Floats) -> Floats:
        features, degree, samples = self._form
        curves = Curves(paths[..., :: (paths.shape[2] - 1) // (RESOLUTION - 1)], degree)
        if features == "published":
            return published_features(curves, samples, self._centre)
        return shape_features(curves, samples, self._centre, self._radius)

    def _in_units(self, straight: Floats) -> Floats:
        return along_ground(straight) if self.paths.shape[1] == 3 else straight


class RouteScene(Scene):
    """Measures by how far a path gets from all typical paths, wherever those start and end."""

    def group(self, groups: Integers) -> None:
        super().group(groups)
        self.unit = self._radius
        self._vertices = Index(self._points(self.paths), groups.repeat(FINE_RESOLUTION))

    def find_copies(self, points: Integers, neighbours: int, threads: int) -> Floats:
        super().find_copies(points, neighbours, threads)

        def leave_out(at: Integers) -> tuple[Floats]:
            return (self.measure(self.paths[at], at, neighbours, "conformal").distance,)

        return in_chunks(leave_out, np.unique(self.groups), threads)[0]

    def measure(self, paths: Floats, skip: Integers, neighbours: int, rule: str) -> Measures:
        found = self._vertices.nearest(
            self._points(paths), neighbours, skip.repeat(FINE_RESOLUTION)
        )[1].reshape(len(paths), FINE_RESOLUTION, neighbours)
        away = distances_beside(paths, self.paths, np.ascontiguousarray(found[..., -1]))
        each, where = np.arange(len(paths)), away.argmax(axis=1)
        off_route = self._in_units(away[each, where])
        return Measures(off_route, found[each, where, 0] // FINE_RESOLUTION, off_route, where)

    def _points(self, paths: Floats) -> Floats:
        return paths.swapaxes(1, 2).reshape(-1, paths.shape[1]) - self._centre
