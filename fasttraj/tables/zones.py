"""Local times placed in their zone, through the hours when the clocks change."""

import warnings
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.errors import InputError, InputWarning, advice
from fasttraj.tables.arrays import from_numpy, to_numpy

_NONE = np.iinfo(np.int64).min
_STRAY_SHARE = 0.05
"""Of a trajectory's rows, how many may be out of order if its order is to count."""


def checked_zone(zone: object) -> str:
    try:
        pc.assume_timezone(from_numpy(np.zeros(1, np.int64)).cast(pa.timestamp("s")), str(zone))
    except pa.ArrowInvalid:
        raise InputError(
            f"There is no time zone {zone!r}. ",
            advice("Give a name such as {time_zone}, ", time_zone="Europe/Berlin"),
            advice("or an offset such as {time_zone}.", time_zone="+01:00"),
        ) from None
    return str(zone)


def in_zone(
    local: pa.ChunkedArray, zone: str, name: str, trajectories: Callable[[], NDArray[np.int32]]
) -> pa.ChunkedArray:
    """`local` as moments; null, with a warning, where a time could be two moments or is none.

    `trajectories` gives a code for each row, and is called only if there are such times.
    """
    if local.type.tz:
        return local.cast(pa.timestamp(local.type.unit, zone))
    earlier, later = (
        to_numpy(pc.assume_timezone(local, zone, ambiguous=way, nonexistent=way), pa.int64(), _NONE)
        for way in ("earliest", "latest")
    )
    ticks = earlier
    if (earlier != later).any():
        codes = trajectories()
        rows = np.flatnonzero(np.isin(codes, codes[earlier != later]) & (earlier != _NONE))
        rows = rows[np.argsort(codes[rows], kind="stable")]
        ticks = earlier.copy()
        ticks[rows] = _placed(earlier[rows], later[rows], codes[rows])
        if len(unplaced := np.flatnonzero((ticks == _NONE) & (earlier != _NONE))):
            warnings.warn(
                InputWarning(
                    f"{len(unplaced):,} times in column {name!r}, such as "
                    f"{local[int(unplaced[0])].cast(pa.string())}, are left out: the clocks of "
                    f"{zone} skip or repeat that hour, and the order of the rows does not show "
                    "which moment is meant. To keep them, write the times with their offsets."
                ),
                stacklevel=1,
            )
    kind = pa.timestamp(local.type.unit, zone)
    return pa.chunked_array([from_numpy(ticks, ticks != _NONE).cast(kind)])


def _placed(
    earlier: NDArray[np.int64], later: NDArray[np.int64], codes: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Each time as its earlier or later moment, for rows that stand trajectory by trajectory.

    A repeated hour is placed if the clock turns back in it exactly once, from one row to the next.
    """
    shift = later - earlier
    follows = np.append(False, codes[1:] == codes[:-1])
    step = np.where(follows, np.diff(earlier, prepend=earlier[0]), 0)
    trajectory = np.cumsum(~follows) - 1
    newest_first = (np.bincount(trajectory, np.sign(step)) < 0)[trajectory]
    step = np.where(newest_first, -step, step)

    rows = np.flatnonzero(shift)
    apart = abs(np.diff(earlier[rows])) > 2 * shift.max()
    opens = np.append(True, apart | (np.diff(trajectory[rows]) != 0))
    hour, first = np.cumsum(opens) - 1, rows[opens]
    size = np.bincount(hour)
    # A fix on every hour shows the same time twice, an hour after the one before.
    hourly = ((size == 2) & (step[first] >= shift[first]))[hour]
    turns = ~opens & ((step[rows] < 0) | (hourly & (step[rows] == 0)))
    is_clear = (np.bincount(hour, turns) == 1) & (step[first] >= 0) & (shift[first] > 1)
    # Rows in no order may turn back once by chance.
    is_ordered = np.bincount(trajectory, step < 0) <= 1 + _STRAY_SHARE * np.bincount(trajectory)
    is_clear &= is_ordered[trajectory[first]]
    turns_so_far = np.cumsum(turns)
    has_turned = turns_so_far > turns_so_far[opens][hour]
    ticks = earlier.copy()
    chosen = np.where(has_turned != newest_first[rows], later[rows], earlier[rows])
    ticks[rows] = np.where(is_clear[hour], chosen, _NONE)
    return ticks
