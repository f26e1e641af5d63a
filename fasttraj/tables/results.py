"""Putting per-point results back in the input's row order."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.runtime.jit import scratch
from fasttraj.tables.arrays import from_numpy
from fasttraj.tables.tracks import Batch, Tracks


class RowColumns:
    """New columns that batches fill from their threads. Unusable rows become null."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._values: dict[str, NDArray[Any]] = {}
        self._filled: list[Any] = []
        self._lock = threading.Lock()

    def put(self, batch: Batch, columns: dict[str, NDArray[Any]]) -> None:
        """A value for each point of the batch. NaN and negative whole numbers stand for null."""
        with self._lock:
            self._filled.append(batch.rows)
            for name, values in columns.items():
                if name not in self._values:
                    self._values[name] = scratch(len(self._tracks.frame), values.dtype)
        for name, values in columns.items():
            self._values[name][batch.rows] = values

    def finish(self) -> dict[str, pa.Array]:
        usable = None
        if self._tracks.tally.unusable:
            usable = np.zeros(len(self._tracks.frame), bool)
            for rows in self._filled:
                usable[rows] = True
        return {name: _with_nulls(values, usable) for name, values in self._values.items()}


def _with_nulls(values: NDArray[Any], usable: NDArray[np.bool_] | None) -> pa.Array:
    if usable is not None:
        values[~usable] = 0
    valid = usable
    if values.dtype.kind == "f" or (values.dtype.kind == "i" and values.min(initial=0) < 0):
        valid = values == values if values.dtype.kind == "f" else values >= 0
        if usable is not None:
            valid &= usable
    return from_numpy(values, valid)
