"""Stage one: rolling Pearson scores, and the candidate cuts where they are lowest."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.channels import SPEED
from fasttraj.methods.tsmf.constants import PEARSON_SLOW, PEARSON_SPEED_UNIT
from fasttraj.methods.tsmf.surroundings import Surroundings
from fasttraj.runtime.jit import In, In2d, Out, inline, kernel, scratch, unsigned
from fasttraj.signals.cells import Cells
from fasttraj.signals.selection import spaced_cuts

f32 = np.float32


def pearson_scores(
    cells: Cells, channels: NDArray[np.float32], near: Surroundings
) -> NDArray[np.float32]:
    """How alike the two cells up to each one and the two after it are, from -1 to 1.

    Each window's channel means are standardised about the middle of both, which gives z and -z.
    They are laid out as (z, 1, -z, -1) and (-z, 1, z, -1): the mean is then zero, and the 1 keeps
    nearly equal windows from correlating by chance. So the coefficient is (1 - z.z) / (1 + z.z).
    At a run's ends the score is NaN.
    """
    scores, pairs = scratch(len(cells), f32), scratch(len(cells) + 2, f32)
    _correlate(
        channels, cells.weight, cells.patches, near.precision, near.mean[SPEED], pairs, scores
    )
    return scores


@inline
def _pair_means(value: In[np.float32], weight: In[np.float32], pairs: Out[np.float32]) -> None:
    """Of each cell and the one before. The weightless cell between two runs keeps them apart."""
    count = len(value)
    pairs[0] = pairs[count] = pairs[count + 1] = 0
    for i in range(count - 1):
        total = weight[i] * value[i] + weight[i + 1] * value[i + 1]
        pairs[i + 1] = total / (weight[i] + weight[i + 1] + f32(1e-30))
    if count:
        pairs[count] = weight[count - 1] * value[count - 1] / (weight[count - 1] + f32(1e-30))


@kernel
def _correlate(
    channels: In2d[np.float32],
    weight: In[np.float32],
    patches: In[np.int64],
    precision: In2d[np.float64],
    mean_speed: In[np.float64],
    pairs: Out[np.float32],
    scores: Out[np.float32],
) -> None:
    """`scores` holds z.z until the last loop."""
    after = pairs[2:]
    for channel in range(len(channels)):
        _pair_means(channels[channel], weight, pairs)
        for patch in range(len(patches) - 1):
            cells = range(unsigned(patches[patch]), unsigned(patches[patch + 1]))
            if channel == SPEED:
                # Against their own size, so that a fast spell nearby hides no slower change.
                slow = f32(PEARSON_SLOW * mean_speed[patch] + 1e-30)
                for i in cells:
                    z = (after[i] - pairs[i]) / (after[i] + pairs[i] + slow)
                    scores[i] = f32(1 / PEARSON_SPEED_UNIT**2) * z * z
            else:
                worth = f32(0.25 * precision[channel, patch])
                for i in cells:
                    scores[i] += worth * (after[i] - pairs[i]) * (after[i] - pairs[i])
    for i in range(len(scores) - 1):
        is_inside = (weight[i] > 0) & (weight[i + 1] > 0)
        scores[i] = (f32(1) - scores[i]) / (f32(1) + scores[i]) if is_inside else f32(np.nan)
    if len(scores):
        scores[len(scores) - 1] = np.nan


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
        r = scores[i + 1]
        dips[unsigned(count)], keys[unsigned(count)] = i + 1, r
        # Written with `not`, so that a NaN beside the score is no obstacle.
        count += (r < 1) & (not r >= scores[i]) & (not r > scores[i + 2])
    return count
