"""Stage two: letting a run's pieces share two states, so that short recurring ones are cheap."""

import math

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.channels import OWN, SPEED
from fasttraj.methods.tsmf.pieces import Pieces, gaussian
from fasttraj.methods.tsmf.viterbi import decode
from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel, scratch

_ROUNDS = 2


def share_states(
    pieces: Pieces,
    floors: NDArray[np.float64],
    leads: NDArray[np.int64],
    switch_costs: NDArray[np.float64],
    balance: float,
) -> NDArray[np.int8]:
    """The state, 0 or 1, of the piece that starts at each edge.

    `leads` is the channel that first tells each run's states apart, and `switch_costs` each run's
    cost of changing state.
    """
    states, costs = np.zeros(len(pieces), np.int8), scratch((len(pieces), 2), np.float64)
    totals = np.empty((2, pieces.sums.shape[1]))
    _share(
        pieces.offsets,
        pieces.sums,
        floors,
        leads,
        switch_costs,
        balance,
        totals,
        costs,
        states,
    )
    return states


@kernel
def _share(
    offsets: In[np.int64],
    sums: In2d[np.float64],
    floors: In2d[np.float64],
    leads: In[np.int64],
    switch_costs: In[np.float64],
    balance: float,
    totals: Out2d[np.float64],
    costs: Out2d[np.float64],
    states: Out[np.int8],
) -> None:
    one = np.uint64(1)
    for run in range(len(offsets) - 1):
        first, last = np.uint64(offsets[run]), np.uint64(offsets[run + 1] - 1)
        if last - first < 2:
            continue
        lead = 3 * leads[run] + 1
        for i in range(first, last):
            states[i] = sums[i + one, lead] > sums[i, lead]  # above the run's mean
        for _ in range(_ROUNDS):
            _add_up_states(sums, states, first, last, totals)
            if min(totals[0, 0], totals[1, 0]) <= 1e-9:
                break
            # Only the difference between a piece's two costs matters, and it is linear in its sums.
            bias = -0.5 * balance * math.log(totals[0, 0] / totals[1, 0])
            for channel in range(floors.shape[1]):
                c, floor = 3 * channel, floors[run, channel]
                mean0, variance0 = gaussian(totals[0, c], totals[0, c + 1], totals[0, c + 2], floor)
                mean1, variance1 = gaussian(totals[1, c], totals[1, c + 1], totals[1, c + 2], floor)
                known = channel < OWN or min(totals[0, c], totals[1, c]) > 1e-9
                p0, p1 = known / variance0, known / variance1
                spread = known * math.log(variance1 / variance0)
                level = spread + p1 * (mean1 * mean1 + floor) - p0 * (mean0 * mean0 + floor)
                totals[0, c] = 0.5 * level + (bias if channel == SPEED else 0.0)
                totals[0, c + 1], totals[0, c + 2] = p0 * mean0 - p1 * mean1, 0.5 * (p1 - p0)
            before = 0.0
            for i in range(first, last):
                after = 0.0
                for c in range(sums.shape[1]):
                    after += totals[0, c] * sums[i + one, c]
                costs[i, 0], costs[i, 1], before = 0.0, after - before, after
            decode(costs, switch_costs[run], offsets[run], offsets[run + 1] - 1, 2, states)


@inline
def _add_up_states(
    sums: In2d[np.float64],
    states: Out[np.int8],
    first: np.uint64,
    last: np.uint64,
    totals: Out2d[np.float64],
) -> None:
    for c in range(sums.shape[1]):
        second = 0.0
        for i in range(first, last):
            second += states[i] * (sums[i + np.uint64(1), c] - sums[i, c])
        totals[0, c], totals[1, c] = sums[last, c] - second, second
