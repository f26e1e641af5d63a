"""What is typical near each patch of cells. Nothing further away has a say in a cut."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.markov.gaussians import gaussian
from fasttraj.methods.tsmf.channels import OWN, SPEED
from fasttraj.methods.tsmf.constants import (
    LASTING_SHARE,
    LEAST_OBSERVATIONS,
    MOST_OBSERVATIONS,
    NEARBY_PATCHES,
    OWN_TOLERANCE,
    STANDSTILL,
    TURN_TOLERANCE,
    Constants,
    cost_of_a_cut,
)
from fasttraj.runtime.jit import (
    In,
    In2d,
    Out,
    Out2d,
    inline,
    inline_sums,
    kernel,
    scratch,
    unsigned,
)
from fasttraj.signals.cells import Cells

# The sums over a patch: two for the cells, then three for each channel.
_WEIGHT, _OBSERVATIONS, _CHANNELS = range(3)


@dataclass(frozen=True)
class Surroundings:
    """A value for each patch, or a row of them for each channel."""

    cost: NDArray[np.float64]
    """Of a cut between the two states, in nats."""
    least_variance: NDArray[np.float64]
    """Of speed."""
    mean: NDArray[np.float64]
    precision: NDArray[np.float64]
    """A channel's importance over its spread: what a squared difference in it is worth."""
    lead: NDArray[np.int64]
    """The channel that holds levels most clearly."""


def measure_surroundings(
    cells: Cells,
    channels: NDArray[np.float32],
    scale_ns: NDArray[np.float64],
    importance: NDArray[np.float64],
    k: Constants,
    penalty: float,
) -> Surroundings:
    count = len(cells.patches) - 1
    sums = scratch((count, _CHANNELS + 3 * len(channels)), np.float64)
    _add_up(cells.patches, cells.run_patches, cells.time, cells.weight, scale_ns, channels, sums)
    cost, least_variance = scratch((2, count), np.float64)
    mean, precision = (scratch((len(channels), count), np.float64) for _ in range(2))
    lead = scratch(count, np.int64)
    _describe(
        cells.run_patches, sums, importance, penalty * k.cut_cost, k.cost_power, k.speed_tolerance,
        k.masking, np.empty(sums.shape[1]), cost, least_variance, mean, precision, lead,
    )  # fmt: skip
    return Surroundings(cost, least_variance, mean, precision, lead)


@inline
def pool(
    sums: In2d[np.float64], patch: int, first: int, stop: int, pooled: Out[np.float64]
) -> None:
    """Add up the rows of the patches near `patch`, in the run from `first` up to `stop`."""
    low, high = max(patch - NEARBY_PATCHES, first), min(patch + NEARBY_PATCHES + 1, stop)
    for k in range(len(pooled)):
        pooled[k] = sums[unsigned(low), k]
    for near in range(unsigned(low + 1), unsigned(high)):
        for k in range(len(pooled)):
            pooled[k] += sums[near, k]


@inline_sums
def _evidence(time: In[np.int64], weight: In[np.float32], scale_ns: float) -> tuple[float, float]:
    """The weight of the cells after the first, and their observations to a scale, weighted."""
    total = observations = 0.0
    for i in range(len(time) - 1):
        in_a_scale = (
            np.float32(scale_ns)
            * max(weight[i + 1], np.float32(1))
            / np.float32(time[i + 1] - time[i])
        )
        total += weight[i + 1]
        observations += weight[i + 1] * min(in_a_scale, np.float32(MOST_OBSERVATIONS))
    return total, observations


@inline_sums
def _moments(value: In[np.float32], weight: In[np.float32]) -> tuple[float, float]:
    linear = square = 0.0
    for i in range(len(value)):
        weighted = np.float64(weight[i]) * value[i]
        linear += weighted
        square += weighted * value[i]
    return linear, square


@inline_sums
def _noise(value: In[np.float32], weight: In[np.float32]) -> float:
    """From cells two apart, as neighbours share a corner and a fix."""
    noise = 0.0
    for i in range(len(value) - 2):
        change = np.float64(value[i + 2] - value[i])
        noise += weight[i + 2] * change * change
    return 0.5 * noise


@kernel
def _add_up(
    patches: In[np.int64],
    run_patches: In[np.int64],
    time: In[np.int64],
    weight: In[np.float32],
    scale_ns: In[np.float64],
    channels: In2d[np.float32],
    sums: Out2d[np.float64],
) -> None:
    for run in range(len(scale_ns)):
        first_cell = patches[run_patches[run]] + 1
        for patch in range(run_patches[run], run_patches[run + 1]):
            start, stop = max(patches[patch], first_cell), patches[patch + 1]
            sums[patch, _WEIGHT], sums[patch, _OBSERVATIONS] = _evidence(
                time[start - 1 : stop], weight[start - 1 : stop], scale_ns[run]
            )
            earlier = max(start - 2, first_cell)
            for channel in range(len(channels)):
                value, row = channels[channel], _CHANNELS + 3 * channel
                sums[patch, row], sums[patch, row + 1] = _moments(
                    value[start:stop], weight[start:stop]
                )
                sums[patch, row + 2] = _noise(value[earlier:stop], weight[earlier:stop])


@kernel
def _describe(
    run_patches: In[np.int64],
    sums: In2d[np.float64],
    importance: In[np.float64],
    cut_cost: float,
    cost_power: float,
    speed_tolerance: float,
    masking: float,
    pooled: Out[np.float64],
    cost: Out[np.float64],
    least_variance: Out[np.float64],
    means: Out2d[np.float64],
    precision: Out2d[np.float64],
    lead: Out[np.int64],
) -> None:
    for run in range(len(run_patches) - 1):
        for patch in range(run_patches[run], run_patches[run + 1]):
            pool(sums, patch, run_patches[run], run_patches[run + 1], pooled)
            weight = pooled[_WEIGHT] + 1e-30
            observations = max(pooled[_OBSERVATIONS] / weight, LEAST_OBSERVATIONS)
            cost[patch] = cost_of_a_cut(observations, cut_cost, cost_power)
            # Cuts are cheap between sparse fixes, where noise in other channels would buy them.
            sparse_share = (observations / MOST_OBSERVATIONS) ** cost_power

            clearest = unsteadiness = 0.0
            for channel in range(len(means)):
                row = _CHANNELS + 3 * channel
                mean, variance = gaussian(weight, pooled[row], pooled[row + 1])
                square, noise, hidden = variance + mean * mean, pooled[row + 2] / weight, 0.0
                if channel == SPEED:
                    least_variance[patch] = STANDSTILL**2 * square
                    tolerated, unsteadiness = (speed_tolerance * mean) ** 2, variance / square
                elif channel < OWN:
                    # Where the speed changes much, only a large change of turning matters.
                    tolerated, hidden = TURN_TOLERANCE**2, masking * unsteadiness
                else:
                    tolerated = OWN_TOLERANCE**2 * variance + 1e-10 * square
                means[channel, patch] = mean
                # A channel counts as far as its variance lasts from cell to cell. Noise does not.
                lasting = min(max(1 - noise / variance, 0) / LASTING_SHARE, 1)
                precision[channel, patch] = (
                    importance[channel] * sparse_share * lasting / (noise + tolerated + hidden)
                )
                contrast = (variance + tolerated) / (noise + tolerated + 1e-30)
                if channel == SPEED or (contrast > clearest and importance[channel] > 0):
                    clearest, lead[patch] = contrast, channel
