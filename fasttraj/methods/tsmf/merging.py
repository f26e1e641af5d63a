"""Stage three: merging neighbours, cheapest first, while the cut between them does not pay."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.channels import SPEED
from fasttraj.methods.tsmf.constants import MOST_NATS, Constants
from fasttraj.methods.tsmf.pieces import LINEAR, SPEED_SQUARED, WEIGHT, Pieces
from fasttraj.methods.tsmf.surroundings import Surroundings
from fasttraj.runtime.jit import ONE, In, In2d, Out, inline, kernel, scratch, unsigned
from fasttraj.runtime.logs import log32

f32 = np.float32


def merge_pieces(
    pieces: Pieces,
    scores: NDArray[np.float32],
    states: NDArray[np.int8],
    near: Surroundings,
    k: Constants,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """The cells after which a cut stays, and the nats that each of those cuts saves."""
    worth, cost = scratch((2, len(pieces)), np.float64)
    before, after, patch = scratch((3, len(pieces)), np.int32)
    _merge(
        pieces.patches, pieces.run_patches, pieces.sums, scores.take(pieces.cell), states,
        near.cost, k.memory, near.precision, near.least_variance, k.surcharge, k.speed_tolerance,
        before, after, patch, cost, worth,
    )  # fmt: skip
    kept = np.flatnonzero(~np.isnan(worth))
    return pieces.cell[kept], worth[kept] * cost[kept]


@inline
def _saving(
    sums: In2d[np.float64],
    start: np.uint64,
    cut: np.uint64,
    end: np.uint64,
    patch: np.uint64,
    memory: float,
    precision: In2d[np.float64],
    least_variance: In[np.float64],
    speed_tolerance: float,
) -> float:
    """The nats by which two segments describe the cells from `start` to `end` better than one."""
    weight, speed, square = sums[WEIGHT], sums[LINEAR + SPEED], sums[SPEED_SQUARED]
    weight_left, weight_right = weight[cut] - weight[start], weight[end] - weight[cut]
    per_left, per_right = 1 / weight_left, 1 / weight_right
    left = weight_left * memory / (weight_left + memory)
    right = weight_right * memory / (weight_right + memory)
    per_both = 1 / (left + right)
    between = left * right * per_both

    mean_left = (speed[cut] - speed[start]) * per_left
    mean_right = (speed[end] - speed[cut]) * per_right
    floor = (speed_tolerance * 0.5 * (mean_left + mean_right)) ** 2 + least_variance[patch]
    variance_left = abs((square[cut] - square[start]) * per_left - mean_left**2) + floor
    variance_right = abs((square[end] - square[cut]) * per_right - mean_right**2) + floor
    variance = per_both * (
        left * variance_left + right * variance_right + between * (mean_left - mean_right) ** 2
    )
    log_variance = log32(f32(variance))
    nats = left * (log_variance - log32(f32(variance_left)))
    nats += right * (log_variance - log32(f32(variance_right)))

    for channel in range(unsigned(SPEED + 1), unsigned(len(precision))):
        level = sums[unsigned(LINEAR) + channel]
        change = (level[end] - level[cut]) * per_right - (level[cut] - level[start]) * per_left
        nats += between * precision[channel, patch] * change * change
    return min(0.5 * nats, MOST_NATS * min(weight_left, weight_right))


@kernel
def _merge(
    patches: In[np.int64],
    run_patches: In[np.int64],
    sums: In2d[np.float64],
    scores: In[np.float32],
    states: In[np.int8],
    patch_costs: In[np.float64],
    memory: float,
    precision: In2d[np.float64],
    least_variance: In[np.float64],
    surcharge: float,
    speed_tolerance: float,
    before: Out[np.int32],
    after: Out[np.int32],
    patch_of: Out[np.int32],
    cost: Out[np.float64],
    worth: Out[np.float64],
) -> None:
    """Edges form a linked list. `worth` is saving over cost, and NaN where there is no cut."""
    for edge in range(len(worth)):
        worth[edge] = np.nan
    for run in range(len(run_patches) - 1):
        first, last = patches[run_patches[run]], patches[run_patches[run + 1]] - 1
        # Within a state, only the candidates that stand out are worth weighing.
        linked = first
        for patch in range(run_patches[run], run_patches[run + 1]):
            # The score at which z.z is twice the cost of a cut.
            sharp = (1 - 2 * patch_costs[patch]) / (1 + 2 * patch_costs[patch])
            low, high = max(patches[patch], first + 1), min(patches[patch + 1], last)
            for at in range(unsigned(low), unsigned(high)):
                is_shared, r = states[at] != states[at - ONE], scores[at]
                stands_out = (r < sharp) | ((not r > scores[at - ONE]) & (not r > scores[at + ONE]))
                cost[at] = patch_costs[patch] * (1 if is_shared else surcharge)
                before[at], after[linked], patch_of[at] = linked, at, patch
                linked = np.int64(at) if is_shared | stands_out else linked
        before[last], after[linked] = linked, last

        # Merge at the first cut that does not pay and is worth no more than the next one.
        # That is cheapest first where order matters, between neighbours, and takes linear time.
        edge = stale = after[first]
        stop = last
        while edge < last:
            while stale < stop:  # at first every cut, then the two beside each merge
                start, cut, end = unsigned(before[stale]), unsigned(stale), unsigned(after[stale])
                saving = _saving(
                    sums, start, cut, end, unsigned(patch_of[cut]), memory, precision,
                    least_variance, speed_tolerance,
                )  # fmt: skip
                worth[cut], stale = saving / cost[cut], after[cut]
            left, right = before[edge], after[edge]
            if worth[edge] >= 1 or worth[edge] > worth[right]:  # NaN at the run's end
                edge = right
                continue
            worth[edge], after[left], before[right] = np.nan, right, left
            stale, stop = right if left == first else left, min(right + 1, last)
            edge = stale if before[stale] == first else before[stale]
