"""Each way to write a fleet's points gives the summary of the plain way, in every engine."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import fasttraj as ft
from fasttraj.cli import main
from fasttraj.pipeline import source

ROWS = 600
TOTALS = ["points", "duration_s", "length_m", "start_lon", "start_lat"]


@pytest.fixture
def fleet():
    """Three vehicles in turn, each every two minutes, through midnight and a change of clocks."""
    step, id = np.divmod(np.arange(ROWS), 3)
    time = datetime(2024, 10, 26, 21, tzinfo=UTC) + pd.to_timedelta(2 * step, "min")
    lon = (-120 - id - 0.001 * step.clip(50, 150)).round(5)
    return pd.DataFrame({"id": id, "time": time, "lon": lon, "lat": -33.5})


def hemispheres(fleet):
    return fleet.assign(lon=-fleet.lon, lat=-fleet.lat, NS="S", EW="W"), {}


def letters(fleet):
    return fleet.assign(lon=(-fleet.lon).astype(str) + "W", lat="33.5S"), {}


def one_column(fleet):
    place = "-33.5," + fleet.lon.astype(str)
    return fleet[["id", "time"]].assign(place=place), {"position": "place"}


def clock_digits(fleet):
    written = fleet.time.dt.strftime
    return fleet.assign(date=written("%Y%m%d").astype(int), time=written("%H%M%S").astype(int)), {}


def stamp_digits(fleet):
    return fleet.assign(time=fleet.time.dt.strftime("%Y%m%d%H%M%S").astype(int)), {}


def local_times(fleet):
    local = fleet.time.dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    return fleet.assign(time=local), {"time_zone": "Europe/Berlin"}


def local_dates_and_clocks(fleet):
    table, keywords = local_times(fleet)
    written = table.time.dt.strftime
    return table.assign(date=written("%d.%m.%Y"), time=written("%H:%M")), keywords


def no_time(fleet):
    return fleet.drop(columns="time"), {"time": None, "time_unit": "2min"}


def two_studies(fleet):
    names = {"individual-local-identifier": fleet.id % 2, "study-name": fleet.id // 2}
    return fleet.drop(columns="id").assign(**names), {}


def totals(points, **keywords):
    return ft.summarize(ft.segment(points, **keywords), **keywords).select(TOTALS).to_pydict()


@pytest.mark.parametrize(
    "rewrite",
    [
        hemispheres, letters, one_column, clock_digits, stamp_digits, local_times,
        local_dates_and_clocks, no_time, two_studies,
    ],
)  # fmt: skip
def test_every_engine_reads_it_alike(fleet, rewrite, tmp_path, monkeypatch):
    expected = ft.summarize(ft.segment(fleet))[TOTALS].to_dict("list")
    table, keywords = rewrite(fleet)
    in_memory = ft.summarize(ft.segment(table, **keywords), **keywords)
    assert in_memory[TOTALS].to_dict("list") == expected

    table.to_csv(tmp_path / "in.csv", index=False)
    table.to_parquet(tmp_path / "in.parquet")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]
    for format in ("csv", "parquet"):
        path, summary = tmp_path / f"in.{format}", tmp_path / "summary.parquet"
        assert totals(ft.read(path, **keywords), **keywords) == expected
        for part_rows in (ROWS, 50):  # whole, and by way of the disk
            monkeypatch.setattr(source, "PART_ROWS", part_rows)
            outputs = ["-o", str(tmp_path / f"out.{format}"), "--summary", str(summary)]
            assert main(["segment", str(path), *outputs, *flags]) == 0
            assert ft.read(summary).select(TOTALS).to_pydict() == expected
