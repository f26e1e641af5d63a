"""Finding where one id holds several things, whose points make a zigzag in time order.

A *hop* is a long step that breaks with the step before it. It *returns* if it lands beside one of
the last few points. After a spike only every second hop returns, and in noise few do. Where things
are mixed, all do. So returns add evidence, other steps take it away, and enough of it marks a
stretch as mixed.
"""

import math

import numpy as np

from fasttraj.options import NS_PER_SECOND
from fasttraj.runtime.jit import In, Out, inline, kernel
from fasttraj.tracks.nearness import KM, east_scale, eastward, rough_distance

_MEMORY = 16
"""How many points back a return may land."""

# Evidence is in nats. A return gives what chance cannot explain, and five clear ones are enough.
_ENOUGH = 18.0
_LEAST_PER_RETURN, _MOST_PER_RETURN = 1.0, 4.0
_PER_STEP, _PER_STRAY_HOP = 0.4, 6.0
_PER_FAST_HOP = 2.0
_BY_CHANCE = 1.0
# Eye trackers flicker between two near places, and a plane has no unit to tell that from mixing.
# There, a return at a time of its own must be far clearer, or go on for far longer.
_FLICKER = 2.5

# On the Earth, a shorter hop is a receiver's noise and a slower one may be an animal's routine.
SHORTEST_HOP, _SLOWEST_HOP = 0.1 * KM, 0.003 * KM
# A ferry that is logged at its berths returns to the very spot, but its hops are not fast.
_FAST_HOP = 0.03 * KM
# Nothing turns back at this speed. It shows a fleet too large for any return to be remembered.
_IMPOSSIBLE_LENGTH, _IMPOSSIBLE_SPEED = 2 * KM, 0.4 * KM
# On a plane, a hop is this many times the usual distance between near points.
_PLANE_HOP = 4.0
_PROBES = 16

_BLOCK = 64
_FEW_RETURNS, _MANY_HOPS = 3, 0.4


@inline
def _is_hop(x: In[np.float64], y: In[np.float64], a: int, b: int, c: int, shortest: float) -> bool:
    """Whether the step from `b` to `c` is long, and turns back from or dwarfs the step before."""
    east, north = x[c] - x[b], y[c] - y[b]
    east_before, north_before = x[b] - x[a], y[b] - y[a]
    size = abs(east) + abs(north)
    turns_back = east * east_before + north * north_before < 0
    return (size > shortest) & (turns_back | (size > 3 * (abs(east_before) + abs(north_before))))


@inline
def _deserves_a_look(
    time: In[np.int64], x: In[np.float64], y: In[np.float64], shortest: float
) -> bool:
    """Whether a block of points may be mixed. The loops vectorise, so clean blocks cost little.

    Two or three things give quick returns, and more give many hops or a crowd at one time.
    """
    long_steps = hops = returns = 0
    for i in range(len(x) - 1):
        long_steps += abs(x[i + 1] - x[i]) + abs(y[i + 1] - y[i]) > shortest
    if long_steps < _FEW_RETURNS:
        return False
    for i in range(len(x) - 3):
        is_hop, east, north = _is_hop(x, y, i + 1, i + 2, i + 3, shortest), x[i + 3], y[i + 3]
        near = 0.4 * (abs(east - x[i + 2]) + abs(north - y[i + 2]))
        second = abs(east - x[i + 1]) + abs(north - y[i + 1]) < near
        third = abs(east - x[i]) + abs(north - y[i]) < near
        hops += is_hop
        returns += is_hop & (second | third)
    return returns >= _FEW_RETURNS or hops >= _MANY_HOPS * len(x) or time[0] == time[2]


