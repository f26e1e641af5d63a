"""The scale that the default method takes when it is given none."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.tsmf.constants import LEAST_OBSERVATIONS, MOST_OBSERVATIONS
from fasttraj.motion.fixes import Fixes
from fasttraj.options import NS_PER_SECOND


def automatic_scales(fixes: Fixes, usual_scale_s: float) -> NDArray[np.float64]:
    """For each run, in seconds. The motion has no say: it does not show which changes matter.

    Whoever records more than a fix a second, or for less than the usual scale, is after brief
    behaviours. The scale then shrinks with the square of that shortfall, but no further than it
    takes to thin nothing and to leave room for three segments.
    """
    duration = fixes.time[fixes.offsets[1:] - 1] / NS_PER_SECOND
    step = duration / np.maximum(np.diff(fixes.offsets) - 1, 1)
    shortfall = np.minimum(step, duration / usual_scale_s)
    scale = np.maximum(
        usual_scale_s * shortfall**2, np.minimum(MOST_OBSERVATIONS * step, duration / 3)
    )
    return np.maximum(np.minimum(scale, usual_scale_s), LEAST_OBSERVATIONS * step)
