import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fasttraj as ft
from fasttraj.methods.baselines.wkm import warped_k_means
from tests.tracks import PLANAR, at_speeds, on_earth, starts, track


def error(values, borders):
    return sum(((part - part.mean(0)) ** 2).sum() for part in np.split(values, borders[1:-1]))


def slow_borders(values, k, delta):
    """Every move is judged by measuring the whole error again."""
    path = np.append(0, np.linalg.norm(np.diff(values, axis=0), axis=1).cumsum())
    borders = [0]
    for j in range(1, k):
        even = max(int(path.searchsorted(path[-1] * j / k)), borders[-1] + 1)
        borders.append(min(even, len(values) - (k - j)))
    borders.append(len(values))
    for _ in range(100):
        before = borders
        for j in range(k):
            for border, way in ((j, 1), (j + 1, -1)):
                most = int((borders[j + 1] - borders[j]) / 2 * (1 - delta)) + 1
                for _ in range(most if 0 < border < k else 0):
                    moved = [each + way * (i == border) for i, each in enumerate(borders)]
                    if moved[j] == moved[j + 1] or error(values, moved) >= error(values, borders):
                        break
                    borders = moved
        if borders == before:
            break
    return borders[:-1]


@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from([0, 0.5, 1.0]))
def test_borders_match_the_slow_version(seed, axes, delta):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 7, 50], 3)
    counts, offsets = np.minimum(rng.integers(1, 9, 3), sizes), np.append(0, sizes.cumsum())
    values = rng.normal(size=(sizes.sum(), axes)).cumsum(axis=0)
    opens = warped_k_means(values, offsets, counts, float(delta))
    for own, found, k in zip(
        *(np.split(a, offsets[1:-1]) for a in (values, opens)), counts, strict=True
    ):
        assert np.flatnonzero(found).tolist() == slow_borders(own, k, delta)


@pytest.mark.parametrize(
    ("options", "count"), [({}, 10), ({"k": 3}, 3), ({"k": 999}, 200), ({"scale": 500}, 4)]
)
def test_the_number_of_segments(options, count):
    assert len(starts(ft.segment(at_speeds((200, 2)), ft.WKM(**options)))) == count - 1


def test_speeds_or_places_are_clustered():
    assert starts(ft.segment(at_speeds((30, 1), (70, 6), noise=0), ft.WKM(k=2))) == [30]
    east = np.repeat([0, 1e-3], [30, 70]) + np.random.default_rng(0).normal(0, 1e-5, 100)
    method = ft.WKM(k=2, signal="position", repair=False)
    assert starts(ft.segment(track(np.arange(100), 1e5 * east), method, **PLANAR)) == [30]
    on_the_seam = on_earth(np.arange(100), (east + 360) % 360 - 180, np.full(100, 60))
    assert starts(ft.segment(on_the_seam, method)) == [30]