@inline
def _plane_hop(x: In[np.float64], y: In[np.float64]) -> float:
    """From the geometric mean of some points' distances to their nearest recent point."""
    logs, count = 0.0, 0
    for i in range(len(x) - 1, 1, -max(len(x) // _PROBES, 4 * _MEMORY)):
        nearest = np.inf
        for j in range(max(i - _MEMORY, 0), i):
            apart = abs(x[i] - x[j]) + abs(y[i] - y[j])
            nearest = min(nearest, apart if apart > 0 else np.inf)
        if nearest < np.inf:
            logs, count = logs + math.log(nearest), count + 1
    return _PLANE_HOP * math.exp(logs / count) if count else 0.0


@inline
def _previous(time: In[np.int64], i: int) -> int:
    """The point before. Of those at one time only the first and last count, whatever the crowd."""
    before = i - 1
    while before > 0 and time[before - 1] == time[i]:
        before -= 1
    return before


@inline
def _is_in_crowd(time: In[np.int64], i: int) -> bool:
    return i + 1 < len(time) and time[i - 1] == time[i + 1]


@inline
def _landing(
    time: In[np.int64], x: In[np.float64], y: In[np.float64], geographic: bool, a: int, c: int
) -> tuple[int, float, int]:
    """The point from `a` back that `c` lands beside, their distance, and how far back it is.

    The further back one looks, the likelier it is that some point is near by chance.
    """
    scale = east_scale(y[c], geographic)
    best, nearest, best_lag = a, np.inf, 1
    for lag in range(1, _MEMORY):
        east = eastward(x[a], x[c], geographic) * scale
        squared = east * east + (y[c] - y[a]) * (y[c] - y[a])
        if squared * lag < nearest * best_lag:
            best, nearest, best_lag = a, squared, lag
        a = _previous(time, a)
        if a < 0:
            break
    return best, math.sqrt(nearest), best_lag


@inline
def _weigh_step(
    time: In[np.int64],
    x: In[np.float64],
    y: In[np.float64],
    geographic: bool,
    ns_per_tick: int,
    points: tuple[int, int, int],
    shortest: float,
    last_hop: float,
) -> tuple[float, float, int]:
    """For the step into the last of three points: its evidence, length and earliest point."""
    a, b, c = points
    length, is_tied = rough_distance(x[b], y[b], x[c], y[c], geographic), time[b] == time[c]
    speed = length * NS_PER_SECOND / ((time[c] - time[a if is_tied else b]) * float(ns_per_tick))
    gain, earliest = -_PER_STEP - _PER_STRAY_HOP * min(length / last_hop, 1.0), a
    if length <= shortest or (geographic and not is_tied and speed <= _SLOWEST_HOP):
        return gain, length, earliest

    beside, apart, lag = _landing(time, x, y, geographic, a, c)
    is_fast = geographic and speed > _FAST_HOP
    if geographic or is_tied:
        surprise = math.log((length / apart) ** 2 / lag) - _BY_CHANCE
        returns = surprise >= _LEAST_PER_RETURN
    else:  # the noise may lie along a line, where chance brings points far closer
        surprise = max(math.log(length / apart / lag) - _FLICKER, _PER_STEP)
        returns = length > _PLANE_HOP * apart * lag
    if returns:
        same_spot = shortest if geographic and not (is_fast or is_tied) else 1e-9 * length
        gain, earliest = min(surprise + _PER_FAST_HOP * is_fast, _MOST_PER_RETURN), beside
        gain = gain if apart > same_spot else 0.0
    if geographic and length > _IMPOSSIBLE_LENGTH and speed > _IMPOSSIBLE_SPEED:
        turns_back = rough_distance(x[a], y[a], x[c], y[c], True) < length
        gain = max(gain, _PER_FAST_HOP if turns_back else 0.0)
    return gain, length, earliest


@kernel
def find_zigzags(
    times: In[np.int64],
    xs: In[np.float64],
    ys: In[np.float64],
    offsets: In[np.int64],
    geographic: bool,
    ns_per_tick: int,
    found: Out[np.bool_],
) -> bool:
    """Mark the points of each mixed stretch, and return whether there is one.

    Points that share a time and lie over `SHORTEST_HOP` apart must be in order of position.
    """
    any_found = False
    for track in range(len(offsets) - 1):
        span = slice(offsets[track], offsets[track + 1])
        time, x, y = times[span], xs[span], ys[span]
        shortest = SHORTEST_HOP if geographic else _plane_hop(x, y)
        evidence, hop, start = 0.0, np.inf, 0
        done = 2
        for block in range(0, len(x) - 2, _BLOCK):
            near = slice(block, block + _BLOCK + 1)
            if evidence == 0 and not _deserves_a_look(time[near], x[near], y[near], shortest):
                continue
            # The stretch may have begun in the block before.
            first, done = max(done, block - _BLOCK), min(block + _BLOCK + 2, len(x))
            for c in range(first, done):
                if _is_in_crowd(time, c):
                    continue
                b = _previous(time, c)
                a = _previous(time, b)
                if a < 0 or (evidence == 0 and not _is_hop(x, y, a, b, c, shortest)):
                    continue
                gain, length, earliest = _weigh_step(
                    time, x, y, geographic, ns_per_tick, (a, b, c), shortest, hop
                )
                if gain > 0:
                    start, hop = earliest if evidence == 0 else start, length
                evidence = min(max(evidence + gain, 0.0), _ENOUGH + _MOST_PER_RETURN)
                if gain > 0 and evidence >= _ENOUGH:
                    any_found, end = True, c + 1
                    while start > 0 and time[start - 1] == time[start]:
                        start -= 1
                    while end < len(x) and time[end] == time[c]:
                        end += 1
                    found[offsets[track] + start : offsets[track] + end] = True
                    start = c
    return any_found
