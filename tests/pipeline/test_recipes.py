"""The recipes in docs/pipelines.md do what the page says."""

import contextlib
import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fasttraj as ft
from fasttraj import synthetic

PAGE = Path(__file__).parents[2] / "docs/pipelines.md"
KEY = ["trajectory_id", "start_time"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The page's variables, after its examples have run."""
    variables = {"folder_of_page": tmp_path_factory.mktemp("page")}
    with contextlib.chdir(variables["folder_of_page"]):
        for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
            exec(code, variables)
    return variables


def test_duckdb_and_dask_give_what_the_table_does(page):
    expected = pl.DataFrame(ft.segment(page["points"]))
    from_duckdb = pl.read_parquet(page["folder_of_page"] / "from_duckdb.parquet")
    for result in (from_duckdb, pl.from_pandas(page["from_dask"])):
        assert_frame_equal(result.sort("trajectory_id", "time"), expected)


def run_nights(page, feed, days):
    first, one_day = page["first"], page["DAY"]
    for folder in ("open", "published"):
        Path(folder).mkdir(exist_ok=True)
    ft.write(feed.clear(), f"open/{first - one_day:%F}.parquet")
    for day in (first + one_day * number for number in days):
        page["night"](day, feed.filter(pl.col("time").dt.date() == day.date()))
    return pl.read_parquet("published/*.parquet").sort(KEY)


def test_nights_publish_what_one_run_would_and_can_be_rerun(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    feed = pl.DataFrame(synthetic.tracks(8, 15_000))
    early, published = run_nights(page, feed, range(1)), run_nights(page, feed, range(1, 4))
    assert len(pl.read_parquet("open/2024-01-01.parquet")) > 0
    assert 0 < len(early) < len(published)
    assert_frame_equal(published.join(early, KEY, "semi").sort(KEY), early)
    assert_frame_equal(run_nights(page, feed, [1]), published)
    at_once = ft.summarize(ft.segment(feed, page["METHOD"], details=True), max_gap=page["MAX_GAP"])
    assert_frame_equal(published, at_once.select(published.columns).sort(KEY))


@pytest.mark.parametrize("moored", [False, True])
def test_a_track_without_gaps_is_closed_in_time(page, moored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    minutes = pl.Series(np.arange(7 * 1440) * 60_000_000).cast(pl.Duration("us"))
    feed = pl.DataFrame(synthetic.tracks(1, len(minutes))).with_columns(
        time=page["first"] + minutes
    )
    if moored:
        feed = feed.with_columns(lon=4.0, lat=52.0)
    published = run_nights(page, feed, range(7))
    for path in Path("open").iterdir():
        times = pl.read_parquet(path)["time"]
        assert times.is_empty() or times.max() - times.min() <= page["PATIENCE"]
    assert published["points"].sum() + len(pl.read_parquet("open/2024-01-07.parquet")) == len(feed)
    waits = published["start_time"] - published["end_time"].shift()
    assert waits.drop_nulls().unique().to_list() == [timedelta(minutes=1)]
