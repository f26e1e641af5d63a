import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fasttraj as ft
from fasttraj import synthetic
from fasttraj.cli import main
from fasttraj.methods.behaviours import sample
from fasttraj.methods.behaviours.model import Mixtures
from fasttraj.signals.channels import Channels
from tests.tracks import PLANAR, at_speeds, starts, values, wanders

NAMES = ["rest", "walk", "drive"]


@pytest.fixture(scope="module")
def training():
    return synthetic.tracks(20, 800, seed=5)


@pytest.fixture(scope="module")
def at_sea():
    boats = [at_speeds(*[(60, 1.2), (30, 5)] * 4, step=60, noise=4, seed=k, id=k) for k in range(5)]
    return ft.Behaviours.fit(pa.concat_tables(boats), n=2)


def test_behaviours_are_ordered_by_speed_and_mean_the_same_on_new_tracks(training, points):
    behaviours = ft.Behaviours.fit(training, n=3)
    found = ft.segment(points, behaviours)
    assert (
        np.mean(
            [
                b == NAMES.index(n)
                for b, n in zip(values(found, "behaviour"), values(found, "label"), strict=True)
            ]
        )
        > 0.97
    )
    assert values(behaviours.describe(), "speed_mps") == pytest.approx(
        [0.1, 1.4, 11], rel=0.15, abs=0.1
    )
    assert set(values(ft.summarize(found), "behaviour")) == {0, 1, 2}


@pytest.mark.parametrize("rename", [str, NAMES.index, lambda name: name == "drive"])
def test_labels_name_the_behaviours(training, points, rename, tmp_path):
    labels = [
        None if k % 50 == 0 else rename(name) for k, name in enumerate(values(training, "label"))
    ]
    ft.Behaviours.fit(training.set_column(4, "label", [labels]), label="label").save(
        tmp_path / "m.json"
    )
    found = ft.segment(points.to_pandas(), ft.load(tmp_path / "m.json"))
    assert (found.behaviour.astype(object) == found.label.map(rename)).mean() > 0.97


def test_what_fits_no_behaviour_is_null(at_sea):
    table = at_speeds((80, 0), (80, 1.2), (80, 5), (80, 60), step=60, noise=3)
    summary = ft.summarize(ft.segment(table, at_sea))
    assert values(summary, "behaviour") == [None, 0, 1, None]
    assert values(summary, "points") == pytest.approx([80] * 4, abs=2)
    assert values(ft.segment(table[:1], at_sea), "behaviour") == [None]


def test_a_spell_under_min_duration_does_not_name_what_follows(at_sea):
    table = at_speeds((100, 1.2), (8, 5), (100, 1.2), (100, 5), step=60, noise=3)
    assert starts(ft.segment(table, at_sea)) == [100, 108, 208]
    found = ft.segment(table, at_sea.replace(min_duration="30min"))
    assert (starts(found), values(ft.summarize(found), "behaviour")) == ([208], [0, 1])


@given(table=wanders(), minutes=st.sampled_from([1, 20, 600]))
def test_segments_last_min_duration_and_differ_from_their_neighbours(at_sea, table, minutes):
    method = at_sea.replace(min_duration=60 * minutes, max_gap=None, penalty=0.1)
    summary = ft.summarize(ft.segment(table, method, **PLANAR), **PLANAR).to_pandas()
    cut = summary[summary.duplicated("trajectory_id", keep=False)].fillna({"behaviour": -1})
    assert ((cut.end_time - cut.start_time).dt.total_seconds() >= 60 * minutes).all()
    assert (cut.groupby("trajectory_id").behaviour.diff() != 0).all()


def test_an_own_column_can_tell_behaviours_apart():
    rng = np.random.default_rng(0)
    load = np.tile(np.repeat([80.0, 20.0], 100), 4) + rng.normal(0, 4, 800)
    table = at_speeds((800, 2), load=pa.array(load, mask=rng.random(800) < 0.1))
    behaviours = ft.Behaviours.fit(table, n=2, channels="load")
    assert starts(ft.segment(table, behaviours)) == pytest.approx(range(100, 800, 100), abs=3)
    assert sorted(values(behaviours.describe(), "median_load")) == pytest.approx([20, 80], abs=2)
    with pytest.raises(ft.InputError, match="Fit them again"):
        behaviours.replace(channels=())


