"""Stage three: merging neighbours, cheapest first, while the cut between them does not pay."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.pieces import Pieces, description_length, span_lengths
from fasttraj.runtime.jit import In, In2d, Out, kernel, scratch


def merge_pieces(
    pieces: Pieces,
    states: NDArray[np.int8],
    shared_costs: NDArray[np.float64],
    other_costs: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The nats that the cut at each edge saves; NaN where it is merged away, and at a run's ends.

    A cut stays if it saves its cost: the run's `shared_costs` between two states, or `other_costs`.
    """
    savings, (lengths, pairs, prices) = (
        scratch(len(pieces), float),
        scratch((3, len(pieces)), float),
    )
    before, after = scratch((2, len(pieces)), np.int32)
    _merge(
        pieces.offsets, pieces.sums, states, shared_costs, other_costs, pairs, lengths, prices,
        before, after, savings,
    )  # fmt: skip
    return savings


@kernel
def _merge(
    offsets: In[np.int64],
    sums: In2d[np.float64],
    states: In[np.int8],
    shared_costs: In[np.float64],
    other_costs: In[np.float64],
    pairs: Out[np.float64],
    lengths: Out[np.float64],
    prices: Out[np.float64],
    before: Out[np.int32],
    after: Out[np.int32],
    savings: Out[np.float64],
) -> None:
    """Edges form a linked list, and `lengths` is of the segment that starts at each."""
    span_lengths(sums, 1, lengths)
    span_lengths(sums, 2, pairs)
    for run in range(len(offsets) - 1):
        first, last = offsets[run], offsets[run + 1] - 1
        for edge in range(first, last + 1):
            savings[edge], before[edge], after[edge] = np.nan, edge - 1, edge + 1
        if last - first < 2:
            continue

        # A stretch of one state goes whole if all its cuts together would not pay for one.
        start, apart = first, 0.0
        for edge in range(first + 1, last + 1):
            apart += lengths[edge - 1]
            if edge < last and states[edge] == states[edge - 1]:
                prices[edge] = other_costs[run]
                continue
            if edge - start > 1:
                whole = description_length(sums, start, edge)
                if whole - apart < other_costs[run]:
                    after[start], before[edge], lengths[start] = edge, start, whole
            start, apart, prices[edge] = edge, 0.0, shared_costs[run]

        # Merge at the first cut that does not pay and falls short by no less than the next one.
        # That is cheapest first where order matters, between neighbours, and takes linear time.
        edge = stale = after[first]
        stop = last
        while edge < last:
            while stale < stop:  # at first every cut, then the two beside each merge
                left, right = before[stale], after[stale]
                whole = pairs[left] if right - left == 2 else description_length(sums, left, right)
                savings[stale], stale = whole - lengths[left] - lengths[stale], right
            left, right = before[edge], after[edge]
            margin = savings[edge] - prices[edge]
            if margin >= 0 or margin > savings[right] - prices[right]:  # NaN at the run's end
                edge = right
                continue
            lengths[left] += lengths[edge] + savings[edge]
            savings[edge], after[left], before[right] = np.nan, right, left
            stale, stop = right if left == first else left, min(right + 1, last)
            edge = stale if before[stale] == first else before[stale]
