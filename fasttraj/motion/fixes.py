"""The motion that every method, `features` and `summarize` start from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttraj.motion.faults import repair_faults
from fasttraj.motion.jumps import FAR, NONE, find_jumps
from fasttraj.motion.rounding import grid_spacings
from fasttraj.motion.steps import measure_steps, merge_ties
from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import scratch
from fasttraj.runtime.ranges import ranges
from fasttraj.tracks.tracks import Batch


@dataclass(frozen=True)
class Fixes:
    """Runs of fixes. A run is a stretch of one trajectory with no gap or far jump in it.

    No run is empty. Within one, time rises strictly: points that share a time have become one fix.
    """

    offsets: NDArray[np.int64]
    """Run k is the fixes from offsets[k] up to offsets[k + 1]."""
    time: NDArray[np.int64]
    """Nanoseconds since the run began."""
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    geographic: bool
    """Whether x and y are longitude and latitude, and lengths are metres."""
    length: NDArray[np.float64]
    """Of the step that arrives at the fix; 0 at the start of a run."""
    speed: NDArray[np.float32]
    """That step's length per second."""
    east: NDArray[np.float32]
    north: NDArray[np.float32]
    """That step's unit direction; (0, 0) if it has no length."""
    point: NDArray[np.int32]
    """The batch's first point at the fix's time."""
    fault: NDArray[np.uint8]
    """0, `SPIKE` or `STALE`. A faulty fix has been moved to where its neighbours put it."""
    channels: tuple[NDArray[np.float64], ...] = ()
    """The user's own columns, with NaN for null."""
    jumps: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """The fixes that a jump leads to. Each starts a run, unless the jump is a near one."""

    def __len__(self) -> int:
        return len(self.time)

    def breaks(self) -> NDArray[np.bool_]:
        """Whether each fix is reached by no travel: it starts a run, or follows a jump."""
        breaks = np.zeros(len(self), bool)
        breaks[self.offsets[:-1]] = breaks[self.jumps] = True
        return breaks

    def stretches(
        self, firsts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> tuple["Fixes", NDArray[np.int64]]:
        """Some stretches, each within a run, as runs of their own; and their fixes' places here."""
        sizes = ends - firsts
        offsets = np.append(0, sizes.cumsum())
        taken = ranges(firsts, sizes)
        steps = {name: getattr(self, name)[taken] for name in ("length", "speed", "east", "north")}
        for values in steps.values():
            values[offsets[:-1]] = 0
        own = {name: getattr(self, name)[taken] for name in ("x", "y", "point", "fault")}
        at = taken.searchsorted(self.jumps)
        return Fixes(
            offsets=offsets,
            time=self.time[taken] - self.time[firsts].repeat(sizes),
            geographic=self.geographic,
            channels=tuple(values[taken] for values in self.channels),
            jumps=at[taken.take(at, mode="clip") == self.jumps],
            **steps | own,
        ), taken

    def places(self) -> NDArray[np.int64]:
        """Each fix's place in its run, from 0."""
        return ranges(0, np.diff(self.offsets))


def make_fixes(
    batch: Batch, runs: NDArray[np.int64], *, repair: bool, channels: Sequence[NDArray[Any]] = ()
) -> Fixes:
    """The fixes of some consecutive runs of the batch; `channels` have a value for each point.

    With `repair`, runs are split again at far jumps, so there may be more than were given.
    """
    first, stop = int(runs[0]), int(runs[-1])
    time, point = scratch(stop - first, np.int64), scratch(stop - first, np.int32)
    x, y = scratch((2, stop - first), np.float64)
    offsets = np.empty_like(runs)
    merge_ties(batch.time, batch.x, batch.y, runs, batch.ns_per_tick, time, x, y, point, offsets)
    count = int(offsets[-1])
    time, x, y, point = time[:count], x[:count], y[:count], point[:count]

    length = scratch(count, np.float64)
    speed, east, north = scratch((3, count), np.float32)
    geographic, fault = batch.geographic, np.zeros(count, np.uint8)
    measure_steps(time, x, y, offsets, geographic, length, speed, east, north)
    own = tuple(np.fmax.reduceat(values[:stop], point) for values in channels)
    fixes = Fixes(offsets, time, x, y, geographic, length, speed, east, north, point, fault, own)
    if not repair:
        return fixes
    grids = grid_spacings(x, y, fault, offsets, geographic)
    leaps, steps = scratch(count, np.int64), (length, speed, speed.view(np.int32), east, north)
    found = repair_faults(time, offsets, geographic, grids, x, y, *steps, fault, leaps)
    return _broken_at_jumps(fixes, leaps[:found]) if found else fixes


def _broken_at_jumps(fixes: Fixes, leaps: NDArray[np.int64]) -> Fixes:
    """The fixes with a new run at each far jump among the leaps. Their arrays are changed."""
    time, length, speed, offsets = fixes.time, fixes.length, fixes.speed, fixes.offsets
    kinds = np.empty(len(leaps), np.int8)
    find_jumps(
        time, offsets, fixes.geographic, length, speed, fixes.east, fixes.north, leaps, kinds
    )
    if not kinds.any():
        return fixes
    jumps, far = leaps[kinds != NONE], leaps[kinds == FAR]
    # A method sees a near jump as a step like the one before it.
    for values in (speed, fixes.east, fixes.north):
        values[jumps] = values[jumps - 1]
        values[far] = 0
    length[jumps] = speed[jumps] * ((time[jumps] - time[jumps - 1]) / NS_PER_SECOND)
    if len(far):
        offsets = np.insert(offsets, offsets.searchsorted(far), far)
        for start, end in zip(far, offsets[offsets.searchsorted(far) + 1], strict=True):
            time[start:end] -= time[start]
    return replace(fixes, offsets=offsets, jumps=jumps)
