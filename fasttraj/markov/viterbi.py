"""The cheapest sequence of states, when each change of state has a cost."""

import numpy as np

from fasttraj.runtime.jit import Out, Out2d, inline, unsigned


@inline
def decode(
    costs: Out2d[np.float64],
    switch_cost: float,
    first: int,
    stop: int,
    count: int,
    states: Out[np.int8],
) -> None:
    """Fill `states[first:stop]`, given the cost in each of `count` states (rows) of each item.

    `costs` is overwritten with that of the best path to each state, which the way back needs.
    """
    ceiling = 0.0
    for j in range(first, stop):
        i, least, best = unsigned(j), np.inf, 0
        for state in range(count):
            cost = costs[state, i]
            if j > first:
                stay = costs[state, unsigned(j - 1)]
                cost += stay if stay < ceiling else ceiling
            costs[state, i] = cost
            best, least = state if cost < least else best, cost if cost < least else least
        states[i], ceiling = best, least + switch_cost
    state = states[stop - 1] if stop > first else 0
    for j in range(stop - 2, first - 1, -1):
        i = unsigned(j)
        stays = costs[unsigned(state), i] <= costs[unsigned(states[i]), i] + switch_cost
        states[i] = state = state if stays else states[i]
