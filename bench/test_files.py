"""Files through the command line and `read`, beside pyarrow alone. Whole processes are timed."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.csv
import pytest

import fasttraj as ft
from bench.data import real_points

ROWS = 10_000_000
REWRITE = (
    "import sys, pyarrow.csv, pyarrow.parquet;"
    "pyarrow.parquet.write_table(pyarrow.csv.read_csv(sys.argv[1]), sys.argv[2])"
)


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def segment(path):
    python("-m", "fasttraj", "segment", path, "-o", path.with_suffix(".parquet"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Also leaves the kernels compiled."""
    path = tmp_path_factory.mktemp("files") / "small.csv"
    ft.write(real_points(2000), path)
    segment(path)
    return path


@pytest.fixture(scope="module")
def large(small):
    path, points = small.with_name("large.csv"), real_points(ROWS)
    seconds = points["time"].cast(pa.timestamp("s"), safe=False)
    ft.write(points.set_column(points.column_names.index("time"), "time", seconds), path)
    yield path
    for file in path.parent.glob("large.*"):
        file.unlink()


@pytest.mark.benchmark(group="10 million rows, CSV to Parquet")
@pytest.mark.parametrize("tool", ["fasttraj segment", "pyarrow"])
def test_csv_to_parquet(benchmark, large, tool):
    def rewrite(path):
        python("-c", REWRITE, path, path.with_suffix(".parquet"))

    benchmark.pedantic(rewrite if tool == "pyarrow" else segment, [large], rounds=5)


@pytest.mark.benchmark(group="10 million rows, CSV to table")
@pytest.mark.parametrize("read", [ft.read, pyarrow.csv.read_csv], ids=["fasttraj", "pyarrow"])
def test_read_csv(benchmark, large, read):
    assert benchmark.pedantic(lambda: len(read(large)), rounds=3) == ROWS


@pytest.mark.benchmark(group="start-up")
def test_help(benchmark):
    benchmark.pedantic(python, ["-m", "fasttraj", "--help"], rounds=5)


@pytest.mark.benchmark(group="start-up")
def test_small_file(benchmark, small):
    benchmark.pedantic(segment, [small], rounds=5)
