"""Stage two: letting nearby pieces share two states, so that short recurring spells are cheap."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.markov.gaussians import gaussian
from fasttraj.markov.viterbi import decode
from fasttraj.methods.tsmf.channels import SPEED
from fasttraj.methods.tsmf.constants import ROUNDS
from fasttraj.methods.tsmf.pieces import LINEAR, SPEED_SQUARED, WEIGHT, Pieces
from fasttraj.methods.tsmf.surroundings import Surroundings, pool
from fasttraj.runtime.jit import ONE, In, In2d, Out, Out2d, inline, kernel, scratch, unsigned
from fasttraj.runtime.logs import log64


def share_states(pieces: Pieces, near: Surroundings, speed_tolerance: float) -> NDArray[np.int8]:
    """The state, 0 or 1, of the piece that starts at each edge.

    Pieces are first split at the mean of the leading channel. Fitting the states near each block
    then alternates with decoding.
    """
    states, costs = np.zeros(len(pieces), np.int8), scratch((2, len(pieces)), np.float64)
    rows, blocks = len(pieces.sums), len(near.cost)
    _share(
        pieces.blocks, pieces.run_blocks, pieces.sums, near.lead, near.mean, near.precision,
        near.least_variance, near.cost, speed_tolerance, scratch((blocks, 2 * rows), np.float64),
        np.empty(2 * rows), np.empty(rows), costs, states,
    )  # fmt: skip
    return states


@inline
def _add_by_state(
    sums: In2d[np.float64],
    states: Out[np.int8],
    edges: range,
    block: int,
    totals: Out2d[np.float64],
) -> None:
    """A block's sums over the pieces in state 0, and after them those in state 1."""
    rows, own = unsigned(len(sums)), totals[block]
    for k in range(len(own)):
        own[k] = 0
    for i in edges:
        place = unsigned(states[i]) * rows
        for row in range(rows):
            own[place + row] += sums[row, i + ONE] - sums[row, i]


@inline
def _excess_rates(
    pooled: Out[np.float64],
    precision: In2d[np.float64],
    block: int,
    least_variance: float,
    speed_tolerance: float,
    rates: Out[np.float64],
) -> None:
    """What a piece costs more in state 1 than in state 0 is linear in its sums, at these rates."""
    rows = len(rates)
    # Each state also holds one typical cell, so that a lone odd piece makes no state.
    prior = 1 / (pooled[WEIGHT] + pooled[rows + WEIGHT] + 1e-30)
    for row in range(rows):
        typical = prior * (pooled[row] + pooled[rows + row])
        pooled[row] += typical
        pooled[rows + row] += typical
        rates[row] = 0
    for state in range(2):
        own, sign = pooled[state * rows :], 2 * state - 1
        mean, variance = gaussian(own[WEIGHT], own[LINEAR + SPEED], own[SPEED_SQUARED])
        floor = (speed_tolerance * mean) ** 2 + least_variance
        half_precision = 0.5 / (variance + floor)
        spread = 0.5 * log64(variance + floor)
        rates[WEIGHT] += sign * (spread + half_precision * (mean * mean + floor))
        rates[LINEAR + SPEED] -= sign * 2 * half_precision * mean
        rates[SPEED_SQUARED] += sign * half_precision
        for channel in range(SPEED + 1, len(precision)):
            mean = own[LINEAR + channel] / (own[WEIGHT] + 1e-30)
            rates[WEIGHT] += sign * 0.5 * precision[channel, block] * mean * mean
            rates[LINEAR + channel] -= sign * precision[channel, block] * mean


@inline
def _pieces_of(blocks: In[np.int64], block: int, last_edge: int) -> range:
    return range(unsigned(blocks[block]), unsigned(min(blocks[block + 1], last_edge)))


@kernel
def _share(
    blocks: In[np.int64],
    run_blocks: In[np.int64],
    sums: In2d[np.float64],
    leads: In[np.int64],
    means: In2d[np.float64],
    precision: In2d[np.float64],
    least_variance: In[np.float64],
    cut_costs: In[np.float64],
    speed_tolerance: float,
    totals: Out2d[np.float64],
    pooled: Out[np.float64],
    rates: Out[np.float64],
    costs: Out2d[np.float64],
    states: Out[np.int8],
) -> None:
    """`costs` are in cuts, not nats, so that a change of state costs 1 in every block."""
    for run in range(len(run_blocks) - 1):
        first, stop = run_blocks[run], run_blocks[run + 1]
        last_edge = blocks[stop] - 1
        if last_edge - blocks[first] < 2:
            continue
        for block in range(first, stop):
            lead, mean = sums[LINEAR + leads[block]], means[leads[block], block]
            for i in _pieces_of(blocks, block, last_edge):
                weight = sums[WEIGHT, i + ONE] - sums[WEIGHT, i]
                states[i] = lead[i + ONE] - lead[i] > mean * weight
        for _ in range(ROUNDS):
            for block in range(first, stop):
                _add_by_state(sums, states, _pieces_of(blocks, block, last_edge), block, totals)
            for block in range(first, stop):
                pool(totals, block, first, stop, pooled)
                _excess_rates(
                    pooled, precision, block, least_variance[block], speed_tolerance, rates
                )
                per_nat = 1 / cut_costs[block]
                for i in _pieces_of(blocks, block, last_edge):
                    excess = 0.0
                    for row in range(unsigned(len(rates))):
                        excess += rates[row] * (sums[row, i + ONE] - sums[row, i])
                    costs[0, i], costs[1, i] = 0, excess * per_nat
            decode(costs, 1.0, blocks[first], last_edge, 2, states)
