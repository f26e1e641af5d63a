"""The typical paths, indexed, and the two ways of measuring other paths against them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttraj.atypical.copies import group_copies
from fasttraj.atypical.features import Features
from fasttraj.atypical.paths import RESOLUTION, Floats, Paths, along_ground
from fasttraj.atypical.search import Index, Integers
from fasttraj.atypical.straying import distances_beside, furthest_from
from fasttraj.runtime.threads import map_threads

_FINER = 4
FINE_RESOLUTION = (RESOLUTION - 1) * _FINER + 1
_CHUNK = 512


@dataclass(frozen=True)
class Measures:
    """How some paths compare with the typical ones. Each array has a value for each path."""

    distance: Floats
    nearest: Integers
    off_route: Floats
    where: Integers
    """The vertex of the path that is furthest off route."""
    bar: Floats | None = None
    """The distance above which a published rule calls it atypical."""


def chunks(rows: Integers) -> list[Integers]:
    return np.array_split(rows, len(rows) // _CHUNK + 1)


def in_chunks(work: Callable[[Integers], tuple[Any, ...]], rows: Integers, threads: int) -> Any:
    """The arrays that `work` returns for `rows`, made in threads."""
    parts = map_threads(work, chunks(rows), threads)
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


class Scene:
    """Measures by the distance between feature vectors. Call `group` or `find_copies` first."""

    def __init__(self, paths: Paths, features: Features, threads: int) -> None:
        self.paths, self.groups, self._features = paths, np.arange(len(paths)), features
        self.unit = features.radius if features.published else 1.0
        """The size of the scene, in the units of `distance`."""
        (self._vectors,) = in_chunks(lambda at: (features.of(paths[at]),), self.groups, threads)
        self._index = Index(self._vectors, self.groups)

    def group(self, groups: Integers) -> None:
        """Count each track as one with the track that `groups` names."""
        self.groups = groups
        self._index.set_owners(groups)

    def find_copies(self, sizes: Integers, neighbours: int, threads: int) -> Floats:
        """Group the copies, and return the leave-one-out distance of each group's first track."""

        def search(rows: Integers, count: int) -> tuple[Floats, Integers]:
            def chunk(at: Integers) -> tuple[Floats, Integers]:
                return self._index.nearest(self._vectors[at], count, self.groups[at])

            return in_chunks(chunk, rows, threads)

        everyone = self.groups
        back = self._index.order.argsort()
        distances, found = search(self._index.order, neighbours)
        distances, found = distances[back], found[back]
        self.group(
            group_copies(search, distances[:, 0], self.paths.vertices, sizes, neighbours + 1)
        )
        merged = np.bincount(self.groups)[self.groups] > 1
        firsts = self.groups == everyone
        # A distance is out of date if its track, or a neighbour that it found, joined a group.
        stale = np.flatnonzero(firsts & (merged | merged[found].any(axis=1)))
        distances[stale] = search(stale, neighbours)[0]
        return distances[firsts, -1]

    def measure(self, paths: Paths, skip: Integers, neighbours: int, rule: str) -> Measures:
        """Measure each path against the typical ones, leaving out its group in `skip`."""
        vectors = self._features.of(paths)
        distances, rows = self._index.nearest(vectors, neighbours, skip)
        nearest, bar = rows[:, 0].copy(), None
        if rule == "two_nearest":
            rows = self._index.nearest(vectors, 2, skip)[1]
            bar = np.linalg.norm(self._vectors[rows[:, 0]] - self._vectors[rows[:, 1]], axis=1)
        elif rule == "nearest_pair":
            bar = self._index.nearest(self._vectors[nearest], 1, self.groups[nearest])[0][:, 0]
        off_route, where = furthest_from(paths.vertices, self.paths.vertices, nearest)
        return Measures(distances[:, -1], nearest, self._in_units(off_route), where, bar)

    def _in_units(self, straight: Floats) -> Floats:
        return along_ground(straight) if self.paths.geographic else straight


class RouteScene(Scene):
    """Measures by how far a path gets from all typical paths, wherever those start and end."""

    def group(self, groups: Integers) -> None:
        super().group(groups)
        self.unit = self._features.radius
        self._vertex_index = Index(
            self._centred_vertices(self.paths), groups.repeat(FINE_RESOLUTION)
        )

    def find_copies(self, sizes: Integers, neighbours: int, threads: int) -> Floats:
        super().find_copies(sizes, neighbours, threads)

        def leave_out(at: Integers) -> tuple[Floats]:
            return (self.measure(self.paths[at], at, neighbours, "conformal").distance,)

        return in_chunks(leave_out, np.unique(self.groups), threads)[0]

    def measure(self, paths: Paths, skip: Integers, neighbours: int, rule: str) -> Measures:
        found = self._vertex_index.nearest(
            self._centred_vertices(paths), neighbours, skip.repeat(FINE_RESOLUTION)
        )[1].reshape(len(paths), FINE_RESOLUTION, neighbours)
        away = distances_beside(
            paths.vertices, self.paths.vertices, np.ascontiguousarray(found[..., -1])
        )
        each, where = np.arange(len(paths)), away.argmax(axis=1)
        off_route = self._in_units(away[each, where])
        return Measures(off_route, found[each, where, 0] // FINE_RESOLUTION, off_route, where)

    def _centred_vertices(self, paths: Paths) -> Floats:
        return (
            paths.vertices.swapaxes(1, 2).reshape(-1, paths.vertices.shape[1])
            - self._features.centre
        )
