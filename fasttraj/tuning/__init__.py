"""Scoring methods against labels, choosing their options, and comparing them."""

from fasttraj.tuning.tuner import Tuner, tune

__all__ = ["Tuner", "tune"]
