"""Finding copies and near-copies among the typical tracks.

A track with a copy looks far more ordinary than a new track ever will, so calibrating on such
tracks would flag everything. Copies form a group, which counts as one track.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from fasttraj.atypical.paths import Floats, lengths
from fasttraj.atypical.search import Integers

Neighbours = Callable[[Integers, int], tuple[Floats, Integers]]
"""Takes some tracks and a count. Returns the distances and rows of their nearest neighbours."""

# Pairs of how many neighbours to look through, and the jump in distance that marks the last copy.
# A large crowd could be all the trips on a route, so it needs a larger jump.
_CROWDS = ((24, 2.0), (256, 8.0))
_LINKS = 5  # linking each track to this many neighbours holds a group together
_SAMPLED_PAIRS = 4800
_WIDEST_COPY = 30.0
_FEWEST_GROUPS = 19


def group_copies(
    by_features: Neighbours, nearest: Floats, vertices: Floats, sizes: Integers, fewest: int
) -> Integers:
    """The first track of each track's group, with at least `fewest` groups.

    Each track has a `nearest` distance, the `vertices` of its path, and its number of points in
    `sizes`.
    """

    def by_position(rows: Integers, count: int) -> tuple[Floats, Integers]:
        """The same neighbours. Jitter moves positions far less than it does the other features."""
        own, others = vertices[rows], by_features(rows, count)[1]
        apart = np.column_stack([lengths(own - vertices[other]).mean(axis=1) for other in others.T])
        order = apart.argsort(axis=1, kind="stable")
        return np.take_along_axis(apart, order, 1), np.take_along_axis(others, order, 1)

    everyone = np.arange(len(vertices))
    for (most, jump), neighbours in product(_CROWDS, (by_position, by_features)):
        crowd = min(most, len(vertices) - 1)
        if reach := _reach_of_copies(neighbours, crowd, jump, sizes):
            break
    suspects = everyone if reach else np.flatnonzero(nearest == 0)
    apart, others = neighbours(suspects, min(_LINKS, crowd))
    near = apart <= reach
    groups = _connect(len(vertices), suspects[near.nonzero()[0]], others[near])
    return groups if np.count_nonzero(groups == everyone) >= fewest else everyone


def _reach_of_copies(neighbours: Neighbours, crowd: int, jump: float, sizes: Integers) -> float:
    """The distance within which tracks are near-copies, or 0 if most tracks have none.

    A few near-copies do no harm. Many show as a jump in the median distance, between the last
    neighbour that is a copy and the first that is not.
    """
    sample = np.arange(0, len(sizes), max(1, math.ceil(len(sizes) * crowd / _SAMPLED_PAIRS)))
    apart, others = neighbours(sample, crowd)
    usual = np.median(apart, axis=0)
    usual = np.append(usual, usual[-1])
    # The distance jumps if it grows by a factor that is `jump` times the next factor.
    jumps = usual[1:-1] ** 2 > jump * usual[:-2] * usual[2:]
    # Close tracks could also be the few trips on one route. But trips differ in their number of
    # points, and seldom come in many groups of one size. For pairs, either clue is enough.
    alike = (sizes[others] == sizes[sample, None]).mean(axis=0)[:-1] > 0.5
    group_size = np.arange(2, crowd + 1)
    many = len(sizes) >= _FEWEST_GROUPS * group_size
    jumps &= np.where(group_size == 2, alike | many, alike & many)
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
