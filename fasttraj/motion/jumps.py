"""Recognising a jump: a step with no return that the thing cannot have travelled."""

import numpy as np

from fasttraj.motion.pace import JET_SPEED, NEARBY, is_held_nearby
from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import In, Out, inline, kernel

STRAY_FIXES = 10
"""So few fixes, cut off by a jump, are a fault rather than a stretch of the track."""

FAR_JUMP_M = 5000.0
"""On the Earth, a shorter jump is a receiver correcting itself, and the run goes on across it."""

# A jump is this many times any speed that the track holds nearby for a few steps.
_EARTH_RATIO, _HELD_STEPS = 4.0, 3
# On the Earth it is also longer than a receiver's error, and faster than a car; or than a fast
# train, given the time to gather speed; or than a jet, given the time for a flight.
SHORTEST_JUMP_M, _SHORTEST_MISTIMED_M = 300.0, 50.0
_CAR_SPEED, _TRAIN_ACCELERATION = 50.0, 0.05
_FLIGHT_S = 20 * 60.0
# A plane has no unit, and an eye's saccade is real. So a jump is far faster than steady travel on
# both sides of it, or vastly faster than anything else.
_PLANE_RATIO, _STILL_PLANE_RATIO = 40.0, 3000.0
_STRAIGHT = 0.7

_BESIDE = 8


@inline
def is_too_fast(speed: float, step_ns: int) -> bool:
    """Whether a step on the Earth could be a jump, whatever is around it."""
    seconds = step_ns / NS_PER_SECOND
    possible = JET_SPEED if seconds >= _FLIGHT_S else _CAR_SPEED + _TRAIN_ACCELERATION * seconds
    return speed > possible


@inline
def _stands_alone(time: In[np.int64], length: In[np.float64], at: int, geographic: bool) -> bool:
    """Whether hardly a step nearby is nearly as long, or hardly one nearly as brief.

    Where such steps are routine, they are the noise of the record and no break in it.
    """
    reach, as_long, as_brief = _BESIDE if geographic else NEARBY, 0, 0
    for i in range(max(at - reach, 1), min(at + reach + 1, len(time))):
        as_long += 4 * length[i] > length[at]
        as_brief += time[i] - time[i - 1] < 3 * (time[at] - time[at - 1])
    is_far = as_long <= 3 and (not geographic or length[at] > SHORTEST_JUMP_M)
    is_mistimed = as_brief <= 2 and (not geographic or length[at] > _SHORTEST_MISTIMED_M)
    return is_far or is_mistimed


@inline
def _travels(
    length: In[np.float64], east: In[np.float32], north: In[np.float32], first: int, end: int
) -> bool:
    """Whether most of these steps exist, and they keep much the same direction."""
    first, end = max(first, 1), min(end, len(length))
    path = x = y = 0.0
    for i in range(first, end):
        path, x, y = path + length[i], x + length[i] * east[i], y + length[i] * north[i]
    return 2 * (end - first) > _BESIDE and x * x + y * y > (_STRAIGHT * path) ** 2


@inline
def _is_jump(
    time: In[np.int64],
    length: In[np.float64],
    speed: In[np.float32],
    east: In[np.float32],
    north: In[np.float32],
    geographic: bool,
    at: int,
) -> bool:
    """For the step that arrives at a fix of one run, once its spikes are repaired."""
    ratio = _EARTH_RATIO
    if not geographic:
        before = _travels(length, east, north, at - _BESIDE, at)
        after = _travels(length, east, north, at + 1, at + 1 + _BESIDE)
        ratio = _PLANE_RATIO if before and after else _STILL_PLANE_RATIO
        # Positions that stand quite still give no scale to judge by.
        if not is_held_nearby(speed, east, north, False, at, 0.0, _BESIDE, True):
            return False
    elif not is_too_fast(speed[at], time[at] - time[at - 1]):
        return False
    return _stands_alone(time, length, at, geographic) and not is_held_nearby(
        speed, east, north, geographic, at, speed[at] / ratio, _HELD_STEPS, True
    )


@kernel
def find_jumps(
    time: In[np.int64],
    offsets: In[np.int64],
    geographic: bool,
    length: In[np.float64],
    speed: In[np.float32],
    east: In[np.float32],
    north: In[np.float32],
    leaps: In[np.int64],
    is_jump: Out[np.bool_],
) -> None:
    """Which of these fixes, in order, are reached by a jump."""
    run = 0
    for k in range(len(leaps)):
        while offsets[run + 1] <= leaps[k]:
            run += 1
        a, b = offsets[run], offsets[run + 1]
        is_jump[k] = _is_jump(
            time[a:b], length[a:b], speed[a:b], east[a:b], north[a:b], geographic, leaps[k] - a
        )
