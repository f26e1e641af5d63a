"""Median milliseconds of each function through each interface.

python -m bench.interfaces [POINTS ...]
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from os import environ
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import fasttraj as ft
from bench.data import markdown, real_points, text_ids, with_ids
from bench.timing import median_seconds


def dictionary_ids(table: pa.Table) -> pa.Table:
    return with_ids(table, pc.dictionary_encode(text_ids(table)["trajectory_id"]))


FORMS: dict[str, Callable[[pa.Table], object]] = {
    "pyarrow, integer ids": lambda table: table,
    "pyarrow, text ids": text_ids,
    "pyarrow, dictionary ids": dictionary_ids,
    "pyarrow, text ids, in chunks": lambda t: pa.Table.from_batches(
        text_ids(t).to_batches(max(len(t) // 200, 250))
    ),
    "pandas, integer ids": lambda table: table.to_pandas(),
    "pandas, text ids": lambda table: text_ids(table).to_pandas(),
    "pandas, categorical ids": lambda table: dictionary_ids(table).to_pandas(),
    "polars, integer ids": pl.from_arrow,
    "polars, text ids": lambda table: pl.from_arrow(text_ids(table)),
    "polars, categorical ids": lambda table: pl.from_arrow(dictionary_ids(table)),
}


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.2f}" if seconds < 0.01 else f"{seconds * 1000:,.0f}"


def functions(form: str, table: pa.Table, detector: ft.AtypicalDetector) -> dict[str, str]:
    points = FORMS[form](table)
    segmented = ft.segment(points)
    calls = {
        "segment": lambda: ft.segment(points),
        "summarize": lambda: ft.summarize(segmented),
        "features": lambda: ft.features(points),
        "evaluate": lambda: ft.evaluate(segmented, label="label"),
        "classify": lambda: detector.classify(points),
    }
    seconds = median_seconds(calls, rounds=201 if len(table) < 10**5 else 3)
    return {f"{len(table):,} points": form} | {k: milliseconds(s) for k, s in seconds.items()}


def command(*arguments: object, **environment: str) -> Callable[[], object]:
    words = [sys.executable, "-m", "fasttraj", *map(str, arguments), "--quiet"]
    return lambda: subprocess.run(words, check=True, env=environ | environment)


def commands(table: pa.Table, folder: Path) -> dict[str, str]:
    source, out, empty = folder / "in.parquet", folder / "out.parquet", str(folder / "cache")
    ft.write(table, source)
    segment = ("segment", source, "-o", out)
    cold = {"segment, first ever": command(*segment, NUMBA_CACHE_DIR=empty, XDG_CACHE_HOME=empty)}
    warm = {
        "segment": command(*segment),
        "with --summary": command(*segment, "--summary", folder / "summary.parquet"),
        "evaluate": command("evaluate", out, "--label", "label"),
    }
    seconds = median_seconds(cold, rounds=1, warm_up=False) | median_seconds(warm, rounds=3)
    return {"Parquet, points": f"{len(table):,}"} | {k: f"{s:.2f} s" for k, s in seconds.items()}


def main() -> None:
    rows, detector = [], ft.AtypicalDetector().fit(real_points(200_000))
    for points in map(int, sys.argv[1:] or (1_000, 1_000_000, 20_000_000)):
        table = real_points(points)
        forms = [functions(form, table, detector) for form in FORMS]
        print(markdown(forms), end="\n\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            rows.append(commands(table, Path(folder)))
    print(markdown(rows))


if __name__ == "__main__":
    main()
