"""The partitioning phase of TRACLUS (Lee, Han and Whang 2007)."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fasttraj.methods.base import Cuts
from fasttraj.methods.baselines.resampling import Resampling, run_means
from fasttraj.methods.space import Choice, Log, Scales, Space, ladder
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.geodesy import step
from fasttraj.motion.per_run import for_each_run
from fasttraj.options import Duration, either, number, option
from fasttraj.runtime.jit import In, Out, inline, kernel, scratch

# Trying a chord measures all its steps again. So beyond this many, each chord tried is longer than
# the last by a share, and the first that fails is found by bisection.
EXACT_STEPS = 128
_GROWTH = 8


@dataclass(frozen=True, kw_only=True)
class TRACLUS(Resampling):
    """Cuts where one straight line no longer describes the path more briefly than its steps do.

    Args:
        advantage: The bits by which a line may cost more than its steps. Higher cuts less.
        precision_m: The unit of length, in metres or planar units; less than it costs nothing.
            "auto" is the run's mean step.
        interval: Thin to about one fix in this time first; 0 keeps every fix.
        max_gap: Cut at steps longer than this. "auto" adapts to the track; None finds no gap.
        repair: Whether to mend spikes and stale fixes, and to break at jumps.

    Examples:
        >>> ft.segment(synthetic.tracks(2), ft.TRACLUS(precision_m=5)).column_names[-1]
        'segment_id'
    """

    name = "traclus"

    advantage: float = option(
        25.0, number(0), "Bits by which a line may cost more; more cuts less."
    )
    precision_m: float | Literal["auto"] = option(
        "auto",
        either(number(0, above=True), "auto"),
        "The unit of length; 'auto' is the run's mean step.",
    )

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        series = self.series(fixes)
        if self.precision_m == "auto":
            units = run_means(series.length, series.offsets)
        else:
            units = for_each_run(fixes, self.precision_m)
        opens = np.zeros(len(series), bool)
        east, north, step_bits = scratch((3, int(series.sizes.max(initial=0))), np.float64)
        _partition(
            series.of(fixes.x), series.of(fixes.y), fixes.geographic, series.offsets,
            np.maximum(units, 1e-30), self.advantage, east, north, step_bits, opens,
        )  # fmt: skip
        return Cuts(series.starts(opens))

    def at_scale(self, scale: Duration) -> Self:
        # Segments are then a few steps long, too few to run up the usual advantage.
        return super().at_scale(scale).replace(advantage=4)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        units = ladder(scales.step_length / 2048, scales.step_length * 32)
        return {
            "advantage": Log(0.25, 1024 + 16 * scales.segment_s / scales.step_s),
            "precision_m": Choice(*["auto"] * 8, *units),
            **super().search_space(scales),
        }


@inline
def _bits(length: float) -> float:
    return math.log2(max(length, 1.0))


@inline
def _line_bits(east: In[np.float64], north: In[np.float64]) -> float:
    """The cost of the chord from (0, 0) to the last position, and of the steps' distances."""
    chord = math.sqrt(east[-1] ** 2 + north[-1] ** 2)
    along_x, along_y = (east[-1] / chord, north[-1] / chord) if chord else (0.0, 0.0)
    # The logarithms are summed as a product, since they would take most of the time.
    bits, product, last_off = _bits(chord), 1.0, 0.0
    for i in range(1, len(east)):
        x, y, dx, dy = east[i], north[i], east[i] - east[i - 1], north[i] - north[i - 1]
        off = abs(x * along_y - y * along_x) if chord else math.sqrt(x * x + y * y)
        perpendicular = (off * off + last_off * last_off) / max(off + last_off, 1e-150)
        forwards = dx * along_x + dy * along_y > 0
        angular = abs(dx * along_y - dy * along_x) if forwards else math.sqrt(dx * dx + dy * dy)
        product, last_off = product * max(perpendicular, 1.0) * max(angular, 1.0), off
        if product > 1e100:
            bits, product = bits + math.log2(product), 1.0
    return bits + math.log2(product)


@kernel
def _partition(
    x: In[np.float64],
    y: In[np.float64],
    geographic: bool,
    offsets: In[np.int64],
    units: In[np.float64],
    advantage: float,
    east: Out[np.float64],
    north: Out[np.float64],
    step_bits: Out[np.float64],
    opens: Out[np.bool_],
) -> None:
    """`east`, `north` and the running `step_bits` are measured from the chord's first position."""
    for run in range(len(offsets) - 1):
        first, last, per_unit = offsets[run], offsets[run + 1] - 1, 1 / units[run]
        east[0] = north[0] = step_bits[0] = 0.0
        while last - first > 1:
            # Counted in steps: the longest chord that has passed, and the shortest that has failed.
            passed, failed, measured = 1, last - first + 1, 0
            while failed - passed > 1:
                if failed <= last - first:
                    steps = (passed + failed) // 2
                else:
                    steps = passed + (1 if passed < EXACT_STEPS else passed // _GROWTH)
                    steps = min(steps, last - first)
                for i in range(measured + 1, steps + 1):
                    dx, dy = step(x[first], y[first], x[first + i], y[first + i], geographic)
                    east[i], north[i], measured = dx * per_unit, dy * per_unit, i
                    square = (east[i] - east[i - 1]) ** 2 + (north[i] - north[i - 1]) ** 2
                    step_bits[i] = step_bits[i - 1] + _bits(math.sqrt(square))
                if _line_bits(east[: steps + 1], north[: steps + 1]) > step_bits[steps] + advantage:
                    failed = steps
                else:
                    passed = steps
            first += passed
            if first < last:
                opens[first + 1] = True
