"""Behaviours learnt across a data set, which then mean the same on every track."""

from fasttraj.methods.behaviours.method import Behaviours

__all__ = ["Behaviours"]
