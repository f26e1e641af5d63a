"""Tracks that stay and travel, in metres east and north as complex numbers."""

import numpy as np
import pyarrow as pa

from tests.tracks import placed

METRES_PER_DEGREE = 111_195
HOME, WORK, SHOP = 0j, 9000 + 0j, 9000 + 6000j


def route(*waypoints, step=60, noise=5.0, seed=0):
    """The times and positions of steady motion through (seconds, position) waypoints."""
    times, spots = zip(*waypoints, strict=True)
    seconds = np.arange(times[0], times[-1] + 1, step)
    jitter = np.random.default_rng(seed).normal(0, noise, (len(seconds), 2)) @ [1, 1j]
    return seconds, np.interp(seconds, times, np.array(spots, complex)) + jitter


def day(*spots, stay=3600, travel=600, **how):
    """An hour at each spot, with ten minutes between."""
    starts = np.arange(len(spots)) * (stay + travel)
    ends = (
        (time, spot)
        for start, spot in zip(starts, spots, strict=True)
        for time in (start, start + stay)
    )
    return route(*ends, **how)


def fleet(count=8):
    """Vans that go from home to work or the shop and back. Each starts later than the last."""
    rounds = [(HOME, WORK, HOME), (WORK, SHOP, HOME, WORK), (SHOP, 20_000j * 1.5, SHOP)]
    days = (day(*rounds[van % 3], travel=1200, seed=van) for van in range(count))
    table = pa.concat_tables(
        placed(seconds[van % 2 * 65 :] + 60 * van, metres[van % 2 * 65 :], id=van)
        for van, (seconds, metres) in enumerate(days)
    )
    return table.set_column(1, "time", table["time"].cast(pa.timestamp("us", "UTC")))


def spots(*metres, **columns):
    metres = np.array(metres, complex) / METRES_PER_DEGREE
    return pa.table({"lon": 10 + metres.real, "lat": metres.imag, **columns})


def positions(table):
    return (table["lon"].to_numpy() - 10 + 1j * table["lat"].to_numpy()) * METRES_PER_DEGREE


def spans(table):
    """Each row's start and end, in seconds."""
    ends = (table[name].cast(pa.int64()).to_numpy() / 1e6 for name in ("start_time", "end_time"))
    return list(zip(*(each.tolist() for each in ends), strict=True))


DEPOTS = spots(HOME, WORK, name=["home", "work"], radius_m=[300.0, 500.0])
