import pyarrow as pa
import pytest

from fasttraj import InputError
from fasttraj.tables.columns import find_columns
from fasttraj.tables.frames import as_frame

TIMES = pa.array([0, 1, 2, 3], pa.timestamp("s"))
POINTS = {"time": TIMES, "lon": [1.0] * 4, "lat": [2.0] * 4}


def find(columns, *, needs_time=True, values_seen=True, **given):
    frame = as_frame(pa.table(columns))
    return find_columns(frame, given, needs_time=needs_time, values_seen=values_seen)


@pytest.mark.parametrize(
    "names",
    [
        ("MMSI", "# Timestamp", "Longitude", "Latitude"),
        ("mmsi", "base_date_time", "LON", "LAT"),
        ("individual.local.identifier", "timestamp", "location-long", "location-lat"),
        ("Track ID", "Time (UTC)", "Longitude [deg]", "lat_deg"),
        ("ID", "ais_pos_timestamp", "lng", "gpsLatitude"),
        ("icao24", "t", "decimalLongitude", "decimalLatitude"),
        ("DeployID", "tracked_at", "LONGITUDE E/W", "LATITUDE N/S"),
        ("imei", "event_time", "lon", "lat"),
        ("PTT", "UTC", "lon", "lat"),
    ],
)
def test_usual_names(names):
    decoys = {"ETA": TIMES, "event-id": [1, 2, 3, 4], "start_timestamp": TIMES}
    found = find(decoys | dict(zip(names, [[7] * 4, *POINTS.values()], strict=True)))
    assert found.keywords() == dict(zip(("id", "time", "lon", "lat"), names, strict=True))


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ({"id": [5, 3, 9, 1]}, None),
        ({"id": [1, 1, 2, 2]}, "id"),
        ({"id": [1, 2, 3, 4], "trip_id": [1, 1, 2, 2]}, "trip_id"),
        ({"mmsi": [1, 2, 3, 4]}, "mmsi"),
        ({"Ptt": [1] * 4, "DeployID": [1, 1, 2, 2]}, "DeployID"),
        ({"Ptt": [1] * 4, "DeployID": [None] * 4}, "Ptt"),
        ({"track_id": [1, 2, 1, None], "animal_id": ["b", "a", "b", None]}, "track_id"),
        ({"user_id": [1, 1, 1, 1], "id": [1] * 4, "trajectory_id": [1, 1, 2, 2]}, "trajectory_id"),
    ],
)
def test_which_column_is_the_id(ids, expected):
    assert find(ids | POINTS).id == expected


@pytest.mark.parametrize("other", ["vehicle_id", "id"])
def test_ids_that_group_differently_are_asked_about(other):
    columns = {"trip_id": [1, 1, 2, 2], other: [1, 1, 1, 1]} | POINTS
    with pytest.raises(InputError, match=f"'trip_id' and '{other}' could each be the id"):
        find(columns)
    assert find(columns, id=other).id == other
    assert find(columns, id=None).id is None


def test_an_id_for_each_point_is_asked_about():
    columns = {"id": [f"fix-{i}" for i in range(50)], "lon": [0] * 50, "lat": [0] * 50}
    with pytest.raises(InputError, match="differs in nearly every row"):
        find(columns, needs_time=False)


def test_x_and_y_that_could_be_degrees_are_asked_about():
    small = {"time": TIMES, "x": [1, 2, 3, float("inf")], "y": [1, 2, 3, 4]}
    with pytest.raises(InputError, match="degrees or planar"):
        find(small)
    assert not find(small, x="x", y="y").geographic
    assert find(small, lon="x", lat="y").geographic
    assert not find(small | {"y": [1, 2, 400, 4]}).geographic


def test_a_part_of_the_input_settles_no_doubt():
    with pytest.raises(InputError, match="degrees or planar"):
        find({"time": TIMES, "x": [1e6] * 4, "y": [1e6] * 4}, values_seen=False)
    with pytest.raises(InputError, match="could each be the id"):
        find({"trip_id": [1] * 4, "user_id": [1] * 4} | POINTS, values_seen=False)


def test_keywords_choose_the_same_columns_again():
    columns = POINTS | {"Date": ["1/2/2024"] * 4, "time": ["10:00"] * 4}
    found = find(columns, date_order="dmy")
    assert str(found) == "id=None, time=time, lon=lon, lat=lat, date=Date"
    assert find(columns, values_seen=False, **found.keywords()) == found


def test_two_time_columns():
    assert find(POINTS | {"timestamp": TIMES}).time == "time"
    assert find(POINTS | {"timestamp": TIMES, "time": ["10:00"] * 4}).time == "timestamp"
    with pytest.raises(InputError, match="could each be the time"):
        find(POINTS | {"timestamp": TIMES[::-1]})


def test_dates_beside_a_time_of_day_with_an_unusual_name():
    with pytest.raises(InputError, match="time='Uhrzeit'"):
        find({"date": ["2024-01-01"], "Uhrzeit": ["10:00"], "lon": [1], "lat": [1]})


def test_frames_are_the_time_only_if_one_is_needed():
    columns = {"frame": [1], "lon": [1], "lat": [1]}
    assert (find(columns).time, find(columns, needs_time=False).time) == ("frame", None)


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        ({"time": TIMES}, {}, "no coordinates among the columns: time"),
        ({"lon": [1], "lat": [1]}, {}, "no time column"),
        (POINTS, {"lon": "lon", "y": "lat"}, "not both"),
        (POINTS, {"lng": "lon"}, "no keyword 'lng'"),
    ],
)
def test_refusals(columns, given, message):
    with pytest.raises(InputError, match=message):
        find(columns, **given)


def test_movebank_names_count_within_their_study():
    name, study = "individual-local-identifier", "study-name"
    columns = POINTS | {name: ["F1"] * 4, study: ["a"] * 4}
    assert find(columns).id == name
    assert find(columns | {study: [*"aabb"]}).id == (name, study)
    assert find_columns(as_frame(pa.table(columns)), {}, whole=False).id == (name, study)


@pytest.mark.parametrize("given", [{}, {"time": "hour", "time_unit": "1h"}])
def test_dates_beside_hours_are_asked_about(given):
    columns = {"date": ["2024-01-01"] * 3 + ["2024-01-02"], "hour": [6, 12, 18, 0]}
    with pytest.raises(InputError, match="date='date'"):
        find(columns | {"lon": [1] * 4, "lat": [1] * 4}, **given)


def test_a_count_that_starts_again_with_each_trajectory_needs_no_date():
    columns = {"trip_id": [1, 1, 1, 2], "date": ["2024-01-01"] * 3 + ["2024-01-02"]}
    assert find(POINTS | columns | {"time": [0, 1, 2, 0]}, time_unit="s").date is None


def test_a_clock_that_is_called_seconds_is_asked_about():
    columns = POINTS | {"date": ["2024-01-01"] * 4, "time": [105958, 105959, 110000, 110001]}
    with pytest.raises(InputError, match="digits of a clock"):
        find(columns, time_unit="s")
    assert find(columns, time_unit=1).date is None
    assert find(columns, time_unit="HHMMSS").date == "date"
