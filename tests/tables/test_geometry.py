import geopandas
import numpy as np
import pyarrow as pa
import pytest
import shapely

import fasttraj as ft
from fasttraj.tables.geometry import decode_points


@pytest.fixture
def walk():
    """About a kilometre east, in New York."""
    shapes = geopandas.points_from_xy(np.linspace(-74, -73.988, 20), [40.7] * 20, crs=4326)
    return geopandas.GeoDataFrame(
        {"time": np.arange(20).astype("M8[m]").astype("M8[s]")}, geometry=shapes
    )


def length(points):
    return float(np.sum(ft.summarize(ft.segment(points))["length_m"]))


def test_a_geodataframe_comes_back_as_one(walk):
    walk = walk.rename_geometry("place").set_index("time")
    segmented = ft.segment(walk)
    assert isinstance(segmented, geopandas.GeoDataFrame)
    assert segmented.crs == walk.crs
    assert segmented.drop(columns="segment_id").equals(walk)


@pytest.mark.parametrize(
    "crs",
    ["EPSG:4269", "EPSG:32618", "EPSG:2263", "EPSG:3857", "EPSG:4807", "EPSG:2263+6360"],
    ids=["degrees", "metres", "feet", "web mercator", "grads", "with height"],
)
@pytest.mark.parametrize("form", ["frame", "WKB", "geoarrow", "arrow stream"])
def test_lengths_are_metres_in_any_reference_system(walk, tmp_path, crs, form):
    points = walk.to_crs(crs)
    if form == "arrow stream":
        points = points.to_arrow()
    elif form != "frame":
        points.to_parquet(tmp_path / "a.parquet", geometry_encoding=form)
        points = ft.read(tmp_path / "a.parquet")
    assert length(points) == pytest.approx(1012, rel=0.005)


def test_without_a_reference_system_degrees_are_not_assumed(walk):
    unknown = walk.set_crs(None, allow_override=True)
    with pytest.raises(ft.InputError, match=r"lon='geometry\.x'"):
        ft.segment(unknown)
    assert len(ft.segment(unknown, lon="geometry.x", lat="geometry.y")) == 20


def test_missing_and_empty_points_are_unusable(walk):
    walk.loc[:1, "geometry"] = [None, shapely.Point()]
    with pytest.warns(ft.UnusableRowsWarning, match="2 with no valid position"):
        ft.segment(walk)


def test_other_shapes_give_way_to_columns(walk):
    areas = walk.set_geometry(geopandas.GeoSeries([shapely.box(0, 0, 1, 1)] * 20, crs=4326))
    with pytest.raises(ft.InputError, match="other than points"):
        ft.segment(areas)
    assert length(areas.assign(lon=walk.geometry.x, lat=walk.geometry.y)) == length(walk)


def test_every_flavour_of_wkb_and_wkt():
    point = shapely.set_srid(shapely.Point(1.5, -2, 9), 4326)
    flavours = [
        {"output_dimension": 2},
        {"byte_order": 0},
        {"flavor": "iso"},
        {"include_srid": True},
    ]
    binary = [None, *(shapely.to_wkb(point, **flavour) for flavour in flavours)]
    text = ["POINT EMPTY", "POINT (1.5 -2)", "point(1.5 -2)", point.wkt, " POINT ( 1.5  -2 ) "]
    for values in (binary, text):
        x, y = decode_points(pa.chunked_array([values[:1] + values])[1:], "geometry")
        np.testing.assert_array_equal([x, y], [[np.nan] + [1.5] * 4, [np.nan] + [-2] * 4])


@pytest.mark.parametrize(
    "geo", ["{", "[]", '{"primary_column": "g", "columns": {"g": {"crs": 4}}}']
)
def test_a_damaged_description(geo):
    with pytest.raises(ft.InputError, match="damaged"):
        ft.segment(pa.table({"g": [b""]}, metadata={"geo": geo}))
