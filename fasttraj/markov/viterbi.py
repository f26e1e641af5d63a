"""The cheapest sequence of states, when each change of state has a cost."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import ONE, In, In2d, Out, Out2d, inline, kernel, scratch, unsigned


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


def cheapest_paths(
    offsets: NDArray[np.int64],
    costs: NDArray[np.float32],
    step_costs: NDArray[np.float64],
    matrix: NDArray[np.uint8],
) -> NDArray[np.int8]:
    """Like `decode`, for several sequences and with a cost for each pair of states.

    Args:
        offsets: Sequence k is the items from offsets[k] up to offsets[k + 1].
        costs: Of each item (columns) in each state.
        step_costs: Matrices of the cost of going from each state (rows) to each.
        matrix: For each item, which of them leads into it.
    """
    states, paths = scratch(len(matrix), np.int8), scratch(costs.size, np.float32)
    _cheapest_paths(offsets, costs, step_costs.astype(np.float32).ravel(), matrix, paths, states)
    return states


@kernel
def _cheapest_paths(
    offsets: In[np.int64],
    costs: In2d[np.float32],
    step_costs: In[np.float32],
    matrix: In[np.uint8],
    paths: Out[np.float32],
    states: Out[np.int8],
) -> None:
    """`paths` has the cost of the best path to each item and state, less the best before it."""
    count = unsigned(len(costs))
    for sequence in range(len(offsets) - 1):
        first, stop = unsigned(offsets[sequence]), unsigned(offsets[sequence + 1])
        lead = np.float32(0)
        for i in range(first, stop):
            table, least = unsigned(matrix[i]) * count * count, np.float32(np.inf)
            for to in range(count):
                cost = np.float32(0 if i == first else np.inf)
                for source in range(count if i > first else unsigned(0)):
                    step = step_costs[table + source * count + to]
                    cost = min(cost, paths[(i - ONE) * count + source] + step)
                paths[i * count + to] = cost = cost - lead + costs[to, i]
                least = min(least, cost)
            lead = least
        state = unsigned(0)
        for back in range(offsets[sequence + 1] - offsets[sequence]):
            at, least, onward = stop - ONE - unsigned(back), np.float32(np.inf), state
            table = unsigned(matrix[at + unsigned(back > 0)]) * count * count
            for source in range(count):
                step = step_costs[table + source * count + onward] if back else np.float32(0)
                cost = paths[at * count + source] + step
                if cost < least:
                    least, state = cost, unsigned(source)
            states[at] = state
