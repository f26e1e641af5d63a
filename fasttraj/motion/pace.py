"""How fast a track really goes around a step, which is what a fault is judged against."""

import numpy as np

from fasttraj.runtime.jit import In, inline

NEARBY = 70
"""Steps each way. Nothing further off has a say, so trouble stays local."""

JET_SPEED = 350.0
"""On the Earth, in m/s. Whatever is faster flies straight."""

# On the Earth, a pace that this share of steps reach is noise, as with Argos, if it is modest.
_OFTEN, _FEWEST_OFTEN, _NOISE_SPEED = 0.2, 12, 100.0


@inline
def top_speeds(bits: In[np.int32]) -> tuple[float, float, bool]:
    """The top speed, the top speed held for five steps, and whether there is a halt.

    Speeds come as the bits of float32. Positive floats order as their bits do, and only an integer
    maximum vectorises.
    """
    top = held = halts = np.int32(0)
    for i in range(len(bits) - 4):
        held = max(held, min(bits[i], bits[i + 1], bits[i + 2], bits[i + 3], bits[i + 4]))
        top, halts = max(top, bits[i]), np.int32(halts | np.int32(bits[i] == 0))
    for value in bits[max(len(bits) - 4, 0) :]:
        top, halts = max(top, value), np.int32(halts | np.int32(value == 0))
    return (
        float(np.int32(top).view(np.float32)),
        float(np.int32(held).view(np.float32)),
        bool(halts > 0),
    )


@inline
def is_held_nearby(
    speed: In[np.float32],
    east: In[np.float32],
    north: In[np.float32],
    geographic: bool,
    at: int,
    pace: float,
    steps: int,
    past_halts: bool,
) -> bool:
    """Whether, near `at`, a run keeps up `pace` for so many steps in a row, or reaches it often."""
    first, end = max(at - NEARBY, 1), min(at + NEARBY + 1, len(speed))
    steps, nearby, least = min(steps, len(speed) - 1), speed[first:end], np.float32(pace)
    count = np.int32(0)
    for i in range(len(nearby)):  # this vectorises, and settles most cases
        count = np.int32(count + np.int32(nearby[i] >= least))
    if count < steps:
        return False
    if geographic and pace < _NOISE_SPEED and count > max(_OFTEN * len(nearby), _FEWEST_OFTEN):
        return True

    streak = 0
    for i in range(first, end):
        if speed[i] == 0 and past_halts:
            continue
        streak = streak + 1 if speed[i] >= least else 0
        is_wild = geographic and speed[i] > JET_SPEED
        if is_wild and east[i] * east[i - 1] + north[i] * north[i - 1] < 0:
            streak = 0
        if streak == steps:
            return True
    return False
