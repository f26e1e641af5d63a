"""Greedy randomised adaptive search for unsupervised segmentation (Soares Júnior et al. 2015)."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fasttraj.methods.base import CHANGE_SCORE, Cuts, Method
from fasttraj.methods.baselines.landmarks import search_landmarks
from fasttraj.methods.space import Log, Scales, Space
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.per_run import durations_ns, step_quantiles
from fasttraj.options import (
    Duration,
    either,
    number,
    option,
    positive_duration,
    whole,
)
from fasttraj.runtime.jit import scratch

_AUTO_STEPS = 10
# Speed is scaled by this quantile, since its maximum is often a faulty fix.
_TOP_SPEED_SHARE = 0.95


@dataclass(frozen=True, kw_only=True)
class GraspUTS(Method):
    """Segments whose fixes are like their landmark fix, and whose landmarks differ in turn.

    Args:
        min_duration: The least time between two segments' starts. "auto" is 10 median steps.
        penalty: The weight of the landmarks' similarity. Higher cuts less.
        alpha: Landmarks come from about this best share of the fixes; 1 is purely random.
        iterations: How many solutions are built and improved. The best is kept.
        seed: Of the random choices, which restart for each run.
        max_gap: Cut at steps longer than this. "auto" adapts to the track; None finds no gap.
        repair: Whether to mend spikes and stale fixes, and to break at jumps.

    Examples:
        >>> ft.segment(synthetic.tracks(2, 300), ft.GraspUTS(seed=1)).column_names[-1]
        'segment_id'
    """

    name = "grasp-uts"

    min_duration: Duration | Literal["auto"] = option(
        "auto",
        either(positive_duration, "auto"),
        "The least time from a segment's start to the next's; 'auto' is 10 median steps.",
    )
    penalty: float = option(
        10.0, number(0), "The weight of the landmarks' similarity; higher cuts less."
    )
    alpha: float = option(
        0.3, number(0.01, 1), "Landmarks come from about this best share; 1 is purely random."
    )
    iterations: int = option(5, whole(1, 1000), "Solutions built and improved; the best is kept.")
    seed: int = option(0, whole(0, 2**31 - 1), "Of the random choices, which restart for each run.")

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        starts, score = np.zeros(len(fixes), bool), scratch(len(fixes), np.float64)
        speed, turn = _features(fixes)
        bounds, place, marks = scratch((3, len(fixes) + 1), np.int32)
        search_landmarks(
            fixes.time,
            speed,
            turn,
            fixes.offsets,
            durations_ns(fixes, self.min_duration, _AUTO_STEPS),
            self.penalty,
            round(1 / self.alpha),
            self.iterations,
            int(np.random.default_rng(self.seed).integers(1, 2**31 - 1)),
            bounds,
            place,
            marks,
            starts,
            score,
        )
        return Cuts(starts, per_fix={CHANGE_SCORE: score} if details else {})

    def at_scale(self, scale: Duration) -> Self:
        # The shortest segment then limits the cuts, in place of the penalty.
        return self.replace(min_duration=positive_duration("scale", scale) / 2, penalty=1)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        return {
            "min_duration": Log(2 * scales.step_s, 2 * scales.step_s + scales.segment_s),
            "penalty": Log(0.25, 1 + scales.segment_points),
            "alpha": Log(0.1, 1),
        }


def _features(fixes: Fixes) -> tuple[np.ndarray, np.ndarray]:
    """Each fix's speed and change of direction, from 0 to 1 within its run."""
    speed, sizes = fixes.speed.astype(np.float64), np.diff(fixes.offsets)
    top = np.maximum(step_quantiles(fixes, speed, _TOP_SPEED_SHARE), 1e-30)
    speed = np.minimum(speed / top.repeat(sizes), 1)
    east, north = fixes.east.astype(np.float64), fixes.north.astype(np.float64)
    turn = np.zeros(len(fixes))
    sine = abs(east[1:] * north[:-1] - north[1:] * east[:-1])
    # Adding zero clears a minus zero, which would make a step of no length a half turn.
    turn[1:] = np.arctan2(sine, east[1:] * east[:-1] + north[1:] * north[:-1] + 0.0) / np.pi
    firsts = fixes.offsets[:-1][sizes > 1]
    speed[firsts] = speed[firsts + 1]
    return speed, turn
