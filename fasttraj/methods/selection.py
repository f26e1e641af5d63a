"""Choosing cuts from candidates, best first, a minimum time apart."""

import numpy as np

from fasttraj.runtime.jit import In, Out, inline


@inline
def _sift_down(keys: Out[np.float64], items: Out[np.int32], count: int, at: int) -> None:
    key, item = keys[at], items[at]
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count:
            child += _before(keys[child + 1], items[child + 1], keys[child], items[child])
        if not _before(keys[child], items[child], key, item):
            break
        keys[at], items[at] = keys[child], items[child]
        at = child
    keys[at], items[at] = key, item


@inline
def _before(key: float, item: int, other_key: float, other_item: int) -> bool:
    return (key < other_key) | ((key == other_key) & (item < other_item))


@inline
def select_cuts(
    time: In[np.int64],
    keys: Out[np.float64],
    items: Out[np.int32],
    count: int,
    spacing: int,
    blocked: Out[np.bool_],
    starts: Out[np.bool_],
) -> None:
    """Take candidates from a heap, lowest key first, and accept those clear of accepted ones.

    `items` are `count` positions in one run, whose `time`, `blocked` and `starts` (both all False)
    are given. Accepted cuts are `spacing` or more apart, and ties go to the earlier position. Each
    position is blocked from two sides at most, so the work beside the heap is linear.
    """
    for at in range(count // 2 - 1, -1, -1):
        _sift_down(keys, items, count, at)
    while count:
        cut = items[0]
        count -= 1
        keys[0], items[0] = keys[count], items[count]
        _sift_down(keys, items, count, 0)
        if blocked[cut]:
            continue
        starts[cut] = True
        for step in (-1, 1):
            near = cut + step
            while 0 <= near < len(time) and abs(time[near] - time[cut]) < spacing:
                blocked[near] = True
                near += step
