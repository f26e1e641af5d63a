"""The error signal of SWS.

Fixes go through in blocks, so that every inner loop vectorises. A window is a column of three
arrays: the time, east and north of each neighbour from the middle fix, earliest first. A predictor
adds to `east` and `north` where some rows of those put the track at time 0.
"""

import math

import numpy as np

from fasttraj.motion.geodesy import flat_step, is_flat_step, step
from fasttraj.runtime.jit import In, In2d, Out, Out2d, inline, kernel

KERNELS = ("random-walk", "regression", "linear", "kinematic", "cubic")
_RANDOM_WALK, _REGRESSION, _LINEAR, _KINEMATIC, _CUBIC = range(len(KERNELS))


@inline
def _project(
    x0: In[np.float64],
    y0: In[np.float64],
    x1: In[np.float64],
    y1: In[np.float64],
    geographic: bool,
    east: Out[np.float64],
    north: Out[np.float64],
) -> None:
    long_steps = 0
    for i in range(len(x0)):
        dx, dy = x1[i] - x0[i], y1[i] - y0[i]
        if geographic:
            long_steps += not is_flat_step(dx, dy)
            dx, dy = flat_step(x0[i], y0[i], x1[i], y1[i])
        east[i], north[i] = dx, dy
    for i in range(len(x0) if long_steps else 0):
        east[i], north[i] = step(x0[i], y0[i], x1[i], y1[i], True)


@inline
def _polynomial_weights(time: In2d[np.float64], k: int, weight: Out[np.float64]) -> None:
    """Row k's share in the polynomial through all rows."""
    for i in range(len(weight)):
        weight[i] = 1.0
    for j in range(len(time)):
        for i in range(len(weight) if j != k else 0):
            weight[i] *= time[j, i] / (time[j, i] - time[k, i])


@inline
def _moments(time: In2d[np.float64], mean: Out[np.float64], spread: Out[np.float64]) -> None:
    for i in range(len(mean)):
        mean[i] = spread[i] = 0.0
    for k in range(len(time)):
        for i in range(len(mean)):
            mean[i] += time[k, i] * (1 / len(time))
    for k in range(len(time)):
        for i in range(len(mean)):
            spread[i] += (time[k, i] - mean[i]) ** 2


@inline
def _walk(
    x: In2d[np.float64],
    y: In2d[np.float64],
    near: int,
    path: Out[np.float64],
    east: Out[np.float64],
    north: Out[np.float64],
) -> None:
    """From the `near` end row, one more step of the rows' mean length and overall direction."""
    steps = len(x) - 1
    for i in range(len(path)):
        path[i] = 0.0
    for k in range(steps):
        for i in range(len(path)):
            path[i] += math.sqrt((x[k + 1, i] - x[k, i]) ** 2 + (y[k + 1, i] - y[k, i]) ** 2)
    near_x, near_y, far_x, far_y = x[near], y[near], x[steps - near], y[steps - near]
    for i in range(len(path)):
        dx, dy = near_x[i] - far_x[i], near_y[i] - far_y[i]
        scale = path[i] / max(steps * math.sqrt(dx * dx + dy * dy), 1e-150)
        east[i] += near_x[i] + scale * dx
        north[i] += near_y[i] + scale * dy


@kernel
def measure_errors(
    times: In[np.int64],
    xs: In[np.float64],
    ys: In[np.float64],
    geographic: bool,
    offsets: In[np.int64],
    kind: int,
    time: Out2d[np.float64],
    x: Out2d[np.float64],
    y: Out2d[np.float64],
    work: Out2d[np.float64],
    errors: Out[np.float64],
) -> None:
    """Each fix's distance from the mean of its predictions; NaN where its window leaves the run."""
    half, block = len(time) // 2, time.shape[1]
    sides = 1 if kind == _CUBIC else 2
    rows = len(time) // sides
    for first in range(half, len(times) - half, block):
        size = min(block, len(times) - half - first)
        here = slice(first, first + size)
        for k in range(len(time)):
            lag = k - half + (k >= half)
            there = slice(first + lag, first + lag + size)
            _project(xs[here], ys[here], xs[there], ys[there], geographic, x[k], y[k])
            now, then = times[here], times[there]
            for i in range(size):
                time[k, i] = then[i] - now[i]

        east, north, weight = work[0][:size], work[1][:size], work[2][:size]
        mean, spread = work[3][:size], work[4][:size]
        for i in range(size):
            east[i] = north[i] = 0.0
        for side in range(sides):
            own = slice(side * rows, (side + 1) * rows)
            t, u, v = time[own], x[own], y[own]
            if kind == _RANDOM_WALK:
                _walk(u, v, 0 if side else rows - 1, weight, east, north)
                continue
            if kind == _REGRESSION:
                _moments(t, mean, spread)
            for k in range(rows):
                if kind == _REGRESSION:
                    for i in range(size):
                        weight[i] = 1 / rows - (t[k, i] - mean[i]) * mean[i] / spread[i]
                else:
                    _polynomial_weights(t, k, weight)
                for i in range(size):
                    east[i] += weight[i] * u[k, i]
                    north[i] += weight[i] * v[k, i]
        error = errors[here]
        for i in range(size):
            error[i] = math.sqrt(east[i] ** 2 + north[i] ** 2) * (1 / sides)

    for run in range(len(offsets) - 1):
        for k in range(min(half, offsets[run + 1] - offsets[run])):
            errors[offsets[run] + k] = errors[offsets[run + 1] - 1 - k] = np.nan
