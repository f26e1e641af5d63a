"""The ranges over which `tune` searches a method's options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Scales:
    """The sizes of things in some labelled tracks, all positive and within a factor of 1.5."""

    step_s: float
    """The median time between fixes."""
    step_length: float
    """The median length of the steps that have one, in metres or planar units."""
    segment_s: float
    """The median duration of a true segment."""
    short_segment_s: float
    """The duration that nine true segments in ten exceed."""
    segment_points: float
    """The median number of points in a true segment."""


@dataclass(frozen=True)
class Linear:
    """Numbers from `low` to `high`, searched evenly."""

    low: float
    high: float
    whole: bool = False

    def at(self, share: float) -> Any:
        """The value that `share` (from 0 to 1) of the range lies below."""
        value = self._between(share)
        return round(value) if self.whole else min(max(float(f"{value:.3g}"), self.low), self.high)

    def _between(self, share: float) -> float:
        return self.low + share * (self.high - self.low)


@dataclass(frozen=True)
class Log(Linear):
    """Positive numbers from `low` to `high`, searched evenly in their logarithm."""

    def _between(self, share: float) -> float:
        return self.low * math.pow(self.high / self.low, share)


class Choice:
    """One of some values. Local search takes neighbours in the list to be alike."""

    def __init__(self, *values: Any) -> None:
        self.values = values

    def at(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]


Space = Mapping[str, Linear | Choice]
"""A range for each option that is searched."""
