"""What the default method finds."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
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


def test_the_unit_of_length_and_the_axes_do_not_matter():
    table = at_speeds((150, 0), (90, 5), (120, 1.4), (100, 12))
    path = (table["x"].to_numpy() + 1j * table["y"].to_numpy()) * 0.01 * np.exp(1j)
    other = table.set_column(2, "x", [path.real.copy()]).set_column(3, "y", [path.imag.copy()])
    assert starts(ft.segment(other, **PLANAR)) == starts(ft.segment(table)) == [150, 240, 360]


@given(table=wanders(), steps=st.sampled_from([1, 3, 10, 40]), penalty=st.sampled_from([1e-3, 1]))
def test_no_segment_is_shorter_than_min_duration(table, steps, penalty):
    shortest = steps * np.median(np.abs(np.diff(table["time"].cast(pa.int64()), append=0))) / 1e6
    method = ft.TSMF(min_duration=shortest, penalty=penalty, max_gap=None)
    summary = ft.summarize(ft.segment(table, method, **PLANAR), **PLANAR).to_pandas()
    cut = summary[summary.duplicated("trajectory_id", keep=False)]
    assert ((cut.end_time - cut.start_time).dt.total_seconds() >= shortest - 1e-6).all()


def test_min_duration_sets_the_scale():
    table = at_speeds((3000, 1.4), *[(25, 0), (35, 12)] * 60, (3000, 1.4), step=1)
    assert len(starts(ft.segment(table, ft.TSMF(min_duration="15s")))) >= 119
    assert starts(ft.segment(table, ft.TSMF(min_duration="20min"))) == pytest.approx(
        [3000, 6600], abs=70
    )


@pytest.mark.parametrize("offset", [0, 101_325])
def test_an_own_column_is_a_channel_and_its_nulls_are_no_change(offset):
    rng = np.random.default_rng(0)
    depth = offset + np.repeat([5, 40, 5, 40], 150) + rng.normal(size=600)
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
    floors = {
        "fishing": (93.5, 35),
        "geolife_paper": (95, 65),
        "geolife_modes": (90, 60),
        "delivery": (88, 50),
        "creel": (84, 48),
        "geolife_single_mode": (90, 70),
    }
    for name, (harmonic, least_f1) in floors.items():
        table = ft.segment(pq.read_table(data / "segmentation" / f"{name}.parquet"))
        scores = ft.evaluate(table, label="label", truth="true_segment")
        assert 100 * scores.harmonic_mean >= harmonic, name
        assert 100 * scores.segment_f1 >= least_f1, name
