"""Recognising spikes and stale fixes, and moving them back onto the path.

Both rules are cautious, since a real movement taken for a fault would be lost from every length.
"""

import numpy as np

from fasttraj.motion.geodesy import distance, step, wrap_longitude
from fasttraj.motion.steps import polar, speed_of
from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import In, Out, inline, kernel

SPIKE, STALE = 1, 2

# A jump is this many times the top speed that the run ever holds for five steps.
_JUMP = 3.0
_HELD_STEPS = 5
# A spike is up to three fixes, reached by a jump, on a detour this many times the direct way.
_SPIKE_FIXES = 3
_DETOUR = 2.5
# Between sparse fixes there is time for a real trip out and back, unless it is this fast (m/s).
_SPARSE_NS = 120 * NS_PER_SECOND
_SPARSE_JUMP = 30.0
# At either end of a run no return gives a spike away, so only an absurd speed does.
_END_JUMP = 150.0


@inline
def _top_speeds(bits: In[np.int32]) -> tuple[np.int32, np.int32, int]:
    """The top speed, the top held speed and the number of halts, with speeds as float32 bits.

    Positive floats order as their bits do, and only an integer maximum vectorises.
    """
    top = held = np.int32(0)
    halts = 0
    for i in range(len(bits)):
        top = max(top, bits[i])
        halts += bits[i] == 0
    for i in range(len(bits) - _HELD_STEPS + 1):
        held = max(held, min(bits[i], bits[i + 1], bits[i + 2], bits[i + 3], bits[i + 4]))
    if len(bits) < _HELD_STEPS:
        held = top
        for i in range(len(bits)):
            held = min(held, bits[i])
    return top, held, halts


@inline
def _spike_end(
    time: In[np.int64],
    x: Out[np.float64],
    y: Out[np.float64],
    length: In[np.float64],
    geographic: bool,
    first: int,
    most: int,
    limit: float,
) -> int:
    """The fix after a spike of at most `most` fixes that starts at `first`, or 0."""
    for end in range(first + 1, min(first + most + 1, len(time))):
        direct = distance(x[first - 1], y[first - 1], x[end], y[end], geographic)
        out, back = length[first], length[end]
        is_detour = out + back > _DETOUR * direct and max(out, back) < 3 * min(out, back)
        if is_detour and direct * NS_PER_SECOND <= limit * (time[end] - time[first - 1]):
            return end
    return 0


@inline
def _is_stale(time: In[np.int64], speed: In[np.float32], first: int, end: int) -> bool:
    """Whether the step into `end` catches up on the unmoved fixes from `first`."""
    before = speed[first - 1]
    after = speed[end + 1] if end + 1 < len(time) else before
    spread = speed[end] * (time[end] - time[end - 1]) / (time[end] - time[first - 1])
    return 0.5 * before <= spread <= 2 * before and speed[end] > 1.1 * max(before, after)


@kernel
def repair_faults(
    times: In[np.int64],
    offsets: In[np.int64],
    geographic: bool,
    xs: Out[np.float64],
    ys: Out[np.float64],
    lengths: Out[np.float64],
    speeds: Out[np.float32],
    speed_bits: In[np.int32],
    easts: Out[np.float32],
    norths: Out[np.float32],
    faults: Out[np.uint8],
) -> None:
    """Mark faulty fixes, put them where steady motion would, and measure their steps again."""
    for run in range(len(offsets) - 1):
        a, b = offsets[run], offsets[run + 1]
        count = b - a
        if count < 4:
            continue
        top, held, halts = _top_speeds(speed_bits[a + 1 : b])
        limit = _JUMP * float(np.int32(held).view(np.float32))
        if not halts and np.int32(top).view(np.float32) <= limit:
            continue
        time, x, y = times[a:b], xs[a:b], ys[a:b]
        length, speed, fault = lengths[a:b], speeds[a:b], faults[a:b]
        i = 0
        while True:
            i = _next_suspect(speed, i + 1, limit)
            if i >= count:
                break
            first, end, kind = i, 0, SPIKE
            if speed[i] == 0:
                while i + 1 < count and speed[i + 1] == 0:
                    i += 1
                if first > 1 and i + 1 < count and _is_stale(time, speed, first, i + 1):
                    end, kind = i + 1, STALE
            elif time[i] - time[i - 1] <= _SPARSE_NS or speed[i] > _SPARSE_JUMP:
                # The jump leads into the spike or, after a long step, out of it.
                for back in range(min(i, 2)):
                    first, most = i - back, 1 if back else _SPIKE_FIXES
                    end = _spike_end(time, x, y, length, geographic, first, most, limit)
                    if end:
                        break
                if not end and speed[i] > max(_END_JUMP, 2 * limit) and i in (1, count - 1):
                    first = 0 if i == 1 else i
                    end = first + 1
            if not end:
                continue

            start, stop = (first - 1 if first else end), (end if end < count else first - 1)
            dx, dy = x[stop] - x[start], y[stop] - y[start]
            dx = wrap_longitude(dx) if geographic else dx
            for j in range(first, end):
                share = (time[j] - time[start]) / max(time[stop] - time[start], 1)
                x[j], y[j], fault[j] = x[start] + share * dx, y[start] + share * dy, kind
                if geographic and not -180 <= x[j] <= max(x[start], x[stop], 180):
                    x[j] = wrap_longitude(x[j])
            for j in range(max(first, 1), min(end + 1, count)):
                length[j], easts[a + j], norths[a + j] = polar(
                    *step(x[j - 1], y[j - 1], x[j], y[j], geographic)
                )
                speed[j] = speed_of(length[j], time[j] - time[j - 1])
            i = max(i, end)


@inline
def _next_suspect(speed: In[np.float32], i: int, limit: float) -> int:
    """The first halt or jump from `i` on, or the end."""
    rest = speed[i:]
    for k in range(len(rest)):
        if (rest[k] == 0) | (rest[k] > limit):
            return i + k
    return len(speed)
