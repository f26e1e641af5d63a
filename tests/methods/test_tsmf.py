"""What the default method finds."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fasttraj as ft
from fasttraj import synthetic
from tests.tracks import PLANAR, at_speeds, starts, track, values, wanders


def f1(table, method="tsmf"):
    return ft.evaluate(ft.segment(table, method), label="label", truth="true_segment").segment_f1


@pytest.mark.parametrize("step", [0.04, 1, 10, 3600])
def test_plain_changes_are_found_to_the_fix_at_any_sampling_rate(step):
    table = at_speeds(
        (200, 0), (200, 1.4), (200, 12), (200, 0), step=step, noise=0.05 * min(step, 10)
    )
    assert starts(ft.segment(table)) == pytest.approx([200, 400, 600], abs=2)


def test_short_recurring_spells_are_found():
    table = at_speeds(*[(30, 0.4), (6, 3)] * 10, step=60, noise=2)
    assert starts(ft.segment(table)) == sorted([*range(30, 360, 36), *range(36, 360, 36)])


def test_a_change_of_turning_alone_is_found():
    heading = (np.random.default_rng(0).normal(size=400) * np.repeat([0.03, 1.0], 200)).cumsum()
    path = 200 * np.exp(1j * heading).cumsum()
    table = track(np.arange(400) * 60, path.real, path.imag)
    assert starts(ft.segment(table)) == pytest.approx([200], abs=4)
    assert starts(ft.segment(table, ft.TSMF(turn_weight=0))) == []


@pytest.mark.parametrize("count", [10, 100, 50_000])
@pytest.mark.parametrize(("speed", "noise"), [(0, 0), (0, 3), (5, 0), (5, 3)])
def test_a_uniform_track_stays_whole(count, speed, noise):
    assert starts(ft.segment(at_speeds((count, speed), noise=noise))) == []


@pytest.mark.parametrize("unit", [1e-9, 0.01, 1e9])
def test_the_unit_of_length_and_the_axes_do_not_matter(unit):
    table = at_speeds((150, 0), (90, 5), (120, 1.4), (100, 12))
    path = (table["x"].to_numpy() + 1j * table["y"].to_numpy()) * unit * np.exp(1j)
    other = table.set_column(2, "x", [path.real.copy()]).set_column(3, "y", [path.imag.copy()])
    assert starts(ft.segment(other, **PLANAR)) == starts(ft.segment(table)) == [150, 240, 360]


@given(table=wanders(), steps=st.sampled_from([1, 3, 10, 40]), penalty=st.sampled_from([1e-3, 1]))
def test_no_segment_is_shorter_than_min_duration(table, steps, penalty):
    shortest = steps * np.median(np.abs(np.diff(table["time"].cast(pa.int64()), append=0))) / 1e6
    method = ft.TSMF(min_duration=shortest, penalty=penalty, max_gap=None)
    summary = ft.summarize(ft.segment(table, method, **PLANAR), **PLANAR).to_pandas()
    cut = summary[summary.duplicated("trajectory_id", keep=False)]
    assert ((cut.end_time - cut.start_time).dt.total_seconds() >= shortest - 1e-6).all()


def test_the_scale_says_which_changes_matter():
    table = at_speeds((3000, 1.4), *[(25, 0), (35, 12)] * 60, (3000, 1.4), step=1)
    assert len(starts(ft.segment(table, ft.TSMF(scale="30s")))) >= 119
    assert len(starts(ft.segment(table, ft.TSMF(min_duration="15s")))) >= 119
    assert starts(ft.segment(table, ft.TSMF(scale="1h"))) == pytest.approx([3000, 6600], abs=70)


@pytest.mark.parametrize(
    ("count", "step", "scale"),
    [(9000, 1, 1000), (900, 60, 1000), (900, 3600, 14400), (9000, 0.002, 0.12), (61, 5, 100)],
)
def test_the_automatic_scale_is_shown_and_can_be_given_again(count, step, scale):
    table = at_speeds((count // 2, 1), (count - count // 2, 5), step=step, noise=0.1 * step)
    found = ft.segment(table, details=True)
    assert set(values(found, "scale_s")) == {found["scale_s"][0].as_py()}
    assert found["scale_s"][0].as_py() == pytest.approx(scale)
    assert found.equals(ft.segment(table, ft.TSMF(scale=found["scale_s"][0].as_py()), details=True))


def test_three_recurring_behaviours_are_told_apart():
    rng = np.random.default_rng(0)
    sizes, kinds = rng.integers(6, 14, 45), rng.integers(1, 3, 45).cumsum() % 3
    table = at_speeds(*zip(sizes, np.array([0, 2, 5])[kinds], strict=True), step=600, noise=10)
    assert starts(ft.segment(table)) == pytest.approx(sizes.cumsum()[:-1], abs=1)


def test_halts_are_found_where_the_logger_skips_them():
    table = at_speeds(*[(40, 8), (30, 0)] * 10, (40, 8), step=1, noise=0.1)
    second = np.arange(len(table)) % 70
    found = ft.segment(table.filter((second < 40) | (second == 69)), ft.TSMF(scale="40s"))
    assert ft.summarize(found)["duration_s"].to_pylist() == [39, *[30, 40] * 10]


@pytest.mark.parametrize("step", [1, 10, 60])
def test_resting_differs_from_walking_beside_a_drive(step):
    size = 1200 // step
    table = at_speeds((size, 1.4), (size, 12), (size, 0), (size, 1.4), step=step, noise=3)
    assert starts(ft.segment(table)) == pytest.approx([size, 2 * size, 3 * size], abs=30 / step + 1)


def test_circling_left_differs_from_circling_right():
    noise = np.random.default_rng(0).normal(size=600)
    path = 10 * np.exp(1j * (np.repeat([0.2, -0.2] * 3, 100) + 0.03 * noise).cumsum()).cumsum()
    found = ft.segment(track(np.arange(600), path.real, path.imag), ft.TSMF(scale=100), **PLANAR)
    assert starts(found) == pytest.approx(range(100, 600, 100), abs=4)


def on_the_earth(table, decimals=9):
    lon, lat = 10 + table["x"].to_numpy() / 63_780, 55 + table["y"].to_numpy() / 111_195
    table = table.drop_columns(["x", "y"])
    return table.append_column("lon", [lon.round(decimals)]).append_column(
        "lat", [lat.round(decimals)]
    )


TRIP = [(120, 1.4), (120, 12), (120, 0), (120, 1.4), (120, 12)]


@given(
    seed=st.integers(0, 99),
    trouble=st.sampled_from([(60_000, 0), (360, 240), (8000, 30)]),
    is_first=st.booleans(),
)
@settings(max_examples=20)
def test_a_long_stay_or_a_flight_leaves_the_cuts_of_a_trip(seed, trouble, is_first):
    spells = [trouble, *TRIP] if is_first else [*TRIP, trouble]
    found = ft.segment(on_the_earth(at_speeds(*spells, noise=1, seed=seed)))
    assert starts(found) == pytest.approx(np.cumsum([size for size, _ in spells[:-1]]), abs=3)


@given(seed=st.integers(0, 999))
@settings(max_examples=20)
def test_a_trip_is_cut_after_a_week_parked_as_it_is_alone(seed):
    table = at_speeds(*[(30, 3), (12, 5)] * 4, (30, 9), (10_080, 0), step=60, noise=3, seed=seed)
    assert starts(ft.segment(table)) == [*starts(ft.segment(table[:198])), 198]


@given(seed=st.integers(0, 99), trim=st.integers(1, 500), scale=st.sampled_from([300, 1500]))
@settings(max_examples=15)
def test_with_a_scale_trimming_changes_only_the_cuts_nearby(seed, trim, scale):
    table, method = synthetic.tracks(1, 40_000, seed), ft.TSMF(scale=scale, max_gap=None)
    reach = 40 * scale // 5

    def far_from_the_ends(cuts):
        return [cut for cut in cuts if trim + reach < cut < len(table) - trim - reach]

    whole = far_from_the_ends(starts(ft.segment(table, method)))
    trimmed = trim + np.array(starts(ft.segment(table[trim:-trim], method)))
    assert far_from_the_ends(trimmed.tolist()) == whole != []


@pytest.mark.parametrize("place", [on_the_earth, lambda table: table], ids=["Earth", "plane"])
@pytest.mark.parametrize("slow", [30, 180, 600])
def test_a_mooring_is_not_cut_where_its_sampling_rate_changes(place, slow):
    second = np.arange(8 * 3600)
    table = at_speeds((len(second), 0), step=1, noise=3)
    table = table.filter((second // 7200 % 2 == 0) | (second % slow == 0))
    assert starts(ft.segment(place(table))) == []


@pytest.mark.parametrize("step", [1, 10, 60])
def test_rounded_positions_make_no_cuts_and_hide_none(step):
    count = 3 * 3600 // step
    heading = 0.02 * np.sqrt(step) * np.random.default_rng(0).normal(size=2 * count).cumsum()
    path = (np.repeat([1.4, 10], count) * step * np.exp(1j * heading)).cumsum()
    table = on_the_earth(track(np.arange(2 * count) * step, path.real, path.imag), decimals=3)
    assert starts(ft.segment(table)) == pytest.approx([count], abs=120 / step)


def test_the_steps_of_a_coarse_grid_are_travel():
    table = on_the_earth(at_speeds((7200, 6), step=1, noise=0), decimals=2)
    summary = ft.summarize(ft.segment(table))
    assert summary["length_m"].to_pylist() == [pytest.approx(43_200, rel=0.02)]


def test_a_near_jump_is_no_burst_of_speed():
    table = on_the_earth(at_speeds((600, 1.4), (600, 4), step=2, noise=0.1))
    jumped = table["lat"].to_numpy() + 0.02 * (np.arange(1200) >= 300)
    found = ft.segment(table.set_column(3, "lat", [jumped]))
    assert starts(found) == pytest.approx([600], abs=2)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (101_325, 1), (1e9, 1), (0, 1e-9)])
def test_an_own_column_is_a_channel_and_its_nulls_are_no_change(offset, unit):
    rng = np.random.default_rng(0)
    depth = offset + unit * (np.repeat([5, 40, 5, 40], 150) + rng.normal(size=600))
    missing = rng.random(600) < 0.2
    missing[30:110] = True
    table = at_speeds(
        (600, 2), depth=pa.array(depth, mask=missing), empty=pa.nulls(600, pa.float64())
    )
    assert starts(ft.segment(table)) == starts(ft.segment(table, ft.TSMF(channels="empty"))) == []
    found = starts(ft.segment(table, ft.TSMF(channels=["depth", "empty"])))
    assert found == pytest.approx([150, 300, 450], abs=3)
    with pytest.raises(ft.InputError, match="'deep'"):
        ft.segment(table, ft.TSMF(channels="deep"))


def test_details_tell_where_and_how_strongly():
    result = ft.segment(at_speeds((200, 1.4), (200, 12)), details=True)
    assert values(result, "cut_reason")[199:201] == ["start", "change"]
    assert values(result, "cut_strength")[199] is None
    assert values(result, "cut_strength")[200] > 0
    assert np.nanargmin(result["change_score"].to_numpy()) == pytest.approx(200, abs=3)


def test_generated_tracks_are_mostly_right():
    assert f1(synthetic.tracks(40, seed=9)) > 0.9


def test_accuracy_on_the_labelled_sets(data):
    scales = {
        "fishing": 63_600, "geolife_paper": 925, "geolife_modes": 702, "delivery": 59, "creel": 300,
        "trawlers": 3675, "terns": 60, "gaze": 0.038, "bees": 1.37,
    }  # fmt: skip
    tables = {name: pq.read_table(data / "segmentation" / f"{name}.parquet") for name in scales}
    assert np.mean([f1(tables[name], ft.TSMF(scale=scales[name])) for name in scales]) >= 0.6
    automatic = {name: f1(table) for name, table in tables.items()}
    assert np.mean(list(automatic.values())) >= 0.5
    assert automatic["geolife_modes"] >= 0.6
    assert automatic["trawlers"] >= 0.5
    assert f1(pq.read_table(data / "segmentation" / "geolife_single_mode.parquet")) >= 0.65
