"""Scoring the names of behaviours against the labels."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.tables.arrays import from_numpy, plain


def confusion_table(
    labels: pa.Array, behaviours: pa.Array, pairs: NDArray[np.int64], points: NDArray[np.int64]
) -> pa.Table:
    """`pairs` has two rows, of places in `labels` and in `behaviours`, where -1 is null."""
    label, behaviour = pairs
    table = pa.table(
        {
            "label": plain(labels).take(from_numpy(label)),
            "behaviour": plain(behaviours).take(from_numpy(behaviour, behaviour >= 0)),
            "points": from_numpy(points),
        }
    )
    keys = [name for name in ("label", "behaviour") if table[name].null_count < len(table)]
    return table.sort_by([(name, "ascending") for name in keys])


def accuracy(confusion: pa.Table) -> float:
    """The share of the points whose behaviour is their label.

    Behaviours that are only numbered, where the labels are not, each stand for their commonest.
    """
    rows = [tuple(row.values()) for row in confusion.to_pylist()]
    named = [row for row in rows if row[1] is not None]
    is_numbered = pa.types.is_integer(confusion["behaviour"].type)
    if is_numbered and not any(_is_number(label) for label, _, _ in rows):
        commonest: dict[int, int] = {}
        for _, behaviour, points in named:
            commonest[behaviour] = max(points, commonest.get(behaviour, 0))
        right = sum(commonest.values())
    else:
        # A file may have turned one of the two columns into text.
        right = sum(points for a, b, points in named if a == b or str(a) == str(b))
    return right / sum(points for _, _, points in rows)


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float) or str(label).isdecimal()
