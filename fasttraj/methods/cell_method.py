"""The options that the default method and learnt behaviours share, and the time scale they set."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.base import Method
from fasttraj.methods.space import Choice, Log, Scales, Space, ladder
from fasttraj.methods.tsmf.constants import Constants
from fasttraj.motion.fixes import Fixes
from fasttraj.options import (
    NS_PER_SECOND,
    Duration,
    duration,
    either,
    names,
    nanoseconds,
    number,
    option,
    positive_duration,
)

# A segment of `min_duration` then holds enough evidence to pay for its cuts, if it stands out.
UNITS_PER_MIN_DURATION = 4


@dataclass(frozen=True, kw_only=True)
class CellMethod(Method):
    constants: ClassVar[Constants] = Constants()

    scale: Duration | Literal["auto"] = option(
        "auto", either(positive_duration, "auto"), "About how long a typical segment lasts."
    )
    min_duration: Duration | Literal["auto"] = option(
        "auto", either(duration, "auto"), "The shortest segment, which also sets the scale."
    )
    penalty: float = option(1.0, number(0, 1e6, above=True), "Above 1 cuts less; below 1, more.")
    channels: str | tuple[str, ...] | list[str] = option(
        (), names, "Your own numeric columns, to weigh beside the motion."
    )

    def channel_columns(self) -> tuple[str, ...]:
        return tuple(self.channels)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        durations = ladder(scales.short_segment_s / 4, scales.segment_s)
        return {"min_duration": Choice("auto", "auto", *durations), "penalty": Log(0.05, 10)}

    @property
    def shortest_ns(self) -> int:
        return 0 if self.min_duration == "auto" else nanoseconds(self.min_duration)

    def units(self, fixes: Fixes) -> NDArray[np.float64]:
        """For each run, the nanoseconds within which fixes count as one observation."""
        run_ns, k = fixes.time[fixes.offsets[1:] - 1], self.constants
        if self.min_duration == "auto":
            return np.minimum(run_ns / k.units_per_run, k.unit_s * NS_PER_SECOND)
        return np.full(len(run_ns), self.shortest_ns / UNITS_PER_MIN_DURATION)
