"""Spark beside Spark alone."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fasttraj as ft
from bench.data import real_points
from tests.test_spark import session

SPARK_TRAJECTORIES, SPARK_POINTS_EACH = 20_000, 100


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    points = real_points(SPARK_TRAJECTORIES * SPARK_POINTS_EACH).select(["time", "lon", "lat"])
    points = points.append_column("track_id", pa.array(np.arange(len(points)) // SPARK_POINTS_EACH))
    path = tmp_path_factory.mktemp("spark") / "points.parquet"
    pq.write_table(points, path, row_group_size=1 << 18)
    ft.segment(points)
    with session(f"local[{os.cpu_count()}]") as spark:
        for tests_only in (
            "adaptive.enabled",
            "execution.arrow.maxRecordsPerBatch",
            "shuffle.partitions",
        ):
            spark.conf.unset(f"spark.sql.{tests_only}")
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        yield spark.read.parquet(str(path))


@pytest.mark.benchmark(group="Spark, 20,000 trajectories")
@pytest.mark.parametrize("how", ["fasttraj.spark", "pass-through", "applyInArrow"])
def test_spark(benchmark, frame, how):
    import fasttraj.spark

    result = fasttraj.spark.segment(frame)
    if how == "pass-through":
        shuffled = frame.repartition("track_id").sortWithinPartitions("track_id")
        result = shuffled.mapInArrow(lambda batches: batches, frame.schema)
    elif how == "applyInArrow":
        each = frame.groupBy("track_id")
        result = each.applyInArrow(lambda table: ft.segment(table, threads=1), result.schema)
    write = result.write.format("noop").mode("overwrite").save
    slow = how == "applyInArrow"
    benchmark.pedantic(write, rounds=1 if slow else 7, warmup_rounds=0 if slow else 3)
