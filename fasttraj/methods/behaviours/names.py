"""The names of behaviours: all text, or all numbers of one kind."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from fasttraj.errors import InputError
from fasttraj.tables.arrays import from_numpy, from_strings


def checked_names(names: Any, count: int) -> list[Any]:
    listed = list(names) if isinstance(names, list | tuple) else []
    if len(listed) != count or len(set(map(str, listed))) != count or not _can_be_saved(listed):
        raise InputError(
            f"Give a list of {count} different names, all text or all numbers, from the slowest "
            f"behaviour to the fastest, not {names!r}."
        )
    return listed


def names_of_labels(labels: pa.Array) -> list[Any]:
    """The labels themselves if a model file can hold them, and otherwise their text."""
    names = labels.to_pylist()
    return names if _can_be_saved(names) else list(map(str, names))


def as_arrow(names: list[Any]) -> pa.Array:
    return from_strings(names) if isinstance(names[0], str) else from_numpy(np.array(names))


def _can_be_saved(names: list[Any]) -> bool:
    kinds = set(map(type, names))
    if kinds == {str}:
        return all(name == name.encode(errors="replace").decode() for name in names)
    if kinds == {int}:
        return all(abs(name) < 2**63 for name in names)
    return kinds == {bool} or (kinds == {float} and all(map(math.isfinite, names)))
