"""Stage two: letting a run's pieces share two states, so that short recurring ones are cheap."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.markov.viterbi import decode
from fasttraj.methods.tsmf.pieces import Pieces, gaussian
from fasttraj.runtime.jit import ONE, In, In2d, Out, Out2d, inline, kernel, scratch, unsigned
from fasttraj.runtime.logs import log64
from fasttraj.signals.channels import SPEED

_ROUNDS = 2
_NO_WEIGHT = 1e-9


def share_states(
    pieces: Pieces, leads: NDArray[np.int64], switch_costs: NDArray[np.float64], balance: float
) -> NDArray[np.int8]:
    """The state, 0 or 1, of the piece that starts at each edge.

    A run's pieces are first split at the mean of its channel in `leads`. Fitting a Gaussian to each
    state then alternates with decoding.
    """
    states, costs = np.zeros(len(pieces), np.int8), scratch((2, len(pieces)), np.float64)
    work = scratch((6, len(leads)), np.float64)
    _share(pieces.offsets, pieces.sums, leads, switch_costs, balance, work, costs, states)
    return states


@inline
def _add_excess(
    offsets: In[np.int64],
    sums: In2d[np.float64],
    states: Out[np.int8],
    balance: float,
    work: Out2d[np.float64],
    excess: Out[np.float64],
) -> None:
    """Add what one channel of each piece costs more in state 1, where both states have seen it.

    The difference of two Gaussians' costs is linear in a piece's three sums. Its coefficients are
    worked out for all runs in one loop, which vectorises.
    """
    total, linear, square = sums[0], sums[1], sums[2]
    total0, linear0, square0, a, b, c = work[0], work[1], work[2], work[3], work[4], work[5]
    for run in range(len(a)):
        total1 = linear1 = square1 = 0.0
        last = unsigned(offsets[run + 1] - 1)
        for i in range(unsigned(offsets[run]), last):
            state = np.float64(states[i])
            total1 += state * (total[i + ONE] - total[i])
            linear1 += state * (linear[i + ONE] - linear[i])
            square1 += state * (square[i + ONE] - square[i])
        a[run], b[run], c[run] = total1, linear1, square1
        total0[run], linear0[run] = total[last] - total1, linear[last] - linear1
        square0[run] = square[last] - square1
    for run in range(len(a)):
        mean0, variance0 = gaussian(total0[run], linear0[run], square0[run])
        mean1, variance1 = gaussian(a[run], b[run], c[run])
        p0, p1 = 0.5 / variance0, 0.5 / variance1
        level = 0.5 * (log64(2 * p0 * variance1) + balance * log64(a[run] / total0[run]))
        seen = min(total0[run], a[run]) > _NO_WEIGHT * (total0[run] + a[run])
        a[run] = level + p1 * mean1 * mean1 - p0 * mean0 * mean0 if seen else 0.0
        b[run] = 2 * (p0 * mean0 - p1 * mean1) if seen else 0.0
        c[run] = p1 - p0 if seen else 0.0
    for run in range(len(a)):
        of_total, of_linear, of_square, before = a[run], b[run], c[run], 0.0
        for i in range(unsigned(offsets[run] + 1), unsigned(offsets[run + 1])):
            after = of_total * total[i] + of_linear * linear[i] + of_square * square[i]
            excess[i - ONE] += after - before
            before = after


@kernel
def _share(
    offsets: In[np.int64],
    sums: In2d[np.float64],
    leads: In[np.int64],
    switch_costs: In[np.float64],
    balance: float,
    work: Out2d[np.float64],
    costs: Out2d[np.float64],
    states: Out[np.int8],
) -> None:
    for run in range(len(leads)):
        lead = sums[3 * leads[run] + 1]
        for i in range(unsigned(offsets[run]), unsigned(offsets[run + 1] - 1)):
            states[i] = lead[i + ONE] > lead[i]
    for _ in range(_ROUNDS):
        for edge in range(len(states)):
            costs[0, edge] = costs[1, edge] = 0
        for channel in range(len(sums) // 3):
            own = sums[3 * channel : 3 * channel + 3]
            _add_excess(offsets, own, states, balance * (channel == SPEED), work, costs[1])
        for run in range(len(leads)):
            decode(costs, switch_costs[run], offsets[run], offsets[run + 1] - 1, 2, states)
