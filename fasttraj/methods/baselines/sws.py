"""Sliding window segmentation (Etemad et al. 2020), and OWS, its seven-point case."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from fasttraj.errors import InputError
from fasttraj.methods.base import Cuts, Method, scored_cuts
from fasttraj.methods.baselines.sws_errors import KERNELS, measure_errors
from fasttraj.methods.space import Choice, Log, Scales, Space, ladder
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.per_run import durations_ns, for_each_run, step_quantiles
from fasttraj.options import (
    Duration,
    duration,
    either,
    number,
    one_of,
    option,
    positive_duration,
    whole,
)
from fasttraj.runtime.jit import In, Out, kernel, scratch, unsigned
from fasttraj.signals.selection import spaced_cuts

# Windows measured at a time: their arrays fit the first-level cache.
_BLOCK = 128
# An error below this share of the step is within the precision of distances, and is no peak.
_NOISE_SHARE = 1e-3


def _odd_window(name: str, value: Any) -> int:
    if whole(5, 51)(name, value) % 2 == 0:
        raise InputError(f"{name} must be odd, so that it has a middle fix, not {value!r}.")
    return int(value)


@dataclass(frozen=True, kw_only=True)
class SWS(Method):
    """Cuts at the fixes that are furthest from where their neighbours predict them.

    Args:
        kernel: How a fix is predicted. `fasttraj methods` lists the choices.
        window: The odd number of fixes in the window; 7 is OWS.
        percentile: Cut above this percentile of a run's errors.
        threshold_m: Cut above this error, in place of the percentile.
        min_duration: The least time between cuts. "auto" is one window.
        max_gap: Cut at steps longer than this. "auto" adapts to the track; None finds no gap.
        repair: Whether to mend spikes and stale fixes, and to break at jumps.

    Examples:
        >>> found = ft.segment(synthetic.tracks(5), ft.SWS(threshold_m=30), details=True)
        >>> "change_score" in found.column_names
        True
    """

    name = "sws"

    kernel: str = option("random-walk", one_of(*KERNELS), f"One of {', '.join(KERNELS)}.")
    window: int = option(7, _odd_window, "Fixes in the window; 7 is OWS.")
    percentile: float = option(99.0, number(0, 100), "Cut above this percentile of a run's errors.")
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
        time, x, y = np.empty((3, 2 * used, _BLOCK))
        measure_errors(
            fixes.time,
            fixes.x,
            fixes.y,
            fixes.geographic,
            fixes.offsets,
            KERNELS.index(self.kernel),
            time,
            x,
            y,
            np.empty((5, _BLOCK)),
            errors,
        )
        if self.threshold_m is None:
            thresholds = step_quantiles(fixes, errors, self.percentile / 100)
        else:
            thresholds = for_each_run(fixes, self.threshold_m)
        peaks = scratch(len(fixes), np.int64)
        peaks = peaks[: _peaks(errors, fixes.length, fixes.offsets, thresholds, peaks)]
        spacings = durations_ns(fixes, self.min_duration, self.window)
        starts = spaced_cuts(fixes.time, fixes.offsets, peaks, -errors[peaks], spacings)
        return (
            scored_cuts(fixes, starts, strength=errors, score=errors) if details else Cuts(starts)
        )

    def at_scale(self, scale: Duration) -> Self:
        # The spacing then limits the cuts, so more peaks may compete.
        return self.replace(min_duration=positive_duration("scale", scale), percentile=90)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        errors = ladder(scales.step_length / 4, scales.step_length * 256)
        return {
            "kernel": Choice(*KERNELS),
            "window": Choice(5, 7, 9, 11, 15, 21),
            "percentile": Choice(70, 80, 90, 93, 95, 97, 98, 99, 99.5, 99.8, 99.9, 99.99),
            "threshold_m": Choice(*[None] * (len(errors) // 2), *errors),
            "min_duration": Log(scales.step_s, 4 * (scales.step_s + scales.segment_s)),
        }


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
            error = errors[unsigned(i)]
            if error > thresholds[run] and error > _NOISE_SHARE * lengths[i]:
                peaks[count] = i
                count += not (errors[i - 1] >= error or errors[i + 1] > error)
    return count
