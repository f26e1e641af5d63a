"""The motion at each point, as columns."""

from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.faults import SPIKE, STALE
from fasttraj.motion.fixes import Fixes, make_fixes
from fasttraj.motion.gaps import check_max_gap, split_at_gaps
from fasttraj.motion.rates import bridge_gaps, measure_rates
from fasttraj.options import Duration, either, number
from fasttraj.runtime.jit import In, Out, kernel, scratch
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tables.ordering import comes_first
from fasttraj.tables.results import RowColumns
from fasttraj.tables.tracks import Batch, Tracks

_COLUMNS = {
    "step_s": np.float64,
    "step_m": np.float64,
    "speed_mps": np.float32,
    "acceleration_mps2": np.float32,
    "heading_deg": np.float32,
    "turn_deg": np.float32,
    "after_gap": bool,
    "is_spike": bool,
    "is_stale": bool,
    "is_repeat": bool,
}
# A shorter step on the Earth is receiver drift, whose direction means nothing.
_DRIFT_M = 0.5


def features(
    points: Any,
    *,
    max_gap: Duration | Literal["auto"] | None = "auto",
    min_step: float | Literal["auto"] = "auto",
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Any:
    """`points` with the motion of the step that arrives at each, and flags for faulty fixes.

    Spikes and stale fixes are measured where their neighbours put them. A step across a gap has a
    time and a length, but no speed. One shorter than `min_step` (half a metre on the Earth, or any
    length on a plane) has no heading. Of rows that share a time, one has the step and the others
    are repeats, with nulls.
    """
    max_gap = check_max_gap("max_gap", max_gap)
    shortest = either(number(0), "auto")("min_step", min_step)
    tracks = Tracks(points, columns, threads)
    if shortest == "auto":
        shortest = _DRIFT_M if tracks.columns.geographic else 0.0
    tracks.frame.require_free(_COLUMNS)
    results = RowColumns(tracks)
    tracks.map(lambda batch: results.put(batch, _measure(batch, max_gap, shortest)))
    tracks.report()
    return tracks.frame.with_columns(results.finish())


def _measure(batch: Batch, max_gap: Any, min_step: float) -> dict[str, NDArray[Any]]:
    runs = split_at_gaps(batch, max_gap)
    fixes = make_fixes(batch, runs, repair=True)
    columns = {name: scratch(len(batch), kind) for name, kind in _COLUMNS.items()}
    seconds, length, *rates, after_gap, spike, stale, _ = (
        c[: len(fixes)] for c in columns.values()
    )
    measure_rates(
        fixes.time, fixes.length, fixes.speed, fixes.east, fixes.north, min_step, seconds, *rates
    )
    length[:], after_gap[:] = fixes.length, False
    length[fixes.offsets[:-1]] = np.nan
    resumed = np.delete(fixes.offsets, runs.searchsorted(batch.offsets))
    across = np.empty((2, len(resumed)))
    bridge_gaps(
        batch.time,
        batch.ns_per_tick,
        fixes.point,
        fixes.x,
        fixes.y,
        fixes.geographic,
        resumed,
        *across,
    )
    seconds[resumed], length[resumed], after_gap[resumed] = *across, True
    np.equal(fixes.fault, SPIKE, out=spike)
    np.equal(fixes.fault, STALE, out=stale)
    columns["is_repeat"][:] = False
    if len(fixes) < len(batch):
        _make_room_for_repeats(batch, fixes, columns)
    return columns


def _make_room_for_repeats(batch: Batch, fixes: Fixes, columns: dict[str, NDArray[Any]]) -> None:
    """Move each fix's values to the point whose position it took."""
    repeat = columns["is_repeat"]
    _mark_repeats(batch.x, batch.y, fixes.point, repeat)
    chosen, repeats = ~repeat, np.flatnonzero(repeat)
    for values in columns.values():
        if values is not repeat:
            values[chosen] = values[: len(fixes)].copy()
            values[repeats] = False if values.dtype == bool else np.nan


@kernel
def _mark_repeats(
    x: In[np.float64], y: In[np.float64], point: In[np.int32], repeat: Out[np.bool_]
) -> None:
    for fix in range(len(point)):
        least = point[fix]
        for i in range(least + 1, point[fix + 1] if fix + 1 < len(point) else len(x)):
            if comes_first(x[i], y[i], x[least], y[least]):
                repeat[least], least = True, i
            else:
                repeat[i] = True
