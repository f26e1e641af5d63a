"""Stage one: rolling Pearson scores, and the candidate cuts where they are lowest."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.runtime.jit import In, In2d, Out, kernel, scratch, unsigned
from fasttraj.signals.cells import Cells
from fasttraj.signals.channels import Channels, weight_row
from fasttraj.signals.selection import spaced_cuts

# Only a score below this can be a cut.
THRESHOLD = 0.97

f32 = np.float32


def pearson_scores(channels: Channels, importance: NDArray[np.float64]) -> NDArray[np.float32]:
    """How alike the three cells up to each one and the three after it are, from -1 to 1.

    Each window is a vector z of its standardised channel means, laid out as (z, 1, -z, -1). Its
    mean is then zero, and the 1 keeps two nearly average windows from correlating by chance.
    Within two cells of a run's ends the score is NaN.
    """
    count = channels.values.shape[1]
    scores, (product, left, right) = scratch(count, f32), scratch((3, count), f32)
    _correlate(channels.values, channels.weights, importance, product, left, right, scores)
    return scores


@kernel
def _correlate(
    values: In2d[np.float32],
    weights: In2d[np.float32],
    importance: In[np.float64],
    product: Out[np.float32],
    left_square: Out[np.float32],
    right_square: Out[np.float32],
    scores: Out[np.float32],
) -> None:
    """All runs go through each loop at once: the weightless cell between them ends a window."""
    count, tiny = len(scores), f32(1e-30)
    for i in range(count):
        product[i] = left_square[i] = right_square[i] = 1
        scores[i] = np.nan
    for channel in range(len(values)):
        v, w, scale = values[channel], weights[weight_row(channel)], f32(importance[channel])
        # `scores` holds each window's mean for now, at the window's first cell.
        for i in range(count - 2):
            total = w[i] * v[i] + w[i + 1] * v[i + 1] + w[i + 2] * v[i + 2]
            scores[i] = total / (w[i] + w[i + 1] + w[i + 2] + tiny)
        if count > 2:
            i = count - 2
            scores[i] = (w[i] * v[i] + w[i + 1] * v[i + 1]) / (w[i] + w[i + 1] + tiny)
        for i in range(count - 4):
            left, right = scores[i], scores[i + 3]
            product[i] += scale * left * right
            left_square[i] += scale * left * left
            right_square[i] += scale * right * right
    w = weights[0]
    for i in range(count - 4):
        inside = min(w[i + 1], w[i + 2], w[i + 3], w[i + 4]) > 0
        r = product[i] / np.sqrt(left_square[i] * right_square[i])
        scores[i + 2] = r if inside else f32(np.nan)
    for i in range(min(count, 2)):
        scores[i] = scores[count - 1 - i] = np.nan


def choose_candidates(
    cells: Cells, scores: NDArray[np.float32], spacing_ns: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Whether a cut may follow each cell: the dips of the score, lowest first, kept apart."""
    dips, keys = scratch(len(cells), np.int64), scratch(len(cells), np.float64)
    count = _find_dips(scores, dips, keys)
    spacings = spacing_ns.astype(np.int64)
    return spaced_cuts(cells.time, cells.offsets, dips[:count], keys[:count], spacings)


@kernel
def _find_dips(scores: In[np.float32], dips: Out[np.int64], keys: Out[np.float64]) -> int:
    count = 0
    for i in range(len(scores) - 2):
        r = scores[i + 1]  # a NaN beside it is no obstacle
        dips[unsigned(count)], keys[unsigned(count)] = i + 1, r
        count += (r < f32(THRESHOLD)) & (not r >= scores[i]) & (not r > scores[i + 2])
    return count
