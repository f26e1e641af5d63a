"""TS-MF as published (Xu and Dong 2022)."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fasttraj.methods.base import Cuts, Method, scored_cuts
from fasttraj.methods.space import Choice, Linear, Log, Scales, Space
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.gaps import check_max_gap
from fasttraj.motion.geodesy import step
from fasttraj.motion.per_run import durations_ns
from fasttraj.options import (
    NS_PER_SECOND,
    Duration,
    duration,
    either,
    flag,
    number,
    option,
    positive_duration,
)
from fasttraj.runtime.jit import In, Out, inline, kernel, scratch
from fasttraj.signals.selection import spaced_cuts
from fasttraj.tracks.nearness import wrap_longitude

# The paper's 6 hours, for vessels that report every 40 minutes.
_AUTO_STEPS = 9
# Each merge measures the whole segment again, so an unbounded chain would be quadratic.
MAX_MERGED = 64
_FEATURES = 6


@dataclass(frozen=True, kw_only=True)
class TSMFPaper(Method):
    """Cuts where adjacent fixes' raw features correlate least, then merges by TRACLUS's MDL.

    Args:
        threshold: Cut where Pearson's r is below this.
        min_duration: Cuts are more than this apart. "auto" is 9 median steps.
        merge: Whether to merge neighbours where that shortens the description.
        max_gap: Cut at steps longer than this. The paper does not.
        repair: Whether to mend faulty fixes first. The paper does not.

    Examples:
        >>> found = ft.segment(synthetic.tracks(2, 300), ft.TSMFPaper(threshold=0.3))
        >>> found["segment_id"].null_count
        0
    """

    name = "tsmf-paper"

    max_gap: Duration | Literal["auto"] | None = option(
        None, check_max_gap, "Cut at steps longer than this; the paper does not."
    )
    repair: bool = option(False, flag, "Move faulty fixes onto the path first; the paper does not.")
    threshold: float = option(0.4, number(-1, 1), "Cut where Pearson's r is below this.")
    min_duration: Duration | Literal["auto"] = option(
        "auto", either(duration, "auto"), "Cuts are more than this apart; 'auto' is 9 median steps."
    )
    merge: bool = option(True, flag, "Merge neighbours where that shortens the description.")

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        r = scratch(len(fixes), np.float64)
        _correlate(
            fixes.time,
            fixes.x,
            fixes.y,
            fixes.length,
            np.arctan2(fixes.east, fixes.north),
            fixes.geographic,
            fixes.offsets,
            np.zeros(_FEATURES),
            np.zeros(_FEATURES),
            r,
        )
        low = np.flatnonzero(r < self.threshold)
        starts = spaced_cuts(
            fixes.time,
            fixes.offsets,
            low,
            r[low],
            1 + durations_ns(fixes, self.min_duration, _AUTO_STEPS),
        )
        if self.merge:
            _merge(fixes.x, fixes.y, fixes.geographic, fixes.offsets, starts)
        return scored_cuts(fixes, starts, strength=1 - r, score=r) if details else Cuts(starts)

    def at_scale(self, scale: Duration) -> Self:
        # The spacing then limits the cuts, so every fix may compete.
        return self.replace(min_duration=positive_duration("scale", scale), threshold=1)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        return {
            "threshold": Linear(-0.6, 1),
            "min_duration": Log(scales.step_s, 4 * (scales.step_s + scales.segment_s)),
            "merge": Choice(False, True),
        }


@kernel
def _correlate(
    time: In[np.int64],
    x: In[np.float64],
    y: In[np.float64],
    length: In[np.float64],
    bearing: In[np.float32],
    geographic: bool,
    offsets: In[np.int64],
    previous: Out[np.float64],
    features: Out[np.float64],
    r: Out[np.float64],
) -> None:
    """Pearson's r between each fix's features and the previous fix's. A run's first has none."""
    for run in range(len(offsets) - 1):
        r[offsets[run]] = previous_spread = np.nan
        path = previous_speed = 0.0
        for i in range(offsets[run] + 1, offsets[run + 1]):
            seconds = (time[i] - time[i - 1]) / NS_PER_SECOND
            speed, heading = length[i] / seconds, math.degrees(np.float64(bearing[i]))
            path += length[i]
            features[0] = wrap_longitude(x[i]) if geographic else x[i]
            features[1] = y[i]
            features[2] = speed
            features[3] = path / (time[i] / NS_PER_SECOND)
            features[4] = (speed - previous_speed) / seconds if i > offsets[run] + 1 else 0.0
            features[5] = heading + 360 * (heading < 0)
            total = spread = product = 0.0
            for k in range(_FEATURES):
                total += features[k]
            for k in range(_FEATURES):
                centred = features[k] - total / _FEATURES
                spread += centred * centred
                product += centred * previous[k]
                previous[k] = centred
            scale = math.sqrt(spread * previous_spread)
            r[i] = product / scale if scale > 0 else np.nan
            previous_speed, previous_spread = speed, spread


@inline
def _description_bits(x: In[np.float64], y: In[np.float64], geographic: bool) -> float:
    """The cost of a chord from the first fix to the last, and of the steps' distances from it."""
    east, north = step(x[0], y[0], x[-1], y[-1], geographic)
    chord = math.sqrt(east * east + north * north)
    unit_x, unit_y = (east / chord, north / chord) if chord else (0.0, 0.0)
    perpendicular = angular = last_east = last_north = last_off = 0.0
    for i in range(1, len(x)):
        east, north = step(x[0], y[0], x[i], y[i], geographic)
        off = abs(east * unit_y - north * unit_x) if chord else math.sqrt(east**2 + north**2)
        perpendicular += (off * off + last_off * last_off) / max(off + last_off, 1e-150)
        dx, dy = east - last_east, north - last_north
        forwards = dx * unit_x + dy * unit_y > 0
        angular += abs(dx * unit_y - dy * unit_x) if forwards else math.sqrt(dx * dx + dy * dy)
        last_east, last_north, last_off = east, north, off
    return math.log2((1 + chord) * (1 + perpendicular) * (1 + angular))


@kernel
def _merge(
    x: In[np.float64],
    y: In[np.float64],
    geographic: bool,
    offsets: In[np.int64],
    starts: Out[np.bool_],
) -> None:
    """From left to right, drop the cut between A and B if AB costs less than the dearer of them."""
    for run in range(len(offsets) - 1):
        first = cut = offsets[run]
        stop, merged, bits = offsets[run + 1], 0, 0.0
        for end in range(first + 1, stop + 1):
            if end < stop and not starts[end]:
                continue
            # A segment's path goes on to the first fix of the next.
            b, ab = slice(cut, min(end + 1, stop)), slice(first, min(end + 1, stop))
            b_bits = _description_bits(x[b], y[b], geographic)
            may_merge = 0 < merged < MAX_MERGED
            ab_bits = _description_bits(x[ab], y[ab], geographic) if may_merge else np.inf
            if ab_bits < max(bits, b_bits):
                starts[cut] = False
                merged, bits = merged + 1, ab_bits
            else:
                first, merged, bits = cut, 1, b_bits
            cut = end
