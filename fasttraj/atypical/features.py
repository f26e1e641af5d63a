"""Paths as feature vectors. The further apart two vectors are, the less alike the paths."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fasttraj.atypical.bezier import Curves
from fasttraj.atypical.paths import RESOLUTION, Floats, Paths, east_and_north

_TANGENT_WEIGHT = 0.25
_MISFIT_WEIGHT = 50.0
_WANDER_WEIGHT = 0.1
_MIN_WANDER = 0.01
_MIN_RADIUS = 1e-30
_MAX_SLOPE = 1e6
_TRACKS_FOR_RADIUS = 2000


@dataclass(frozen=True)
class Features:
    """A kind of feature vector, scaled to the typical paths."""

    published: bool
    degree: int
    samples: int
    centre: Floats
    radius: float
    wander: float
    """The spread of the typical paths' wander, by which each path's wander is divided."""

    @classmethod
    def scaled_to(cls, typical: Paths, published: bool, degree: int, samples: int) -> Self:
        sample = typical.vertices[:: math.ceil(len(typical) / _TRACKS_FOR_RADIUS)]
        radius = float(np.sqrt(sample.var(axis=(0, 2)).sum()))
        radius = radius if radius > _MIN_RADIUS else 1.0
        wander = max(float(typical.wander.std()), _MIN_WANDER)
        return cls(published, degree, samples, sample.mean(axis=(0, 2)), radius, wander)

    def of(self, paths: Paths) -> Floats:
        every = (paths.vertices.shape[2] - 1) // (RESOLUTION - 1)
        curves = Curves(paths.vertices[..., ::every], self.degree)
        return self._published(curves) if self.published else self._shape(curves, paths.wander)

    def _shape(self, curves: Curves, wander: Floats) -> Floats:
        """Position, direction, misfit and wander. Unit, rotation and origin change no distance."""
        positions, tangents = curves.sample(self.samples)
        return np.column_stack(
            [
                _flat(positions - self.centre[:, None]) / self.radius,
                _flat(tangents) * _TANGENT_WEIGHT,
                curves.misfit() * (_MISFIT_WEIGHT / self.radius),
                wander * (_WANDER_WEIGHT / self.wander),
            ]
        )

    def _published(self, curves: Curves) -> Floats:
        """x, y and dx/dy, in the input's units, at equal distances along the curve."""
        positions, tangents = curves.sample(self.samples, "distance")
        dx, dy = east_and_north(positions, tangents)
        steep = abs(dx) >= _MAX_SLOPE * abs(dy)  # the sign of a dy this small is rounding
        slopes = np.where(steep, _MAX_SLOPE * (dx != 0), dx / np.where(steep, 1, dy))
        return np.column_stack([_flat(positions - self.centre[:, None]), slopes])


def _flat(array: Floats) -> Floats:
    return array.reshape(len(array), array.shape[1] * array.shape[2])
