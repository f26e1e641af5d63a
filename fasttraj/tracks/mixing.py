"""Telling whether rows without an id are one trajectory or several mixed."""

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError, Row, advice
from fasttraj.tables.times import NO_TIME
from fasttraj.tracks.ordering import is_valid_position

_NEIGHBOURS = 16
_SAMPLE = 20_000
_STEPS_APART = 10
# On the Earth, in degrees: under about 200 m is noise, over 2 km is another object.
_REACH_DEGREES = (0.002, 0.02)


def refuse_mixed_tracks(
    time: NDArray[np.int64], x: NDArray[np.float64], y: NDArray[np.float64], geographic: bool
) -> None:
    if (time[1:] > time[:-1]).all():
        return
    rows = np.flatnonzero(is_valid_position(x, y, geographic) & (time != NO_TIME))
    mixed = _first_mixed_row(time[rows], x[rows], y[rows], geographic)
    if mixed is not None:
        raise InputError(
            "Found no id column, and at ",
            Row(rows[mixed]),
            " the time jumps back or repeats at a distant position, as it does when tracks are "
            "mixed. ",
            advice("Name the column that tells them apart with {id}, "),
            advice("or give {id} if this is one trajectory.", id=None),
        )


def _first_mixed_row(
    time: NDArray[np.int64], x: NDArray[np.float64], y: NDArray[np.float64], geographic: bool
) -> int | None:
    """The first of these usable rows whose time jumps back or repeats at a distant position."""

    def apart(a: NDArray[np.intp], b: NDArray[np.intp]) -> NDArray[np.float64]:
        east = x[a] - x[b]
        if geographic:
            east = ((east + 180) % 360 - 180) * np.cos(np.radians(y[a]))
        return np.hypot(east, y[a] - y[b])

    later, earlier = time[1:] > time[:-1], time[1:] < time[:-1]
    newest_first = earlier.sum() > 0.9 * len(earlier)
    suspects = np.flatnonzero(~(earlier if newest_first else later))
    if not len(suspects):
        return None

    # A step's usual size is the distance to the nearest of the next few fixes, which is the
    # object's own next fix even when others are interleaved.
    sample = np.linspace(0, len(time) - 1, min(len(time), _SAMPLE)).astype(np.intp)
    nearest = np.full(len(sample), np.inf)
    for lag in range(1, _NEIGHBOURS + 1):
        other = np.minimum(sample + lag, len(time) - 1)
        distance = np.where(time[other] != time[sample], apart(sample, other), np.inf)
        nearest = np.minimum(nearest, distance)
    steps = nearest[np.isfinite(nearest)]
    reach = _STEPS_APART * np.quantile(steps, 0.75, method="lower") if len(steps) else 0.0
    if geographic:
        reach = np.clip(reach, *_REACH_DEGREES)
    distant = suspects[apart(suspects, suspects + 1) > reach]
    return int(distant[0]) + 1 if len(distant) else None
