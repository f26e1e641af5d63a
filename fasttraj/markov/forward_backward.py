"""The probability of each state at each item of a sequence, and the sequence's likelihood."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import ONE, In, In2d, Out, Out2d, kernel, scratch, unsigned

# A state that fits an item worse than the best by this many nats still keeps a trace of belief.
_WORST_NATS = 60


class Posterior(NamedTuple):
    probability: NDArray[np.float32]
    """Of each state (rows) at each item."""
    pairs: NDArray[np.float64]
    """For each transition matrix, the expected steps from each state (rows) to each."""
    log_likelihood: float


def forward_backward(
    offsets: NDArray[np.int64],
    costs: NDArray[np.float32],
    transitions: NDArray[np.float64],
    matrix: NDArray[np.uint8],
) -> Posterior:
    """Infer the states of several sequences, each of which starts in any state alike.

    Args:
        offsets: Sequence k is the items from offsets[k] up to offsets[k + 1].
        costs: The negative log-likelihood of each item (columns) in each state.
        transitions: Matrices of the probability of going from each state (rows) to each.
        matrix: For each item, which of them leads into it.
    """
    count = len(costs)
    least = costs.min(axis=0)
    likelihood = np.exp(np.maximum(least - costs, -_WORST_NATS))
    probability, pairs = scratch(costs.shape, np.float32), np.zeros(transitions.shape)
    log_likelihood = _sweep(
        offsets, likelihood, transitions.ravel(), matrix, scratch(costs.size, np.float64),
        np.empty(count), np.empty(count), probability, pairs.ravel(),
    )  # fmt: skip
    return Posterior(probability, pairs, log_likelihood - float(least.sum(dtype=float)))


@kernel
def _sweep(
    offsets: In[np.int64],
    likelihood: In2d[np.float32],
    transitions: In[np.float64],
    matrix: In[np.uint8],
    forward: Out[np.float64],
    backward: Out[np.float64],
    ahead: Out[np.float64],
    probability: Out2d[np.float32],
    pairs: Out[np.float64],
) -> float:
    count, log_likelihood, product = unsigned(len(likelihood)), 0.0, 1.0
    for sequence in range(len(offsets) - 1):
        first, stop = unsigned(offsets[sequence]), unsigned(offsets[sequence + 1])
        # The forward values of an item are scaled by the total of those before it, not their own,
        # so that the division is off the path that each item waits for.
        scale = 1.0
        for i in range(first, stop):
            table, total = unsigned(matrix[i]) * count * count, 0.0
            for to in range(count):
                belief = 1 / count if i == first else 0.0
                for source in range(count if i > first else unsigned(0)):
                    before = forward[(i - ONE) * count + source]
                    belief += before * transitions[table + source * count + to]
                forward[i * count + to] = belief = belief * likelihood[to, i] * scale
                total += belief
            scale, product = 1 / total, product * total
            if product < 1e-200:
                log_likelihood, product = log_likelihood + math.log(product), 1.0

        for state in range(count):
            backward[state] = scale
        for j in range(offsets[sequence + 1] - 1, offsets[sequence] - 1, -1):
            at = unsigned(j)
            for state in range(count):
                probability[state, at] = forward[at * count + state] * backward[state]
                ahead[state] = backward[state] * likelihood[state, at]
            if at > first:
                table, total = unsigned(matrix[at]) * count * count, 0.0
                for source in range(count):
                    total += forward[(at - ONE) * count + source]
                scale = 1 / total
                for source in range(count):
                    before, belief = forward[(at - ONE) * count + source] * scale, 0.0
                    for to in range(count):
                        onward = transitions[table + source * count + to] * ahead[to]
                        pairs[table + source * count + to] += before * onward
                        belief += onward
                    backward[source] = belief * scale
    return log_likelihood + math.log(product)
