"""How fast a track really goes around a step, which is what a fault is judged against."""

import numpy as np

from fasttraj.runtime.jit import In, inline

NEARBY = 64
"""Steps each way. Nothing further off has a say, so trouble stays local."""

JET_SPEED = 350.0
"""On the Earth, in m/s. Whatever is faster flies straight."""


@inline
def top_speeds(bits: In[np.int32]) -> tuple[float, float, int]:
    """The top speed, the top speed held for five steps, and the number of halts.

    Speeds come as the bits of float32. Positive floats order as their bits do, and only an integer
    maximum vectorises.
    """
    top = held = np.int32(0)
    halts = 0
    for i in range(len(bits)):
        top = max(top, bits[i])
        halts += bits[i] == 0
    for i in range(len(bits) - 4):
        held = max(held, min(bits[i], bits[i + 1], bits[i + 2], bits[i + 3], bits[i + 4]))
    return float(np.int32(top).view(np.float32)), float(np.int32(held).view(np.float32)), halts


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
    """Whether a run keeps up `pace` for so many steps in a row, or for all it has, near `at`."""
    steps, streak = min(steps, len(speed) - 1), 0
    for i in range(max(at - NEARBY, 1), min(at + NEARBY + 1, len(speed))):
        if past_halts and speed[i] == 0:
            continue
        turns = east[i] * east[i - 1] + north[i] * north[i - 1] < 0
        is_wild = geographic and speed[i] > JET_SPEED and turns
        streak = streak + 1 if speed[i] >= pace and not is_wild else 0
        if streak == steps:
            return True
    return False
