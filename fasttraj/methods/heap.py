"""A binary min-heap over two arrays, for kernels. Equal keys go to the smaller item."""

import numpy as np

from fasttraj.runtime.jit import Out, inline


@inline
def _before(key: float, item: int, other_key: float, other_item: int) -> bool:
    return (key < other_key) | ((key == other_key) & (item < other_item))


@inline
def _rise(keys: Out[np.float64], items: Out[np.int32], at: int, key: float, item: int) -> None:
    while at > 0:
        parent = np.uint64((at - 1) >> 1)
        if not _before(key, item, keys[parent], items[parent]):
            break
        keys[np.uint64(at)], items[np.uint64(at)] = keys[parent], items[parent]
        at = (at - 1) >> 1
    keys[np.uint64(at)], items[np.uint64(at)] = key, item


@inline
def push(keys: Out[np.float64], items: Out[np.int32], count: int, key: float, item: int) -> int:
    """Add an entry to a heap of `count`, and return the new count."""
    _rise(keys, items, count, key, item)
    return count + 1


@inline
def drop_top(keys: Out[np.float64], items: Out[np.int32], count: int) -> int:
    """Remove entry 0, and return the new count.

    The hole sinks to a leaf with no branch on the keys; the last entry then seldom rises far.
    """
    count -= 1
    at = 0
    while 2 * at + 1 < count:
        left, right = np.uint64(2 * at + 1), np.uint64(2 * at + 2)
        child = 2 * at + 1 + _before(keys[right], items[right], keys[left], items[left])
        keys[np.uint64(at)], items[np.uint64(at)] = keys[np.uint64(child)], items[np.uint64(child)]
        at = child
    _rise(keys, items, at, keys[count], items[count])
    return count
