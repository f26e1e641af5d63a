"""Least-squares Bezier curves of paths.

A path's vertices are equally spaced, so fitting and sampling are products with fixed matrices.
"""

import functools
import math

import numpy as np

from fasttraj.atypical.paths import RESOLUTION, Floats, lengths, multiply
from fasttraj.options import whole

DEGREE = 8
SAMPLES = 16
check_degree = whole(1, 20)
check_samples = whole(2, RESOLUTION)

_LENGTH_STEPS = 256


def _bernstein(degree: int, parameters: Floats) -> Floats:
    """The weight of each control point (rows) at each parameter (columns)."""
    ahead, behind = parameters, 1 - parameters
    return np.stack(
        [math.comb(degree, k) * ahead**k * behind ** (degree - k) for k in range(degree + 1)]
    )


@functools.cache
def _sampling_matrix(degree: int, count: int) -> Floats:
    return _bernstein(degree, np.linspace(0, 1, count))


@functools.cache
def _fitting_matrix(degree: int) -> Floats:
    return np.ascontiguousarray(np.linalg.pinv(_sampling_matrix(degree, RESOLUTION)))


def _de_casteljau(control: Floats, parameters: Floats) -> Floats:
    """Each curve at its own row of parameters."""
    level = control.transpose(2, 0, 1)[..., None] + np.zeros_like(parameters[:, None])
    while len(level) > 1:
        level = level[:-1] + (level[1:] - level[:-1]) * parameters[:, None]
    return level[0]


class Curves:
    """The curves of some paths. Arrays are (track, axis, position along it)."""

    def __init__(self, paths: Floats, degree: int) -> None:
        # Working from the first vertex keeps a far origin from adding rounding errors.
        self._origin = paths[..., :1]
        self._paths = paths - self._origin
        self._control = multiply(self._paths, _fitting_matrix(degree))

    def control_points(self) -> Floats:
        return self._control + self._origin

    def sample(self, count: int, spacing: str = "parameter") -> tuple[Floats, Floats]:
        """Positions and unit tangents, at equal steps of "parameter" or of "distance"."""
        hodograph = np.diff(self._control)
        if spacing == "parameter":
            positions, tangents = self._evenly(self._control, count), self._evenly(hodograph, count)
        else:
            parameters = self._at_equal_distances(count)
            positions = _de_casteljau(self._control, parameters)
            tangents = _de_casteljau(hodograph, parameters)
        speed = lengths(tangents)
        return positions + self._origin, tangents / np.where(speed > 0, speed, 1)[:, None]

    def misfit(self) -> Floats:
        """The root-mean-square distance of each path from its curve."""
        errors = self._evenly(self._control, RESOLUTION)
        errors -= self._paths
        errors *= errors
        return np.sqrt(errors.sum(axis=2).sum(axis=1) / RESOLUTION)

    @staticmethod
    def _evenly(control: Floats, count: int) -> Floats:
        return multiply(control, _sampling_matrix(control.shape[2] - 1, count))

    def _at_equal_distances(self, count: int) -> Floats:
        steps = lengths(np.diff(self._evenly(self._control, _LENGTH_STEPS + 1)))
        reached = steps.cumsum(axis=1)
        targets = reached[:, -1:] * np.linspace(0, 1, count)
        inside = (reached[:, None, :-1] < targets[..., None]).sum(axis=2)
        step, end = (np.take_along_axis(values, inside, 1) for values in (steps, reached))
        return (inside + 1 - (end - targets) / np.where(step > 0, step, 1)) / _LENGTH_STEPS
