"""The cheapest sequence of states, when each change of state has a cost."""

import numpy as np

from fasttraj.runtime.jit import Out, Out2d, inline


@inline
def decode(
    costs: Out2d[np.float64],
    switch_cost: float,
    first: int,
    stop: int,
    count: int,
    states: Out[np.int8],
) -> None:
    """Fill `states[first:stop]`, given the cost of each item in each of `count` states.

    `costs` is overwritten with the
    excess of the best path to each state, which is all that the way back needs.
    """
    best = 0
    for i in range(np.uint64(first), np.uint64(stop)):
        least = np.inf
        for state in range(count):
            if i > np.uint64(first):
                costs[i, state] += min(costs[i - np.uint64(1), state], switch_cost)
            best = state if costs[i, state] < least else best
            least = min(least, costs[i, state])
        for state in range(count):
            costs[i, state] -= least
        states[i] = best
    for j in range(stop - 1, first, -1):
        after, before = np.uint64(j), np.uint64(j - 1)
        stays = costs[before, np.uint64(states[after])] <= switch_cost
        states[before] = states[after] if stays else states[before]
