"""Putting per-point results back in the input's row order."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.runtime.jit import scratch
from fasttraj.runtime.threads import map_threads
from fasttraj.tables.arrays import from_numpy
from fasttraj.tables.tracks import Batch, Tracks


class RowColumns:
    """New columns that batches fill from their threads. Unusable rows become null."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._values: dict[str, NDArray[Any]] = {}
        self._nullable: set[str] = set()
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
            if values.dtype.kind == "f" or (values.dtype.kind == "i" and values.min(initial=0) < 0):
                self._nullable.add(name)

    def finish(self) -> dict[str, pa.Array]:
        rows, usable = len(self._tracks.frame), None
        if self._tracks.tally.unusable:
            usable = np.zeros(rows, bool)
            for filled in self._filled:
                usable[filled] = True

        def with_nulls(name: str) -> pa.Array:
            values, valid = self._values[name], usable
            if usable is not None:
                values[~usable] = 0  # never hand out uninitialised memory
            if name in self._nullable:
                known = values == values if values.dtype.kind == "f" else values >= 0
                valid = known if usable is None else known & usable
            return from_numpy(values, valid)

        names = list(self._values)
        threads = self._tracks.threads if len(self._filled) > 1 else 1
        return dict(zip(names, map_threads(with_nulls, names, threads), strict=True))
