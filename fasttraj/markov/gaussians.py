"""Gaussians fitted to weighted values."""

from typing import Any

from fasttraj.runtime.jit import inline


@inline
def gaussian(total: Any, linear: Any, square: Any) -> tuple[Any, Any]:
    """The mean and the variance, from the sums of the weights, weighted values and their squares.

    Kernels pass numbers, and Python may pass arrays. The variance is always above zero.
    """
    share = 1 / (total + 1e-30)
    mean = linear * share
    return mean, abs(square * share - mean * mean) + 1e-12
