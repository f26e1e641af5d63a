import json
import subprocess
import sys

import duckdb
import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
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
    return float(ft.summarize(ft.segment(points))["length_m"].to_numpy().sum())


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


def northward(crs, lon=10.0, lat=60.0):
    """A tenth of a degree north and as much east, and its length on the ellipsoid."""
    lons, lats = np.linspace(lon, lon + 0.1, 20), np.linspace(lat, lat + 0.1, 20)
    shapes = geopandas.points_from_xy(lons, lats, np.zeros(20), crs=4979)
    times = (np.arange(20) * 60).astype("M8[s]")
    points = geopandas.GeoDataFrame({"time": times}, geometry=shapes).to_crs(crs)
    return points, pyproj.Geod(ellps="WGS84").line_length(lons, lats)


@pytest.mark.parametrize(
    ("crs", "lon", "lat"),
    [
        *((code, 10, 60) for code in (3395, 3785, 4087, 6933, 4978, 3035, 3413, 8857, 900913)),
        (3031, 179.95, -65),
        (3832, 179.95, 50),
        (2046, 15, -25),  # its axes point west and south
        (27572, 2, 47),  # from the meridian of Paris
        (32633, 40, 5),  # far outside its zone
        ("ESRI:54009", 120, 50),
        ("+proj=merc +lat_ts=30 +units=us-ft +ellps=WGS84", 10, 60),
        ("+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +ellps=WGS84", 10, 60),
    ],
)
def test_lengths_are_right_where_a_projection_stretches(crs, lon, lat):
    points, expected = northward(crs, lon, lat)
    assert length(points) == pytest.approx(expected, rel=0.01)


def test_a_true_projection_stays_planar_and_a_stretched_one_warns_if_forced():
    points, _ = northward(2154, 2, 47)  # its origin lies far to the south
    points.loc[0, "geometry"] = shapely.Point(0, 0)
    with pytest.warns(ft.UnusableRowsWarning):
        assert "start_x" in ft.summarize(points.assign(segment_id=0))
    with pytest.warns(ft.InputWarning, match=r"lon='geometry\.lon'"):
        ft.segment(northward(3395)[0], x="geometry.x", y="geometry.y")


def wkb(points, **how):
    return pa.array(shapely.to_wkb(points.geometry.to_numpy(), **how))


def with_srid(points):
    return points.set_geometry(shapely.set_srid(points.geometry.to_numpy(), points.crs.to_epsg()))


def as_geoarrow(points, crs):
    described = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": crs}
    table = pa.table({"time": points["time"]})
    return table.append_column(pa.field("place", pa.binary(), metadata=described), wkb(points))


class Registered(pa.ExtensionType):
    def __init__(self, crs):
        self.described = json.dumps({"crs": crs}).encode()
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return self.described

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, described):
        return cls(json.loads(described)["crs"])


def registered(points, spell=pyproj.CRS.to_string):
    shapes = Registered(spell(points.crs)).wrap_array(wkb(points))
    return pa.table({"time": points["time"], "geometry": shapes})


def in_parquet_type(points):
    """Only the column's GEOMETRY type declares the system."""
    pq.write_table(registered(points, pyproj.CRS.to_json_dict), "a.parquet", store_schema=False)
    return ft.read("a.parquet")


def in_text(points, values):
    pa.table({"time": points["time"], "geom": values}).to_pandas().to_csv("a.csv", index=False)
    return ft.read("a.csv")


def in_polars(points):
    if not hasattr(pl, "Extension"):
        pytest.skip("this polars drops extension types")
    return pl.DataFrame(points.rename_geometry("place").to_arrow())


