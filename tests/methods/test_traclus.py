import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fasttraj as ft
from fasttraj.methods.baselines.traclus import EXACT_STEPS
from tests.tracks import PLANAR, placed, starts, track

RAW = {"max_gap": None, "repair": False}


def bits(length):
    return np.log2(max(length, 1))


def line_bits(path):
    """Positions are complex numbers, turned so that the chord lies along the real axis."""
    chord = path[-1] - path[0]
    total = bits(abs(chord))
    for start, end in itertools.pairwise((path - path[0]) * abs(chord) / chord):
        near, far, step = abs(start.imag), abs(end.imag), end - start
        total += bits((near**2 + far**2) / (near + far) if near + far else 0)
        total += bits(abs(step.imag) if step.real > 0 else abs(step))
    return total


def slow_starts(path, advantage):
    found, first, last = [], 0, 2
    while last < len(path):
        part = path[first : last + 1]
        if line_bits(part) > sum(map(bits, abs(np.diff(part)))) + advantage:
            found.append(last)
            first = last - 1
        last += 1
    return found


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 3, 60]),
    st.sampled_from([0.1, 5, 25]),
    st.sampled_from([0.5, 4, "auto"]),
)
def test_cuts_match_the_slow_version(seed, count, advantage, precision):
    rng = np.random.default_rng(seed)
    path = (rng.lognormal(2, 1, count) * np.exp(1j * rng.normal(0, 0.7, count).cumsum())).cumsum()
    unit = abs(np.diff(path)).sum() / count or 1 if precision == "auto" else precision
    method = ft.TRACLUS(advantage=advantage, precision_m=precision, **RAW)
    found = ft.segment(track(np.arange(count), path.real, path.imag), method, **PLANAR)
    assert starts(found) == slow_starts(path / unit, advantage)


@pytest.mark.parametrize("geographic", [False, True])
@pytest.mark.parametrize("leg", [20, 3 * EXACT_STEPS])
def test_a_corner_is_cut_where_trying_every_chord_cuts_it(leg, geographic):
    path = np.repeat([10, 10j], leg).cumsum()
    expected = slow_starts(path / 2, 25)
    found = ft.segment(placed(np.arange(2 * leg), path, geographic), ft.TRACLUS(precision_m=2))
    assert starts(found) == expected
    assert leg <= expected[0] < leg + 10


@pytest.mark.parametrize("speed", [0, 3])
def test_a_long_line_or_rest_is_one_segment(speed):
    table = track(np.arange(100_000), speed * np.arange(100_000))
    assert starts(ft.segment(table, "traclus", **PLANAR)) == []
