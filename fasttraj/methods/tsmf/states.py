"""Stage two: letting nearby pieces share two states, so that short recurring spells are cheap."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.markov.gaussians import gaussian
from fasttraj.markov.viterbi import decode_two
from fasttraj.methods.tsmf.channels import SPEED
from fasttraj.methods.tsmf.constants import ROUNDS
from fasttraj.methods.tsmf.pieces import LINEAR, SPEED_SQUARED, WEIGHT, Pieces
from fasttraj.methods.tsmf.surroundings import Surroundings, pool
from fasttraj.runtime.jit import ONE, In, In2d, Out, Out2d, inline, kernel, scratch, unsigned
from fasttraj.runtime.logs import log64


def share_states(pieces: Pieces, near: Surroundings, speed_tolerance: float) -> NDArray[np.int8]:
    """The state, 0 or 1, of the piece that starts at each edge.

    Pieces are first split at the mean of the leading channel. Fitting the states near each patch
    then alternates with decoding.
    """
    states, costs = np.zeros(len(pieces), np.int8), scratch(len(pieces), np.float64)
    rows, patches = len(pieces.sums), len(near.cost)
    _share(
        pieces.patches, pieces.run_patches, pieces.sums, near.lead, near.mean, near.precision,
        near.least_variance, near.cost, speed_tolerance, scratch((patches, 2 * rows), np.float64),
        np.empty(2 * rows), np.empty(rows), costs, states,
    )  # fmt: skip
    return states


@inline
def _add_by_state(
    sums: In2d[np.float64],
    states: Out[np.int8],
    edges: range,
    patch: int,
    totals: Out2d[np.float64],
) -> None:
    """A patch's sums over the pieces in state 0, and after them those in state 1."""
    rows, own = unsigned(len(sums)), totals[patch]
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
    patch: int,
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
            rates[WEIGHT] += sign * 0.5 * precision[channel, patch] * mean * mean
            rates[LINEAR + channel] -= sign * precision[channel, patch] * mean


@inline
def _pieces_of(patches: In[np.int64], patch: int, last_edge: int) -> range:
    return range(unsigned(patches[patch]), unsigned(min(patches[patch + 1], last_edge)))


@kernel
def _share(
    patches: In[np.int64],
    run_patches: In[np.int64],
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
    costs: Out[np.float64],
    states: Out[np.int8],
) -> None:
    """`costs` are what state 1 costs more, in cuts, so that a change costs 1 in every patch."""
    for run in range(len(run_patches) - 1):
        first, stop = run_patches[run], run_patches[run + 1]
        last_edge = patches[stop] - 1
        if last_edge - patches[first] < 2:
            continue
        for patch in range(first, stop):
            lead, mean = sums[LINEAR + leads[patch]], means[leads[patch], patch]
            for i in _pieces_of(patches, patch, last_edge):
                weight = sums[WEIGHT, i + ONE] - sums[WEIGHT, i]
                states[i] = lead[i + ONE] - lead[i] > mean * weight
        for _ in range(ROUNDS):
            for patch in range(first, stop):
                _add_by_state(sums, states, _pieces_of(patches, patch, last_edge), patch, totals)
            for patch in range(first, stop):
                pool(totals, patch, first, stop, pooled)
                _excess_rates(
                    pooled, precision, patch, least_variance[patch], speed_tolerance, rates
                )
                per_nat = 1 / cut_costs[patch]
                for i in _pieces_of(patches, patch, last_edge):
                    excess = 0.0
                    for row in range(unsigned(len(rates))):
                        excess += rates[row] * (sums[row, i + ONE] - sums[row, i])
                    costs[i] = excess * per_nat
            if not decode_two(costs, patches[first], last_edge, states):
                break
