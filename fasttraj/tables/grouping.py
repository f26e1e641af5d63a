"""Bringing together the rows that share an id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.errors import InputError
from fasttraj.runtime.jit import In, Out, kernel, scratch
from fasttraj.tables.arrays import null_where, plain, take, to_numpy


@dataclass(frozen=True)
class Groups:
    """Groups in order of first appearance. Rows with a null id are in none."""

    offsets: NDArray[np.int64]
    order: NDArray[np.int64] | None
    """Row numbers, group by group; None if the rows stand that way already."""

    def first_rows(self) -> NDArray[np.int64]:
        return self.offsets[:-1] if self.order is None else self.order[self.offsets[:-1]]


def encode(column: pa.ChunkedArray, name: str) -> tuple[NDArray[np.int32], pa.Array]:
    """A code for each row (-1 for null or NaN), and the distinct values that they point to."""
    column = plain(column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column]))
    if not len(column) or pa.types.is_null(column.type):
        return np.full(len(column), -1, np.int32), pa.nulls(0, column.type)
    if pa.types.is_floating(column.type):
        column = null_where(column, pc.is_nan(column))
    try:
        encoded = pc.dictionary_encode(column).combine_chunks()
    except pa.ArrowNotImplementedError:
        raise InputError(f"Column {name!r} holds {column.type}; use numbers or text.") from None
    return to_numpy(encoded.indices, pa.int32(), -1), encoded.dictionary


def changes(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Row 0, and every row whose value may differ from the row before."""
    column = plain(column)
    differs = to_numpy(pc.not_equal(column[1:], column[:-1]), pa.uint8(), 1)
    return np.concatenate(([0], np.flatnonzero(differs) + 1))[: len(column)]


@kernel
def _counting_sort(codes: In[np.int32], offsets: Out[np.int64], order: Out[np.int64]) -> None:
    """`offsets` comes as zeros, two longer than the number of codes."""
    for code in codes:
        if code >= 0:
            offsets[code + 2] += 1
    for group in range(2, len(offsets)):
        offsets[group] += offsets[group - 1]
    for row in range(len(codes)):
        if codes[row] >= 0:
            order[offsets[codes[row] + 1]] = row
            offsets[codes[row] + 1] += 1


def group_rows(ids: pa.ChunkedArray, name: str, threads: int) -> Groups:
    if not ids.null_count and not pa.types.is_nested(ids.type):
        starts = changes(ids)
        codes, distinct = encode(take(ids, starts), name)
        if len(distinct) == len(starts):
            return Groups(np.append(starts, len(ids)), None)
    codes, distinct = encode(ids, name)
    offsets, order = np.zeros(len(distinct) + 2, np.int64), scratch(len(ids), np.int64)
    _counting_sort(codes, offsets, order)
    return Groups(offsets[:-1], order[: offsets[-1]])
