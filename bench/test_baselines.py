"""The baselines beside fastmob's stop splitter, and on the shapes that make searches quadratic."""

import functools

import numpy as np
import pyarrow as pa
import pytest

import fasttraj as ft
from bench.data import folder, labelled, real_points
from bench.timing import FASTMOB_COLUMNS, timed
from fasttraj.methods.baselines.sws_errors import KERNELS

STOP = {"radius_m": 200, "min_duration": "20min"}
METHODS = {
    "spd": ft.SPD(**STOP),
    "cbsmot": ft.CBSMoT(),
    **{f"sws-{kernel}": ft.SWS(kernel=kernel) for kernel in KERNELS},
    "tsmf-paper": ft.TSMFPaper(),
}
needs_data = pytest.mark.skipif(not folder(), reason="needs real data: set FASTTRAJ_DATA")


@functools.cache
def points():
    return real_points(10_000_000).select(["trajectory_id", "time", "lon", "lat"])


@pytest.mark.benchmark(group="baselines, 10 million points")
def test_fastmob_stop(benchmark):
    segment = pytest.importorskip("fastmob.preprocessing").segment
    stop = {"stop_radius_km": 0.2, "minutes_for_a_stop": 20}
    assert len(timed(benchmark, segment, points(), "stop", **FASTMOB_COLUMNS, **stop)) == len(
        points()
    )


@pytest.mark.benchmark(group="baselines, 10 million points")
@pytest.mark.parametrize("name", METHODS)
def test_segment(benchmark, name):
    assert timed(benchmark, ft.segment, points(), METHODS[name])["segment_id"].null_count == 0


@needs_data
@pytest.mark.benchmark(group="grasp-uts")
@pytest.mark.parametrize("name", ["fishing", "geolife_modes"])
def test_grasp_uts(benchmark, name):
    assert timed(benchmark, ft.segment, labelled(name), "grasp-uts")["segment_id"].null_count == 0


@needs_data
@pytest.mark.benchmark(group="tune, geolife_modes")
@pytest.mark.parametrize("name", ["spd", "cbsmot", "sws"])
def test_tune(benchmark, name):
    keywords = {"label": "label", "truth": "true_segment"}
    assert benchmark.pedantic(ft.tune, (labelled("geolife_modes"), name), keywords).name == name


# Positions as complex numbers, for a radius of 1 and a time `t` counted in shortest stops.
SHAPES = {
    "jitter": lambda t, rng: 0.49 * rng.random(len(t)) * np.exp(7j * rng.random(len(t))),
    "drift": lambda t, rng: 1.001 * t,
    "circling": lambda t, rng: np.exp(2j * np.pi * t),
    "tight circling": lambda t, rng: 0.5001 * np.exp(2j * np.pi * t),
    "ring": lambda t, rng: 0.500001 * np.exp(2j * np.pi * rng.random(len(t))),
    "outliers": lambda t, rng: rng.normal(0, 0.05, len(t)) + 2 * (np.diff(t // 0.9, prepend=0)),
}


@pytest.mark.parametrize("count", [250_000, 1_000_000])
@pytest.mark.parametrize("name", ["spd", "cbsmot", "tsmf-paper"])
@pytest.mark.parametrize("shape", SHAPES)
def test_hard_shapes(benchmark, shape, name, count):
    """A stop must last a tenth of the track, so that a plain search would be quadratic."""
    benchmark.group = f"one track: {shape}"
    position = SHAPES[shape](np.linspace(0, 10, count), np.random.default_rng(0)) + 0j
    track = pa.table({"t": np.arange(count), "x": position.real.copy(), "y": position.imag.copy()})
    method = {
        "spd": ft.SPD(radius_m=1, min_duration=count / 10, repair=False),
        "cbsmot": ft.CBSMoT(eps_m=0.49, min_duration=count / 10, repair=False),
        "tsmf-paper": ft.TSMFPaper(threshold=1, min_duration=0),
    }[name]
    found = timed(benchmark, ft.segment, track, method, rounds=1, x="x", y="y", time_unit="s")
    assert found["segment_id"].null_count == 0
