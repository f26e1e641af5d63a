"""Behaviours learnt across a data set, which then mean the same on every track."""

import fasttraj.methods.tsmf  # noqa: F401  (`cell_method` and `tsmf` import each other)
from fasttraj.methods.behaviours.method import Behaviours

__all__ = ["Behaviours"]
