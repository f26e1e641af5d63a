import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fasttraj as ft
from tests.tracks import PLANAR, hostile_tables, track, values, wanders


def test_a_segment_owns_the_step_into_it_unless_that_is_a_gap():
    table = track(
        [0, 10, 20, 30, 9030, 9040], [0, 10, 20, 70, 570, 590], segment_id=[0, 0, 0, 1, 2, 2]
    )
    summary = ft.summarize(table, **PLANAR)
    assert summary.column_names[:5] == [
        "trajectory_id",
        "segment_id",
        "start_time",
        "end_time",
        "points",
    ]
    assert values(summary, "points") == [3, 1, 2]
    assert values(summary, "duration_s") == [20, 10, 10]
    assert values(summary, "length_m") == [20, 50, 20]
    assert values(summary, "mean_speed_mps") == [1, 5, 2]
    assert values(summary, "displacement_m") == [20, 0, 20]
    assert (values(summary, "gap_s"), values(summary, "gap_m")) == ([0, 0, 9000], [0, 0, 500])


def test_the_gaps_of_a_shorter_max_gap_are_not_activity():
    table = track([0, 5, 10, 610, 615, 620], [0, 5, 10, 900, 905, 910])
    segmented = ft.segment(table, ft.Gap(max_gap="5min"))
    assert values(ft.summarize(segmented), "gap_s") == [0, 600]
    assert values(ft.summarize(segmented, max_gap=None), "gap_s") == [0, 0]


@given(table=wanders(60), seed=st.integers(0, 99))
def test_any_column_of_ids_is_summed_as_group_by_would(table, seed):
    """Ids may be text, and may come back after another."""
    ids = np.random.default_rng(seed).choice(["p", "q", "r"], len(table)).repeat(7)[: len(table)]
    table, keywords = table.append_column("part", [ids]), {"max_gap": 300, **PLANAR}
    summary = ft.summarize(table, segment="part", **keywords).to_pandas()
    steps = ft.features(table, **keywords).to_pandas()
    for name in ("s", "m"):
        steps[f"gap_{name}"] = steps[f"step_{name}"].where(steps.after_gap)
        steps[f"step_{name}"] = steps[f"step_{name}"].mask(steps.after_gap)
    expected = steps.groupby(["trajectory_id", "part"], sort=False, as_index=False).agg(
        start_time=("time", "min"),
        end_time=("time", "max"),
        points=("time", "size"),
        duration_s=("step_s", "sum"),
        length_m=("step_m", "sum"),
        max_speed_mps=("speed_mps", "max"),
        gap_s=("gap_s", "sum"),
        gap_m=("gap_m", "sum"),
    )
    pd.testing.assert_frame_equal(summary[expected.columns], expected, check_dtype=False)


@given(table=hostile_tables())
def test_totals_equal_the_trajectory_s(table):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ft.UnusableRowsWarning)
        segmented = ft.segment(table)
        summary, steps = ft.summarize(segmented), ft.features(table)

    def total(table, *names):
        return sum(pc.sum(table[name], min_count=0).as_py() for name in names)

    assert total(summary, "points") == len(table) - segmented["segment_id"].null_count
    assert total(summary, "duration_s", "gap_s") == pytest.approx(total(steps, "step_s"))
    assert total(summary, "length_m", "gap_m") == pytest.approx(total(steps, "step_m"))


def test_details_and_kept_columns_come_along_in_the_caller_s_kind(points):
    frame = ft.segment(points.to_pandas(), details=True).sample(frac=1, random_state=0)
    summary = ft.summarize(frame, keep="label")
    first = frame.sort_values("time").groupby(["trajectory_id", "segment_id"]).head(1)
    joined = summary.merge(
        first, left_on=["trajectory_id", "start_time"], right_on=["trajectory_id", "time"]
    )
    assert len(joined) == len(summary)
    assert joined.label_x.equals(joined.label_y)
    assert {"cut_reason", "cut_strength"} <= set(summary)
    assert summary.start_time.dtype == frame.time.dtype
    assert isinstance(ft.summarize(ft.segment(pl.from_arrow(points))), pl.DataFrame)


def test_one_point_has_no_speed_and_no_point_keeps_the_schema():
    segmented = ft.segment(track([0], [5000]))
    assert values(ft.summarize(segmented), "mean_speed_mps") == [None]
    assert ft.summarize(segmented[:0]).schema == ft.summarize(segmented).schema


def test_mistakes_are_named(points):
    with pytest.raises(ft.InputError, match=r"Run segment\(\) first"):
        ft.summarize(points)
    table = ft.segment(points).append_column("points", pa.nulls(len(points)))
    with pytest.raises(ft.InputError, match="own column 'points'"):
        ft.summarize(table, keep="points")
