"""What the timing benchmarks share."""

FASTMOB_COLUMNS = {
    "uid_col": "trajectory_id",
    "datetime_col": "time",
    "lng_col": "lon",
    "lat_col": "lat",
}


def timed(benchmark, function, *arguments, rounds=7, **keywords):
    return benchmark.pedantic(function, arguments, keywords, rounds=rounds, warmup_rounds=1)
