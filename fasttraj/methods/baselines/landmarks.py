"""The kernel of GRASP-UTS.

A solution is `count` segments of one run. Segment k has the fixes from bounds[k] up to
bounds[k + 1], and its landmark is one of them, marks[k]. A fix is a point (u, v) of the unit
square.
"""

import math

import numpy as np

from fasttraj.runtime.jit import In, Out, inline, kernel, unsigned

_DIAGONAL = math.sqrt(2)
_MAX_ROUNDS = 50
_LEAST_GAIN = 1e-9
_MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # Park and Miller's generator


@inline
def _apart(u: In[np.float64], v: In[np.float64], a: int, b: int) -> float:
    i, j = unsigned(a), unsigned(b)
    return math.sqrt((u[i] - u[j]) ** 2 + (v[i] - v[j]) ** 2)


@inline
def _data_bits(u: In[np.float64], v: In[np.float64], first: int, end: int, mark: int) -> float:
    """The sum of log2(1 + distance to the landmark), with one logarithm for many fixes."""
    bits = 0.0
    for block in range(first, end, 512):
        product = 1.0
        for i in range(block, min(block + 512, end)):
            product *= 1 + _apart(u, v, i, mark)
        bits += math.log2(product)
    return bits


@inline
def _link_bits(u: In[np.float64], v: In[np.float64], a: int, b: int) -> float:
    """The similarity of two consecutive landmarks; nothing if either is -1, beyond the run."""
    return math.log2(1 + _DIAGONAL - _apart(u, v, a, b)) if min(a, b) >= 0 else 0.0


@inline
def _central(u: In[np.float64], v: In[np.float64], first: int, end: int) -> int:
    """The fix nearest to the mean of some."""
    mean_u = mean_v = 0.0
    for i in range(unsigned(first), unsigned(end)):
        mean_u += u[i]
        mean_v += v[i]
    mean_u, mean_v = mean_u / (end - first), mean_v / (end - first)
    nearest, least = first, np.inf
    for i in range(first, end):
        squared = (u[unsigned(i)] - mean_u) ** 2 + (v[unsigned(i)] - mean_v) ** 2
        if squared < least:
            nearest, least = i, squared
    return nearest


@inline
def _construct(
    time: In[np.int64],
    u: In[np.float64],
    v: In[np.float64],
    duration: int,
    draws: int,
    state: int,
    pool: Out[np.int32],
    place: Out[np.int32],
    marks: Out[np.int32],
) -> tuple[int, int]:
    """Fill the run with landmarks `duration` apart: of `draws` fixes, the most unlike the last.

    `pool` lists the fixes still free, and `place` is each one's position there, or why it has none.
    Returns the number of landmarks and the generator's state.
    """
    too_near, chosen = -1, -2
    eligible = 1
    while eligible < len(time) and time[-1] - time[eligible] >= duration:
        eligible += 1
    for i in range(eligible):
        pool[i] = place[i] = i
    free, last = eligible, -1
    while free:
        mark, furthest = 0, -1.0
        for _ in range(draws if last >= 0 else 1):
            state = state * _MULTIPLIER % _MODULUS
            drawn = pool[state * free >> 31]
            apart = _apart(u, v, drawn, max(last, 0))
            if apart > furthest:
                mark, furthest = drawn, apart
        near = mark
        while near > 0 and time[mark] - time[near - 1] < duration:
            near -= 1
        while near < eligible and time[near] - time[mark] < duration:
            if place[near] >= 0:
                free -= 1
                pool[place[near]], place[pool[free]] = pool[free], place[near]
                place[near] = too_near
            near += 1
        place[mark], last = chosen, mark
    count = 0
    for i in range(eligible):
        marks[count] = i
        count += place[i] == chosen
    return count, state


@inline
def _move_bounds(
    time: In[np.int64],
    u: In[np.float64],
    v: In[np.float64],
    duration: int,
    bounds: Out[np.int32],
    marks: In[np.int32],
) -> None:
    """Put each boundary at the cheapest place between its landmarks that the durations allow."""
    for k in range(1, len(marks)):
        earliest = time[bounds[k - 1]] + duration
        latest = time[min(bounds[k + 1], len(time) - 1)] - duration
        bits, least = 0.0, np.inf
        for at in range(marks[k - 1] + 1, marks[k] + 1):
            if bits < least and earliest <= time[at] <= latest:
                bounds[k], least = at, bits
            bits += math.log2(
                (1 + _apart(u, v, at, marks[k - 1])) / (1 + _apart(u, v, at, marks[k]))
            )


@inline
def _replace(
    u: In[np.float64],
    v: In[np.float64],
    penalty: float,
    width: int,
    bounds: Out[np.int32],
    marks: Out[np.int32],
) -> int:
    """Make each `width` segments in a row one, about its central fix, wherever that saves bits.

    A width of 1 moves landmarks, and more removes some. Returns the number of segments left.
    """
    k = count = 0
    while k < len(marks):
        first, mark, taken = bounds[k], marks[k], 1
        if k + width <= len(marks):
            end = bounds[k + width]
            before = marks[count - 1] if count else -1
            after = marks[k + width] if k + width < len(marks) else -1
            central = _central(u, v, first, end)
            links = _link_bits(u, v, before, mark)
            links -= _link_bits(u, v, before, central) + _link_bits(u, v, central, after)
            saved = -_data_bits(u, v, first, end, central)
            for j in range(k, k + width):
                saved += _data_bits(u, v, bounds[j], bounds[j + 1], marks[j])
                links += _link_bits(u, v, marks[j], marks[j + 1] if j + 1 < len(marks) else -1)
            if saved + penalty * links > _LEAST_GAIN:
                mark, taken = central, width
        bounds[count], marks[count] = first, mark
        k, count = k + taken, count + 1
    bounds[count] = len(u)
    return count


@kernel
def search_landmarks(
    times: In[np.int64],
    us: In[np.float64],
    vs: In[np.float64],
    offsets: In[np.int64],
    durations: In[np.int64],
    penalty: float,
    draws: int,
    iterations: int,
    seed: int,
    bounds: Out[np.int32],
    place: Out[np.int32],
    marks: Out[np.int32],
    starts: Out[np.bool_],
    distances: Out[np.float64],
) -> None:
    """The cheapest solution found for each run, and each fix's distance from its landmark."""
    for run in range(len(offsets) - 1):
        origin, span = offsets[run], slice(offsets[run], offsets[run + 1])
        time, u, v, duration = times[span], us[span], vs[span], durations[run]
        state, least = seed, np.inf
        for _ in range(iterations):
            count, state = _construct(time, u, v, duration, draws, state, bounds, place, marks)
            for k in range(count):
                bounds[k] = marks[k] if k else 0
            bounds[count] = len(time)
            bits = np.inf
            for _ in range(_MAX_ROUNDS):
                for width in range(1, 4):
                    count = _replace(u, v, penalty, width, bounds, marks[:count])
                _move_bounds(time, u, v, duration, bounds, marks[:count])
                previous, bits = bits, 0.0
                for k in range(count):
                    bits += _data_bits(u, v, bounds[k], bounds[k + 1], marks[k])
                    bits += penalty * _link_bits(u, v, marks[k - 1] if k else -1, marks[k])
                if previous - bits <= _LEAST_GAIN:
                    break
            if bits < least:
                least = bits
                for k in range(count):
                    for i in range(bounds[k], bounds[k + 1]):
                        starts[origin + i] = i == bounds[k]
                        distances[origin + i] = _apart(u, v, i, marks[k])
