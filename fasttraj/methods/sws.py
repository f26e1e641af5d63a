"""Sliding window segmentation (Etemad et al. 2020), and OWS, its seven-point case."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fasttraj.errors import InputError
from fasttraj.methods.base import Cuts, Method
from fasttraj.methods.peaks import spaced_cuts
from fasttraj.methods.per_run import durations_ns, for_each_run, step_quantiles
from fasttraj.methods.space import Choice, Log, Scales, Space, ladder
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.geodesy import step
from fasttraj.options import Duration, duration, either, number, one_of, option, whole
from fasttraj.runtime.jit import In, Out, inline, kernel, scratch

KERNELS = ("random-walk", "regression", "linear", "kinematic", "cubic")
_RANDOM_WALK, _REGRESSION, _LINEAR, _KINEMATIC, _CUBIC = range(len(KERNELS))

# An error below this share of the step is within the precision of distances, and is no peak.
_NOISE_SHARE = 1e-3


def _odd_window(name: str, value: Any) -> int:
    if whole(5, 51)(name, value) % 2 == 0:
        raise InputError(f"{name} must be odd, so that it has a middle fix, not {value!r}.")
    return int(value)


@dataclass(frozen=True, kw_only=True)
class SWS(Method):
    """Cuts at the fixes that are furthest from where their neighbours predict them."""

    name = "sws"

    kernel: str = option("random-walk", one_of(*KERNELS), f"One of {', '.join(KERNELS)}.")
    window: int = option(7, _odd_window, "Fixes in the window; 7 is OWS.")
    percentile: float = option(99.5, number(0, 100), "Cut above this percentile of a run's errors.")
    threshold_m: float | None = option(
        None, either(number(0), None), "Cut above this error, in place of the percentile."
    )
    min_duration: Duration | Literal["auto"] = option(
        "auto", either(duration, "auto"), "The least time between cuts; 'auto' is one window."
    )

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        half = self.window // 2
        used = {"linear": 2, "cubic": 2, "kinematic": min(3, half)}.get(self.kernel, half)
        errors = scratch(len(fixes), np.float64)
        _errors(
            fixes.time,
            fixes.x,
            fixes.y,
            fixes.length,
            fixes.geographic,
            fixes.offsets,
            KERNELS.index(self.kernel),
            *np.empty((3, 2 * used)),
            errors,
        )
        if self.threshold_m is None:
            thresholds = step_quantiles(fixes, errors, self.percentile / 100)
        else:
            thresholds = for_each_run(fixes, self.threshold_m)
        peaks = scratch(len(fixes), np.int64)
        peaks = peaks[: _peaks(errors, fixes.length, fixes.offsets, thresholds, peaks)]
        spacings = durations_ns(fixes, self.min_duration, self.window)
        starts = spaced_cuts(fixes, peaks, -errors[peaks], spacings)
        return Cuts(starts, strength=errors, score=errors)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        errors = ladder(scales.step_length / 4, scales.step_length * 256)
        return {
            "kernel": Choice(*KERNELS),
            "window": Choice(5, 7, 9, 11, 15, 21),
            "percentile": Choice(70, 80, 90, 93, 95, 97, 98, 99, 99.5, 99.8, 99.9, 99.99),
            "threshold_m": Choice(*[None] * (len(errors) // 2), *errors),
            "min_duration": Log(scales.step_s, scales.step_s + 2 * scales.segment_s),
        }


# Each predictor takes fixes' times and positions relative to the middle fix, and returns where it
# expects the track at time 0.


@inline
def _polynomial(time: In[np.float64], x: In[np.float64], y: In[np.float64]) -> tuple[float, float]:
    east = north = 0.0
    for i in range(len(time)):
        above = below = 1.0
        for j in range(len(time)):
            if j != i:
                above *= time[j]
                below *= time[j] - time[i]
        east += above / below * x[i]
        north += above / below * y[i]
    return east, north


@inline
def _regression(time: In[np.float64], x: In[np.float64], y: In[np.float64]) -> tuple[float, float]:
    mean = spread = east = north = 0.0
    for i in range(len(time)):
        mean += time[i] / len(time)
    for i in range(len(time)):
        spread += (time[i] - mean) ** 2
    for i in range(len(time)):
        weight = 1 / len(time) - (time[i] - mean) * (mean / spread)
        east += weight * x[i]
        north += weight * y[i]
    return east, north


@inline
def _walk(
    lengths: In[np.float64], x: In[np.float64], y: In[np.float64], near: int, far: int
) -> tuple[float, float]:
    """From the `near` fix, one more step of the side's mean length and overall direction."""
    path = 0.0
    for length in lengths:
        path += length
    east, north = x[near] - x[far], y[near] - y[far]
    scale = path / max(len(lengths) * math.sqrt(east * east + north * north), 1e-150)
    return x[near] + scale * east, y[near] + scale * north


@kernel
def _errors(
    times: In[np.int64],
    xs: In[np.float64],
    ys: In[np.float64],
    lengths: In[np.float64],
    geographic: bool,
    offsets: In[np.int64],
    kind: int,
    time: Out[np.float64],
    x: Out[np.float64],
    y: Out[np.float64],
    errors: Out[np.float64],
) -> None:
    """`time`, `x` and `y` hold a window without its middle fix, on a map centred on that fix."""
    half = len(time) // 2
    for run in range(len(offsets) - 1):
        for i in range(offsets[run], offsets[run + 1]):
            errors[i] = np.nan
        for i in range(offsets[run] + half, offsets[run + 1] - half):
            here = np.uint64(i)
            for k in range(len(time)):
                j = np.uint64(i - half + k + (k >= half))
                time[k] = times[j] - times[here]
                x[k], y[k] = step(xs[here], ys[here], xs[j], ys[j], geographic)
            if kind == _RANDOM_WALK:
                ahead = _walk(lengths[i - half + 1 : i], x, y, half - 1, 0)
                back = _walk(lengths[i + 2 : i + half + 1], x, y, half, 2 * half - 1)
            elif kind == _REGRESSION:
                ahead = _regression(time[:half], x[:half], y[:half])
                back = _regression(time[half:], x[half:], y[half:])
            elif kind == _CUBIC:
                ahead = back = _polynomial(time, x, y)
            else:
                ahead = _polynomial(time[:half], x[:half], y[:half])
                back = _polynomial(time[half:], x[half:], y[half:])
            errors[here] = 0.5 * math.sqrt((ahead[0] + back[0]) ** 2 + (ahead[1] + back[1]) ** 2)


@kernel
def _peaks(
    errors: In[np.float64],
    lengths: In[np.float64],
    offsets: In[np.int64],
    thresholds: In[np.float64],
    peaks: Out[np.int64],
) -> int:
    count = 0
    for run in range(len(offsets) - 1):
        for i in range(offsets[run] + 1, offsets[run + 1] - 1):
            error = errors[np.uint64(i)]
            if error > thresholds[run] and error > _NOISE_SHARE * lengths[i]:
                peaks[count] = i
                count += not (errors[i - 1] >= error or errors[i + 1] > error)
    return count
