"""What a detector learns, and its saved form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.atypical.paths import Floats, Paths
from fasttraj.atypical.scene import Scene
from fasttraj.atypical.search import NOBODY, Integers
from fasttraj.storage.model_file import checked_array
from fasttraj.tables.arrays import plain, to_numpy
from fasttraj.tracks.ordering import MAX_PLANAR

# Distances this close count as equal, so that rounding decides no verdict in a regular scene.
_RELATIVE_TIE = 1e-6
_SCENE_TIE = 1e-9


@dataclass(frozen=True)
class Fitted:
    scene: Scene
    ids: pa.Array
    """The id of each of the scene's paths."""
    calibration: Floats
    """The leave-one-out distance of each group of copies, in the order of their first tracks."""

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.calibration)

    @cached_property
    def _firsts(self) -> Integers:
        return np.unique(self.scene.groups)

    def rows_of(self, ids: pa.ChunkedArray | None, count: int) -> Integers:
        """The typical track that has each id, or `NOBODY`."""
        if ids is None:
            return np.full(count, NOBODY)
        ids, own = plain(ids), self.ids
        try:
            if ids.type != own.type:  # as when one table came from Parquet and one from text
                ids, own = ids.cast(pa.large_string()), own.cast(pa.large_string())
            return to_numpy(pc.index_in(ids, value_set=own), pa.int64(), NOBODY)
        except pa.ArrowException:
            return np.full(count, NOBODY)

    def own_groups(self, paths: Paths, rows: Integers) -> Integers:
        """Each path's group if it equals the typical path at its row, and otherwise `NOBODY`."""
        named = np.flatnonzero(rows != NOBODY)
        fitted = self.scene.paths.vertices[rows[named]]
        same = named[(paths.vertices[named] == fitted).all(axis=(1, 2))]
        groups = np.full(len(rows), NOBODY)
        groups[same] = self.scene.groups[rows[same]]
        return groups

    def rank(self, distance: Floats, own: Integers) -> tuple[Integers, Integers]:
        """For each path: how many groups are as far out, and how many there are, less its `own`."""
        level = self.without_rounding(distance)
        as_far = len(self._sorted) - self._sorted.searchsorted(level)
        fitted = own != NOBODY
        as_far -= fitted & (self.calibration[self._firsts.searchsorted(own)] >= level)
        return as_far, len(self._sorted) - fitted

    def without_rounding(self, distance: Floats) -> Floats:
        return distance * (1 - _RELATIVE_TIE) - self.scene.unit * _SCENE_TIE

    def to_saved(self) -> dict[str, NDArray[Any]]:
        table, sink = pa.table({"id": self.ids}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        return {
            "paths": self.scene.paths.vertices,
            "wander": self.scene.paths.wander,
            "groups": self.scene.groups,
            "calibration": self.calibration,
            "ids": np.frombuffer(sink.getvalue(), np.uint8),
        }


def from_saved(
    learnt: dict[str, Any], resolution: int, neighbours: int
) -> tuple[Paths, Integers, pa.Array, Floats]:
    """Paths, groups, ids and calibration, checked for everything that the kernels rely on."""
    limit = 2 * MAX_PLANAR
    paths = checked_array(learnt, "paths", np.float64, (None, None, resolution), -limit, limit)
    wander = checked_array(learnt, "wander", np.float64, (len(paths),), -1, 100)
    groups = checked_array(learnt, "groups", np.int64, (len(paths),), 0, len(paths) - 1)
    count = len(np.unique(groups))
    if paths.shape[1] not in (2, 3) or count <= neighbours or (groups[groups] != groups).any():
        raise ValueError("its typical tracks do not fit together")
    calibration = checked_array(learnt, "calibration", np.float64, (count,), 0, 1e300)
    ids = _read_ids(checked_array(learnt, "ids", np.uint8, (None,), 0, 255), len(paths))
    return Paths(paths, wander), groups, ids, calibration


def _read_ids(stream: NDArray[np.uint8], count: int) -> pa.Array:
    try:
        table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
        table.validate(full=True)
        if table.shape != (count, 1) or table.column(0).null_count:
            raise ValueError("it has not one id for each typical track")
        ids = plain(table.column(0)).combine_chunks()
        if pa.types.is_nested(ids.type):
            raise ValueError(f"its ids have the type {ids.type}")
        pc.sort_indices(ids)  # fitting sorted them, so no detector has ids that Arrow cannot sort
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"its ids cannot be read: {error}") from None
    return ids
