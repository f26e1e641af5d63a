import warnings
from itertools import pairwise

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fasttraj as ft
from fasttraj.pipeline.ids import SeenIds
from fasttraj.pipeline.regroup import NotGrouped, TrajectoryTooLong, whole_trajectories
from tests.pipeline.inputs import assert_same, untidy
from tests.tracks import READY

pytestmark = pytest.mark.filterwarnings("ignore::fasttraj.UnusableRowsWarning")

IDS = {
    pa.int8(): [-1, -2, 0, 1],
    pa.uint64(): [0, 1, 2**63, 2**64 - 1],
    pa.float64(): [-1.0, -2.0, 0.5, 1e300],
    pa.string(): ["", "a", "b", "é"],
    pa.string_view(): ["", "a", "b", "a long id that is not inlined"],
    pa.binary(): [b"", b"\xff", b"\0", b"\0\0"],
    pa.dictionary(pa.int32(), pa.string()): ["a", "b", "c", "d"],
    pa.date32(): [0, 1, 2, 3],
}


@pytest.mark.parametrize("method", READY)
def test_a_stream_gives_what_the_table_does(method):
    points = untidy()
    stream = ft.segment_batches(points.to_reader(77), method, details=True)
    assert_same(stream.read_all(), ft.segment(points, method, details=True))


@given(
    st.sampled_from(list(IDS)),
    st.lists(st.tuples(st.sampled_from([None, 0, 1, 2, 3]), st.integers(1, 4)), max_size=7),
    st.lists(st.integers(0, 28), max_size=8),
    st.integers(2, 12),
)
def test_regrouping_against_a_loop(kind, runs, cuts, max_points):
    codes = [code for code, length in runs for _ in range(length)]
    values = [None if code is None else IDS[kind][code] for code in codes]
    edges = [0, *sorted(min(cut, len(codes)) for cut in cuts), len(codes)]
    tables = [
        pa.table({"id": pa.array(values[a:b], kind), "row": pa.array(range(a, b), pa.int64())})
        for a, b in pairwise(edges)
    ]
    order, lengths = [], []
    for code in codes:
        if code is not None and order[-1:] != [code]:
            order.append(code)
            lengths.append(0)
        if lengths:
            lengths[-1] += 1
    errors = (NotGrouped,) * (len(set(order)) < len(order))
    errors += (TrajectoryTooLong,) * (max(lengths, default=0) > max_points)
    if errors:
        with pytest.raises(errors):
            list(whole_trajectories(tables, ("id",), max_points))
        return
    parts = [part["row"].to_pylist() for part in whole_trajectories(tables, ("id",), max_points)]
    assert [row for rows in parts for row in rows] == list(range(len(codes)))
    members = [code for rows in parts for code in {codes[row] for row in rows} - {None}]
    assert sorted(members) == sorted(order)


@given(st.lists(st.lists(st.integers(0, 200), min_size=1, max_size=12), max_size=20))
def test_seen_ids_against_a_set(additions):
    seen, reference = SeenIds(), set()
    for values in additions:
        repeats = [i for i, v in enumerate(values) if v in reference or v in values[:i]]
        assert seen.add(np.array(values, np.uint64)) == min(repeats, default=None)
        reference.update(values)


def test_it_reads_no_further_than_it_must(points):
    batches = iter(points.to_batches(100))
    stream = ft.segment_batches(batches)
    assert len(stream.read_next_batch()) == 100
    assert len(list(batches)) == 30 - 6


def test_a_trajectory_over_thousands_of_batches_is_joined_once(points):
    parts = list(whole_trajectories(map(pa.table, points.to_batches(1)), None, 10_000))
    assert [len(part) for part in parts] == [3000]


def test_a_trajectory_that_comes_back_is_named(points):
    stream = ft.segment_batches([points, points[600:610]])
    with pytest.raises(ft.InputError, match=r"Trajectory 1 comes back at row 3,000.*Sort"):
        stream.read_all()


def test_too_long_a_trajectory_is_refused_before_it_ends(points):
    batches = iter(points.to_batches(100))
    with pytest.raises(ft.InputError, match=r"Trajectory 0 has over 250 points.*max_points="):
        ft.segment_batches(batches, max_points=250).read_all()
    assert len(list(batches)) == 27


def test_unusable_rows_are_reported_once_and_a_batch_of_them_is_no_error(points):
    no_ids = points[:10].set_column(0, "trajectory_id", pa.nulls(10, pa.int64()))
    with warnings.catch_warnings(record=True, action="always") as caught:
        ft.segment_batches([no_ids, points, no_ids]).read_all()
    assert [str(each.message) for each in caught] == ["20 of 3,020 rows unusable (20 with no id)"]
    with pytest.raises(ft.InputError, match="No row is usable"):
        ft.segment_batches([no_ids, no_ids]).read_all()


def test_other_libraries_feed_it_and_read_it(points):
    expected = ft.segment(points)["segment_id"].to_pylist()
    connection = duckdb.connect()
    ordered = connection.sql("from points order by trajectory_id, time")
    assert pl.DataFrame(ft.segment_batches(ordered))["segment_id"].to_list() == expected
    frames = pl.DataFrame(points).with_columns(pl.col("trajectory_id").cast(str)).iter_slices(70)
    assert ft.segment_batches(frames).read_all()["segment_id"].to_pylist() == expected


def test_an_empty_stream_keeps_its_schema(points):
    stream = ft.segment_batches(pa.RecordBatchReader.from_batches(points.schema, []), output="leg")
    assert stream.read_all().schema == points.schema.append(pa.field("leg", pa.int32()))


def test_mistakes_in_the_call_show_at_once(points):
    planar = points.rename_columns({"lon": "x", "lat": "y"})
    for batches, keywords, message in [
        (planar, {}, "degrees or planar"),
        (points, {"output": "label"}, "already has a column"),
        (points, {"max_points": 0}, "max_points"),
        ([], {}, "no batches"),
        ("tracks.csv", {}, "segment_files"),
    ]:
        with pytest.raises(ft.InputError, match=message):
            ft.segment_batches(batches, **keywords)


def test_batches_must_share_a_schema(points):
    with pytest.raises(ft.InputError, match="one schema"):
        ft.segment_batches([points, points.drop_columns("label")]).read_all()


def test_rows_without_an_id_column_must_look_like_one_trajectory(points):
    mixed = points.drop_columns("trajectory_id")
    with pytest.raises(ft.InputError, match="id=None"):
        ft.segment_batches(mixed.to_reader(100)).read_all()
    stream = ft.segment_batches(mixed.to_reader(100), id=None)
    assert_same(stream.read_all(), ft.segment(mixed, id=None))


def test_a_clock_beside_the_dates_is_asked_about():
    rows = {"id": [1, 1], "date": ["2024-03-01"] * 2, "hm": ["12:00", "12:01"]}
    stream = ft.segment_batches(pa.table(rows | {"lon": [8.0, 8.1], "lat": [47.0, 47.0]}))
    with pytest.raises(ft.InputError, match="time='hm'"):
        stream.read_all()
