import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fasttraj as ft
from tests.tracks import PLANAR, at_speeds, fixes_of, starts, track, values, wanders

RAW = {"max_gap": None, "repair": False}


def slow_edges(speed, count):
    signal = np.log(speed + speed.mean() + 1e-30)
    if signal.std() < 1e-5:
        return [np.inf]
    centres = signal.mean() + signal.std() * np.linspace(-1, 1, count)
    for _ in range(30):
        edges = (centres[1:] + centres[:-1]) / 2
        classes = edges.searchsorted(signal)
        for k in set(classes):
            centres[k] = signal[classes == k].mean()
    return np.exp(edges) - speed.mean()


def slow_bands(seconds, speed, edges, shortest):
    streaks, end = [], 0
    for band, members in itertools.groupby(np.searchsorted(edges, speed)):
        first, end = end, end + len(list(members))
        streaks.append((band, end - first, seconds[end - 1] - seconds[max(first - 1, 0)]))
    lasting = [streak for streak in streaks if streak[2] >= shortest]
    held, bands = (lasting[0] if lasting else max(streaks, key=lambda each: each[2]))[0], []
    for band, size, lasts in streaks:
        held = band if lasts >= shortest else held
        bands += [held] * size
    return bands


@given(
    wanders(),
    st.sampled_from([0, 3, 100]),
    st.sampled_from([(None, 1), (0.1, 5), (None, "auto"), ("auto", "auto")]),
)
def test_bands_match_the_slow_version(table, shortest, given_edges):
    fixes, expected = fixes_of(table, **PLANAR), []
    for first, stop in itertools.pairwise(fixes.offsets):
        speed = fixes.speed[first:stop].astype(float)
        speed[0] = speed[min(1, len(speed) - 1)]
        edges = [edge for edge in given_edges if edge is not None]
        edges = slow_edges(speed, len(edges) + 1) if "auto" in edges else edges
        expected += slow_bands(fixes.time[first:stop], speed, edges, shortest * 10**9)
    low, high = given_edges
    method = ft.SpeedBands(low_mps=low, high_mps=high, min_duration=shortest, **RAW)
    found = ft.segment(table, method, **PLANAR)
    assert values(found, "behaviour") == expected
    within = np.diff(values(table, "trajectory_id")) == 0
    assert (np.diff(values(found)) == (np.diff(expected) != 0))[within].all()


def test_a_speed_on_an_edge_is_in_the_lower_band():
    table = track(np.arange(7), [0, 1, 2, 4, 6, 9, 12])
    found = ft.segment(table, ft.SpeedBands(low_mps=1, high_mps=2, min_duration=0), **PLANAR)
    assert values(found, "behaviour") == values(found) == [0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("step", "expected"), [(10, [43]), (600, [20, 23, 43])])
def test_three_steps_are_a_flicker_unless_they_are_long(step, expected):
    table = at_speeds((20, 1), (3, 5), (20, 1), (20, 5), step=step)
    assert starts(ft.segment(table, ft.SpeedBands(repair=False))) == expected


def test_a_fit_gives_edges_for_all_tracks_and_keeps_a_given_one(tmp_path):
    table = pa.concat_tables([at_speeds((50, v), id=k) for k, v in enumerate([0.2, 2, 6])])
    method = ft.SpeedBands.fit(table, low_mps="auto")
    assert values(ft.segment(table, method), "behaviour") == [0] * 50 + [1] * 50 + [2] * 50
    assert ft.SpeedBands.fit(table, low_mps=1) == method.replace(low_mps=1)
    method.save(tmp_path / "bands.json")
    assert ft.load(tmp_path / "bands.json") == method


def test_what_makes_no_bands_is_refused():
    with pytest.raises(ft.InputError, match="Swap them"):
        ft.SpeedBands(low_mps=3, high_mps=2)
    with pytest.raises(ft.InputError, match="one speed"):
        ft.SpeedBands.fit(track(np.arange(9), np.arange(9)), **PLANAR)
