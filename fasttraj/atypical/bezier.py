"""Least-squares Bezier curves of paths, and the feature vectors made from them.

A path's points are equally spaced, so fitting and sampling are products with fixed matrices.
"""

import functools
import math

import numpy as np

from fasttraj.atypical.paths import RESOLUTION, Floats, east_and_north, lengths, multiply
from fasttraj.options import whole

DEGREE = 8
SAMPLES = 16
check_degree = whole(1, 20)
check_samples = whole(2, RESOLUTION)

TANGENT_WEIGHT = 0.25
MISFIT_WEIGHT = 40.0
_MAX_SLOPE = 1e6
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
    points = control.transpose(2, 0, 1)[..., None] + np.zeros_like(parameters[:, None])
    while len(points) > 1:
        points = points[:-1] + (points[1:] - points[:-1]) * parameters[:, None]
    return points[0]


class Curves:
    """The curves of some paths. Arrays are (track, axis, point)."""

    def __init__(self, paths: Floats, degree: int) -> None:
        # Working from the first point keeps a far origin out of the rounding.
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
        return np.sqrt(_flat(errors).sum(axis=1) / RESOLUTION)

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


def shape_features(curves: Curves, count: int, centre: Floats, radius: float) -> Floats:
    """Position, direction, and what the curve smooths away; free of unit, rotation and origin."""
    positions, tangents = curves.sample(count)
    return np.hstack(
        [
            _flat(positions - centre[:, None]) / radius,
            _flat(tangents) * TANGENT_WEIGHT,
            curves.misfit()[:, None] * (MISFIT_WEIGHT / radius),
        ]
    )


def published_features(curves: Curves, count: int, centre: Floats) -> Floats:
    """x, y and dx/dy, in the input's units, at equal distances along the curve."""
    positions, tangents = curves.sample(count, "distance")
    dx, dy = east_and_north(positions, tangents)
    steep = abs(dx) >= _MAX_SLOPE * abs(dy)  # the sign of a dy this small is rounding
    slopes = np.where(steep, _MAX_SLOPE * (dx != 0), dx / np.where(steep, 1, dy))
    return np.hstack([_flat(positions - centre[:, None]), slopes])


def _flat(array: Floats) -> Floats:
    return array.reshape(len(array), array.shape[1] * array.shape[2])
