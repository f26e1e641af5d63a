"""Stops and trips from file to file, and their commands."""

import json

import geopandas
import pyarrow.parquet as pq
import pytest

import fasttraj as ft
from fasttraj.cli import main
from tests.pipeline.inputs import assert_same, shuffled
from tests.stays.days import DEPOTS, fleet
from tests.tracks import values

FINDERS = {"stops": ft.stops, "trips": ft.trips, "points": ft.assign_trips}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ft.write(fleet(), "in.parquet")


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize("options", [{}, {"places": DEPOTS, "only_at_places": True}])
def test_files_give_what_the_table_does(grouped, options, spills):
    points = fleet() if grouped else shuffled(fleet())
    pq.write_table(points, "in.parquet", row_group_size=100)
    paths = {name: f"{name}.parquet" for name in FINDERS}
    report = ft.trip_files("in.parquet", **paths, **options)
    assert bool(spills) != grouped
    expected = {name: find(points, **options) for name, find in FINDERS.items()}
    for name, path in paths.items():
        assert_same(pq.read_table(path), expected[name])
    counts = report.trajectories, report.stops, report.trips
    assert counts == (8, len(expected["stops"]), len(expected["trips"]))


@pytest.mark.parametrize(
    ("ending", "crs"),
    [("geojson", 4326), ("geoparquet", 4326), ("geojson", 32632), ("geoparquet", 32632)],
)
def test_shapes_open_in_geopandas_and_a_fleets_places_go_back_in(ending, crs):
    points = fleet().to_pandas()
    shapes = geopandas.points_from_xy(points.pop("lon"), points.pop("lat"), crs=4326)
    geopandas.GeoDataFrame(points, geometry=shapes.to_crs(crs)).to_parquet("in.parquet")
    stops, trips, places = (f"{name}.{ending}" for name in ("stops", "trips", "places"))
    assert main(["stops", "in.parquet", "-o", stops]) == 0
    assert main(["places", stops, "-o", places]) == 0
    assert main(["trips", "in.parquet", "-o", trips, "--places", places]) == 0
    read = geopandas.read_file if ending == "geojson" else geopandas.read_parquet
    stops, trips, places = (read(name).to_crs(32632) for name in (stops, trips, places))
    assert trips.length.tolist() == pytest.approx(trips["length_m"].tolist(), rel=0.01)
    assert places["visits"].sum() == len(stops)
    assert len(places) == trips["destination_place_id"].nunique() == 4
    assert stops.distance(places.union_all()).max() < 10


def test_the_commands_flags(capsys):
    ft.write(DEPOTS, "depots.csv")
    flags = "--radius-m 90 --min-duration 600 --places depots.csv --only-at-places --json"
    assert main(f"trips in.parquet -o trips.parquet --points points.csv {flags}".split()) == 0
    expected = ft.trips(fleet(), radius_m=90, min_duration=600, places=DEPOTS, only_at_places=True)
    assert pq.read_table("trips.parquet").to_pylist() == expected.to_pylist()
    assert json.loads(capsys.readouterr().out)["trips"] == len(expected)
    assert ft.read("points.csv").column_names[-2:] == ["stop_id", "trip_id"]


def test_no_output_replaces_the_places(capsys):
    ft.write(DEPOTS, "depots.csv")
    assert main(["stops", "in.parquet", "-o", "depots.csv", "--places", "depots.csv"]) == 2
    assert "also an input" in capsys.readouterr().err


def test_spds_summary_says_which_segments_are_stops():
    assert (
        main(
            [
                "segment",
                "in.parquet",
                "-o",
                "out.csv",
                "--method",
                "spd",
                "--summary",
                "summary.csv",
            ]
        )
        == 0
    )
    assert set(values(ft.read("summary.csv"), "is_stop")) == {True, False}
