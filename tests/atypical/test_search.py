import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fasttraj.atypical.search import NOBODY, Index
from fasttraj.atypical.straying import furthest_from


@given(
    seed=st.integers(0, 999),
    rows=st.integers(8, 700),
    axes=st.sampled_from([1, 2, 3, 7, 66]),
    count=st.integers(1, 5),
    on_a_grid=st.booleans(),
)
def test_search_equals_brute_force(seed, rows, axes, count, on_a_grid):
    random = np.random.default_rng(seed)
    vectors, queries = np.split(
        random.normal(size=(rows + 20, axes)) * random.random(axes) * 3, [rows]
    )
    if on_a_grid:
        vectors, queries = vectors.round(), queries.round()
    owners = np.arange(rows) % random.integers(7, rows + 1)
    skip = random.integers(NOBODY, 7, len(queries))
    distances, found = Index(vectors, owners).nearest(queries, count, skip)

    for query, left_out, got, rows_got in zip(queries, skip, distances, found, strict=True):
        apart = np.linalg.norm(vectors - query, axis=1)
        by_owner = [apart[owners == owner].min() for owner in set(owners) - {left_out}]
        np.testing.assert_allclose(got, sorted(by_owner)[:count], atol=1e-9)
        np.testing.assert_allclose(got, apart[rows_got], atol=1e-9)
        assert len(set(owners[rows_got]) - {left_out}) == count


@given(seed=st.integers(0, 999), axes=st.integers(2, 3))
def test_furthest_point_equals_brute_force(seed, axes):
    paths, routes = np.random.default_rng(seed).normal(size=(2, 3, axes, 64)).cumsum(axis=3)
    routes[0, :, 10:20] = routes[0, :, 10:11]
    chosen = np.array([2, 0, 0])
    distances, where = furthest_from(paths, routes, chosen)

    for path, route, distance, point in zip(paths, routes[chosen], distances, where, strict=True):
        starts, steps = route.T[:-1], np.diff(route.T, axis=0)
        offsets = path.T[:, None] - starts
        share = (offsets * steps).sum(axis=2) / np.maximum((steps**2).sum(axis=1), 1e-300)
        away = np.linalg.norm(offsets - share.clip(0, 1)[..., None] * steps, axis=2).min(axis=1)
        np.testing.assert_allclose([distance, away[point]], away.max())
