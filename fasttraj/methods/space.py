"""The ranges over which `tune` looks for a method's options, and the search itself."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scales:
    """The sizes of things in some labelled tracks, all positive and within a factor of 1.5."""

    step_s: float
    """The median time between fixes."""
    step_length: float
    """The median length of the steps that have one, in metres or planar units."""
    segment_s: float
    """The median duration of a true segment."""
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
        low, high = self._warp(self.low), self._warp(self.high)
        value = self._unwarp(low + share * (high - low))
        return round(value) if self.whole else min(max(float(f"{value:.3g}"), self.low), self.high)

    def share(self, value: Any) -> float | None:
        """The reverse of `at`; None for a value that has no place in the range, such as "auto"."""
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        low, high = self._warp(self.low), self._warp(self.high)
        return (self._warp(value) - low) / (high - low or 1)

    def _warp(self, value: float) -> float:
        return value

    def _unwarp(self, warped: float) -> float:
        return warped


@dataclass(frozen=True)
class Log(Linear):
    """Positive numbers from `low` to `high`, searched evenly in their logarithm."""

    def _warp(self, value: float) -> float:
        return math.log(value)

    def _unwarp(self, warped: float) -> float:
        return math.exp(warped)


class Choice:
    """One of some values. Local search takes neighbours in the list to be alike."""

    def __init__(self, *values: Any) -> None:
        self.values = values

    def at(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]

    def share(self, value: Any) -> float | None:
        if value not in self.values:
            return None
        return (self.values.index(value) + self.values.count(value) / 2) / len(self.values)


class AfterLearning(Choice):
    """Values of an option that has no effect on what is learnt, so trials share a training."""


Space = Mapping[str, Linear | Choice]
"""A range for each option that is searched."""

# Local steps shrink from the first of these shares of a range to the second.
_STEP_SHARES = (0.25, 0.05)
_TRIES = 20


def ladder(low: float, high: float) -> list[float]:
    """Values of a `Log` range, for a `Choice` that also has words."""
    return [Log(low, high).at(rung / 23) for rung in range(24)]


def search(
    space: Space,
    given: Mapping[str, Any],
    score: Callable[[dict[str, Any]], float],
    budget: int,
    seed: int,
) -> tuple[dict[str, Any], float]:
    """The best changes to the `given` options in `budget` trials at most, and their score.

    The first trial changes nothing. Half of the budget covers the space evenly; the rest takes
    ever smaller random steps from the best so far. The earliest of equal trials wins.
    """
    best = {name: given[name] for name in space}
    best_score, tried = score(best), [best]
    rng = np.random.default_rng(seed)
    # An additive recurrence with these strides has low discrepancy (Roberts' R sequence).
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (len(space) + 1))
    origin, strides = rng.random(len(space)), ratio ** -np.arange(1, len(space) + 1)

    for turn in range(1, budget if space else 0):
        # Drawn afresh for each turn, so that searches on similar data keep meeting the same trials.
        rng = np.random.default_rng([seed, turn])
        trial = best
        if 2 * turn <= budget:
            shares = ((origin + turn * strides) % 1).tolist()
            trial = {name: space[name].at(at) for name, at in zip(space, shares, strict=True)}
        size = float(np.interp(turn, (budget / 2, budget), _STEP_SHARES))
        for attempt in range(_TRIES):
            if trial not in tried:
                break
            trial = _neighbour(space, best, size * (1 + attempt / 4), rng)
        else:
            continue
        tried.append(trial)
        if (trial_score := score(trial)) > best_score:
            best, best_score = trial, trial_score
    return best, best_score


def _neighbour(
    space: Space, options: dict[str, Any], size: float, rng: np.random.Generator
) -> dict[str, Any]:
    """`options` with about two of them moved."""
    moved = dict(options)
    for name, values in space.items():
        chance, anywhere, shift = rng.random(), rng.random(), size * rng.normal()
        if chance * len(space) < 2:
            share = values.share(options[name])
            moved[name] = values.at(anywhere if share is None else min(max(share + shift, 0), 1))
    return moved
