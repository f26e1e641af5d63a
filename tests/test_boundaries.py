from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import fasttraj as ft
from fasttraj.cli import main
from fasttraj.tuning import true_scale_s
from tests.tracks import PLANAR, track


def table(ids, times, found, labels):
    points = track(np.arange(len(ids)), np.zeros(len(ids)), segment_id=found, label=labels)
    points = points.set_column(0, "trajectory_id", [ids])
    return points.set_column(points.column_names.index("time"), "time", [times.astype("M8[s]")])


ROW = st.tuples(st.integers(0, 2), st.integers(1, 5), st.booleans(), st.booleans())


@given(rows=st.lists(ROW, min_size=1, max_size=40), tolerance=st.integers(0, 8))
def test_boundaries_are_paired_as_the_best_assignment_would(rows, tolerance):
    ids, steps, cuts, labels = map(np.array, zip(*sorted(rows, key=lambda r: r[0]), strict=True))
    times, is_within = steps.cumsum(), np.diff(ids, prepend=-1) == 0
    found, true = cuts & is_within, np.diff(labels, prepend=False) & is_within
    is_near = abs(times[found, None] - times[true]) <= tolerance
    is_near &= ids[found, None] == ids[true]
    pairs = is_near[linear_sum_assignment(is_near, maximize=True)].sum()
    boundaries = found.sum() + true.sum()

    points = table(ids, times, cuts.cumsum(), labels)[::-1]
    scores = ft.evaluate(points, label="label", tolerance=tolerance, **PLANAR)
    assert scores.boundary_f1 == pytest.approx(2 * pairs / boundaries if boundaries else 1)


@pytest.mark.parametrize(("late", "expected"), [(6, 1), (8, 0)])
def test_the_automatic_tolerance_is_a_tenth_of_the_scale_plus_a_step(late, expected):
    times = np.arange(0, 80, 2)
    points = table(np.zeros(40, int), times, times >= 40 + late, times >= 40)
    assert true_scale_s(points, label="label", **PLANAR) == 38 + 2
    assert ft.evaluate(points, label="label", tolerance="auto", **PLANAR).boundary_f1 == expected


def test_it_is_a_score_only_with_a_tolerance(points, tmp_path, capsys):
    found = ft.segment(points, ft.Behaviours.fit(points, n=3))
    plain, timed = (ft.evaluate(found, label="label", tolerance=each) for each in (None, "1min"))
    assert plain.boundary_f1 is None
    assert "boundary_f1" not in asdict(plain)
    assert timed.figures() == {**plain.figures(), "boundary_f1": timed.boundary_f1}

    ft.write(found, tmp_path / "found.parquet")
    for command in ("evaluate", "compare --segment segment_id --method gap"):
        flags = [str(tmp_path / "found.parquet"), "--label", "label", "--tolerance", "1min"]
        assert main([*command.split(), *flags, "--json"]) == 0
        assert f'"boundary_f1": {timed.boundary_f1}' in capsys.readouterr().out


def test_it_can_be_tuned_for(points):
    def score(method):
        return ft.evaluate(ft.segment(points, method), label="label", tolerance="auto").boundary_f1

    best = ft.tune(points, "spd", label="label", score="boundary_f1", budget=20)
    assert score(best) > score("spd")
