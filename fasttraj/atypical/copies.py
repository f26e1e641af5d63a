"""Finding copies and near-copies among the typical tracks.

A track with a copy looks far more ordinary than a new track ever will, so calibrating on such
tracks would flag everything. Copies form a group, which counts as one track.
"""

from collections.abc import Callable

import numpy as np

from fasttraj.atypical.paths import Floats
from fasttraj.atypical.search import Integers

Neighbours = Callable[[Integers, int], tuple[Floats, Integers]]
"""The distances and rows of so many nearest other tracks of each of these tracks."""

_CROWD = 16
_NEAR = 0.25
"""A copy is within this share of the usual distance to the `_CROWD`th neighbour."""
_SAMPLE = 256
_FEWEST_GROUPS = 19


def group_copies(
    neighbours: Neighbours, nearest: Floats, points: Integers, fewest: int
) -> Integers:
    """The first track of each track's group, given each one's `nearest` distance and `points`.

    Leaves at least `fewest` groups.
    """
    everyone = np.arange(len(points))
    crowd = min(_CROWD, len(everyone) - 1)
    usual = np.median(neighbours(everyone[:: -(-len(everyone) // _SAMPLE)], crowd)[0][:, -1])
    suspects = np.flatnonzero(nearest <= _NEAR * usual)
    distances, others = neighbours(suspects, crowd)
    near = distances <= _NEAR * usual
    # Several close tracks may just as well be the few trips on one route. Those differ in their
    # number of points, and merging them would leave little to calibrate on.
    sure = (distances == 0) | (near & (near.sum(axis=1) == 1)[:, None])
    likely = sure | (near & (points[others] == points[suspects, None]))
    for linked, enough in ((likely, max(fewest, _FEWEST_GROUPS)), (sure, fewest)):
        groups = _connect(len(everyone), suspects[linked.nonzero()[0]], others[linked])
        if np.count_nonzero(groups == everyone) >= enough:
            return groups
    return everyone


def _connect(count: int, one: Integers, other: Integers) -> Integers:
    """The lowest member of each connected group."""
    roots = np.arange(count)
    while (roots[one] != roots[other]).any():
        ends = np.sort([roots[one], roots[other]], axis=0)
        np.minimum.at(roots, ends[1], ends[0])
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
