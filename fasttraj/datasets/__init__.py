"""The public labelled sets that fasttraj is measured on, downloaded once and prepared."""

from fasttraj.datasets.entries import catalogue
from fasttraj.datasets.store import fetch, load

__all__ = ["catalogue", "fetch", "load"]