def test_the_sample_is_bounded_seeded_and_blind_to_row_order(training, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_POINTS", 6000)
    monkeypatch.setattr(sample, "_WINDOW_POINTS", 600)
    assert len(sample.sample_tracks(sample.Tracks(training, {}), 0)) == 6000
    shuffled = training.take(np.random.default_rng(0).permutation(len(training)))
    assert ft.Behaviours.fit(shuffled, n=2) == ft.Behaviours.fit(training, n=2, threads=1)
    assert ft.Behaviours.fit(training, n=2, seed=1).model != ft.Behaviours.fit(training, n=2).model


@given(seed=st.integers(0, 999))
def test_a_cell_costs_what_its_behaviour_s_best_gaussian_charges(seed):
    rng = np.random.default_rng(seed)
    channels = Channels(rng.normal(size=(4, 50)).astype("f4"), rng.random((2, 50), "f4"))
    m = Mixtures(
        np.array([1, 0, 1]), -rng.random(3), rng.normal(size=(3, 4)), rng.random((3, 4)) + 0.05
    )
    misfit = np.minimum((channels.values - m.mean[..., None]) ** 2 / m.variance[..., None] / 2, 12)
    nats = (channels.weights[[0, 0, 0, 1]] * (misfit + np.log(m.variance)[..., None] / 2)).sum(
        axis=1
    )
    nats -= m.log_share[:, None] * channels.weights[0]
    np.testing.assert_allclose(
        m.costs(channels, 2), [nats[1], np.minimum(nats[0], nats[2])], atol=1e-4
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: ft.Behaviours.fit(t), "either n="),
        (lambda t: ft.Behaviours.fit(t, n=2, label="label"), "either n="),
        (lambda t: ft.Behaviours.fit(t, n=99), "from 1 to 32"),
        (lambda t: ft.Behaviours.fit(t, label="lon"), "different labels"),
        (lambda t: ft.Behaviours.fit(t[:0], n=2), "no motion"),
        (lambda t: ft.Behaviours.fit(at_speeds((300, 2), noise=0), n=3), "do not show 3"),
        (lambda t: ft.segment(t, ft.Behaviours()), "learnt first"),
        (lambda t: ft.segment(t, "behaviours"), "Behaviours.fit"),
    ],
)
def test_mistakes_are_named(points, call, cause):
    with pytest.raises(ft.InputError, match=cause):
        call(points)


def test_a_damaged_file_is_refused(at_sea, tmp_path):
    at_sea.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    for key in document["learnt"]:
        for bad in ([[1.0]], [7, 9, 9], "text", -1):
            path.write_text(json.dumps(document | {"learnt": document["learnt"] | {key: bad}}))
            with pytest.raises(ft.InputError, match="damaged"):
                ft.load(path)


def test_tune_may_choose_behaviours(training):
    tuned = ft.tune(training, ft.Behaviours(), label="label", budget=4, folds=2)
    assert ft.evaluate(ft.segment(training, tuned), label="label").segment_f1 > 0.95


def test_from_the_command_line(training, tmp_path, capsys):
    source, model, out = (str(tmp_path / name) for name in ("in.parquet", "m.json", "out.csv"))
    pq.write_table(training, source)
    assert main(["behaviours", source, "--label", "label", "-o", model, "--json"]) == 0
    assert [row["behaviour"] for row in json.loads(capsys.readouterr().out)] == NAMES
    assert main(["segment", source, "--model", model, "-o", out]) == 0
    assert set(values(ft.read(out), "behaviour")) >= set(NAMES)
    assert main(["behaviours", source, "-n", "2", "-o", source]) == 2


def test_two_behaviours_agree_with_the_delivery_labels(data):
    table = pq.read_table(data / "segmentation/delivery.parquet")
    found = ft.segment(table, ft.Behaviours.fit(table, n=2))
    pairs = zip(values(found, "behaviour"), values(found, "label"), strict=True)
    assert np.mean([pair in ((0, "OnFoot"), (1, "Driving")) for pair in pairs]) >= 0.85


def test_behaviours_saved_in_format_1_still_name_the_segments():
    behaviours = ft.load(Path(__file__).parent / "models" / "behaviours-v1.json")
    table = at_speeds((100, 1.4), (100, 11), (100, 0), step=5, noise=1)
    assert values(ft.summarize(ft.segment(table, behaviours)), "behaviour") == [
        "walk",
        "drive",
        "rest",
    ]
