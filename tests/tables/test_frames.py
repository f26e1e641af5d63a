import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fasttraj as ft
from fasttraj.tables.arrays import floats, require_numbers
from fasttraj.tables.frames import as_frame


@pytest.mark.parametrize(
    "convert", [pa.table, pa.Table.to_pandas, pl.from_arrow, duckdb.from_arrow]
)
def test_every_kind_shows_the_same_columns(points, convert):
    frame = as_frame(convert(points))
    assert (frame.names, len(frame)) == (points.column_names, len(points))
    assert frame.column("lon") == frame.to_arrow()["lon"] == points["lon"]


def test_a_numeric_column_is_not_copied():
    table = pd.DataFrame({"x": np.arange(5.0)})
    assert np.shares_memory(floats(as_frame(table).column("x")), table["x"].to_numpy())


def test_an_index_of_times_is_the_time_unless_a_column_is():
    table = pd.DataFrame({"x": [1]}, index=pd.to_datetime(["2024-01-01"]))
    assert as_frame(table).names == ["x", "time"]
    assert as_frame(table.rename_axis("t")).names == ["x", "t"]
    assert as_frame(table.assign(timestamp=0)).names == ["x", "timestamp"]


def test_text_that_spells_numbers():
    text = pa.chunked_array([[" 1.5", "NA", "", "-2e1"]], pa.string_view())
    assert require_numbers(text, "x").to_pylist() == [1.5, None, None, -20]
    with pytest.raises(ft.InputError, match=r"'x' must hold numbers.*'52°N'"):
        require_numbers(pa.chunked_array([["1", "52°N"]]), "x")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("tracks.csv", r"fasttraj\.read"),
        (pl.LazyFrame(), "collect"),
        (pa.table([[1], [2]], names=["x", "x"]), "2 columns are called 'x'"),
        (pd.DataFrame({"x": [1, "a"]}), "mixes kinds"),
        (pa.table({"xs": [1]}), "Did you mean 'xs'"),
    ],
    ids=range(5),
)
def test_refusals(table, message):
    with pytest.raises(ft.InputError, match=message):
        as_frame(table).column("x")
