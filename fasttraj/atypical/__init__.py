"""Learning typical trajectories, and flagging the others."""

from fasttraj.atypical.curve_tables import bezier_control_points, bezier_samples
from fasttraj.atypical.detector import AtypicalDetector
from fasttraj.atypical.inputs import ordered_tracks

__all__ = ["AtypicalDetector", "bezier_control_points", "bezier_samples", "ordered_tracks"]