FORMS = {
    "code": lambda p: as_geoarrow(p, json.dumps({"crs": p.crs.to_string()})),
    "srid": lambda p: as_geoarrow(p, json.dumps({"crs": str(p.crs.to_epsg())})),
    "wkt2": lambda p: as_geoarrow(p, json.dumps({"crs": p.crs.to_wkt()})),
    "interleaved": lambda p: pa.table(p.to_arrow(geometry_encoding="geoarrow", interleaved=True)),
    "struct": lambda p: pa.table(p.to_arrow(geometry_encoding="geoarrow", interleaved=False)),
    "registered": registered,
    "pandas": lambda p: pd.DataFrame(p),
    "pandas of arrow": lambda p: registered(p).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": in_polars,
    "parquet type": in_parquet_type,
    "ewkb": lambda p: pa.table({"time": p["time"], "geom": wkb(with_srid(p), include_srid=True)}),
    "hex": lambda p: in_text(p, wkb(with_srid(p), include_srid=True, hex=True)),
    "ewkt": lambda p: in_text(p, [f"SRID={p.crs.to_epsg()};{shape.wkt}" for shape in p.geometry]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("crs", "lon", "lat"), [(4326, 9, 60), (2263, -74, 40.7), (3395, 9, 60)])
def test_a_declared_system_is_kept_from_input_to_output(form, crs, lon, lat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, expected = northward(crs, lon, lat)
    table = FORMS[form](points)
    assert length(table) == pytest.approx(expected, rel=0.01)

    ft.write(table, "out.geoparquet")
    back = geopandas.read_parquet("out.geoparquet")
    assert back.crs.equals(points.crs, ignore_axis_order=True)
    assert back.geometry.to_wkb().tolist() == points.geometry.to_wkb().tolist()
    assert set(pq.read_table("out.geoparquet")[back.geometry.name].to_pylist()) == set(
        wkb(points, flavor="iso").to_pylist()
    )
    ft.write(table, "out.geojson")
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert features[0]["geometry"]["coordinates"][:2] == pytest.approx([lon, lat], abs=1e-4)
    for name in ("out.geoparquet", "out.parquet", "out.arrow"):
        ft.write(table, name)
        assert length(ft.read(name)) == pytest.approx(expected, rel=0.01)
        if name.endswith("parquet"):
            assert len(duckdb.read_parquet(name).fetchall()) == 20
    if hasattr(pl, "Extension"):
        assert length(pl.read_parquet("out.geoparquet")) == pytest.approx(expected, rel=0.01)


def test_two_spellings_of_a_system_are_one(tmp_path):
    points, _ = northward(32632)
    for folder, systems in {"a": ("EPSG:4326", "OGC:CRS84"), "b": (32632, points.crs)}.items():
        (tmp_path / folder).mkdir()
        points.to_crs(systems[1]).to_parquet(tmp_path / folder / "1.parquet")
        table = as_geoarrow(points.to_crs(systems[0]), json.dumps({"crs": str(systems[0])}))
        table = pa.Table.from_arrays(
            table.columns, schema=table.schema.set(1, table.field(1).with_name("geometry"))
        )
        pq.write_table(table, tmp_path / folder / "2.parquet")
        assert len(ft.read(tmp_path / folder)) == 40
    with pytest.raises(ft.InputError, match="reference system"):
        ft.read([tmp_path / "a", tmp_path / "b"])


def test_points_in_two_systems_are_refused():
    mixed = ["SRID=4326;POINT(1 2)", "SRID=3857;POINT(1 2)"]
    with pytest.raises(ft.InputError, match="mixes reference systems"):
        ft.segment(pa.table({"time": pa.array([0, 1], pa.timestamp("s")), "geom": mixed}))


def test_only_other_systems_than_wgs_84_need_the_extra(tmp_path):
    for crs in (4326, 32632):
        northward(crs)[0].to_parquet(tmp_path / f"{crs}.parquet")
    program = (
        "import sys; sys.modules['pyproj'] = sys.modules['pyogrio'] = None; import fasttraj as ft\n"
        "ft.segment_files('4326.parquet', 'a.geojson', 'gap', summary='b.geoparquet')\n"
        "ft.write(ft.read('32632.parquet'), 'c.parquet')\n"
        "print('done'); ft.segment(ft.read('c.parquet'))"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert b"done" in done.stdout, done.stderr
    assert b"extra [geo]" in done.stderr
