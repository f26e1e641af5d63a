"""Finding copies and near-copies among the typical tracks.

A track with a copy looks far more ordinary than a new track ever will, so calibrating on such
tracks would flag everything. Copies form a group, which counts as one track.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from fasttraj.atypical.paths import Floats, lengths
from fasttraj.atypical.search import Integers

Neighbours = Callable[[Integers, int], tuple[Floats, Integers]]
"""The distances and rows of so many nearest other tracks of each of these tracks."""

# How many neighbours to look through, and the jump in distance that ends the copies among them. A
# larger crowd could be all the trips on a route, so it must stand further apart.
_CROWDS = ((24, 2.0), (256, 8.0))
_LINKS = 5  # to so many neighbours are enough to hold a group together
_SAMPLED_PAIRS = 4800
_WIDEST_COPY = 30.0
_FEWEST_GROUPS = 19


def group_copies(
    by_features: Neighbours, nearest: Floats, points: Floats, fixes: Integers, fewest: int
) -> Integers:
    """The first track of each track's group, with at least `fewest` groups.

    Each track has a `nearest` distance, the `points` of its path and a count of `fixes`.
    """

    def by_position(rows: Integers, count: int) -> tuple[Floats, Integers]:
        """The same neighbours. Jitter moves positions far less than it does the other features."""
        own, others = points[rows], by_features(rows, count)[1]
        apart = np.column_stack([lengths(own - points[other]).mean(axis=1) for other in others.T])
        order = apart.argsort(axis=1, kind="stable")
        return np.take_along_axis(apart, order, 1), np.take_along_axis(others, order, 1)

    everyone = np.arange(len(points))
    for (most, jump), neighbours in product(_CROWDS, (by_position, by_features)):
        crowd = min(most, len(points) - 1)
        if reach := _reach_of_copies(neighbours, crowd, jump, fixes):
            break
    suspects = everyone if reach else np.flatnonzero(nearest == 0)
    apart, others = neighbours(suspects, min(_LINKS, crowd))
    near = apart <= reach
    groups = _connect(len(points), suspects[near.nonzero()[0]], others[near])
    return groups if np.count_nonzero(groups == everyone) >= fewest else everyone


def _reach_of_copies(neighbours: Neighbours, crowd: int, jump: float, fixes: Integers) -> float:
    """The distance within which tracks are near-copies, or 0 if most tracks have none.

    A few do no harm. Many show as a jump in the usual distance from one neighbour to the next.
    """
    sample = np.arange(0, len(fixes), -(-len(fixes) * crowd // _SAMPLED_PAIRS) or 1)
    apart, others = neighbours(sample, crowd)
    usual = np.median(apart, axis=0)
    usual = np.append(usual, usual[-1])
    jumps = usual[1:-1] ** 2 > jump * usual[:-2] * usual[2:]  # against the ratio that follows
    # Close tracks may as well be the few trips on one route. But trips differ in their number of
    # fixes, and seldom come in many groups of one size. For pairs, either sign will do.
    alike = (fixes[others] == fixes[sample, None]).mean(axis=0)[:-1] > 0.5
    size = np.arange(2, crowd + 1)
    many = len(fixes) >= _FEWEST_GROUPS * size
    jumps &= np.where(size == 2, alike | many, alike & many)
    if not jumps.any():
        return 0.0
    last_copy = jumps.nonzero()[0][-1]
    return float(min(usual[last_copy] * _WIDEST_COPY, usual[last_copy + 1] / 2))


def _connect(count: int, one: Integers, other: Integers) -> Integers:
    """The lowest member of each connected group."""
    roots = np.arange(count)
    while (roots[one] != roots[other]).any():
        ends = np.sort([roots[one], roots[other]], axis=0)
        np.minimum.at(roots, ends[1], ends[0])
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
