"""Milliseconds for each function through each interface: python -m bench.interfaces [POINTS ...]"""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from os import environ
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

import fasttraj as ft
from bench.data import markdown, real_points, text_ids, with_ids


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


def milliseconds(call: Callable[[], object], points: int) -> str:
    call()
    best = min(timeit.repeat(call, number=1, repeat=200 if points < 10**5 else 3)) * 1000
    return f"{best:.2f}" if best < 10 else f"{best:,.0f}"


def functions(form: str, table: pa.Table) -> dict[str, str]:
    points = FORMS[form](table)
    segmented, detector = ft.segment(points), ft.AtypicalDetector().fit(real_points(200_000))
    calls = {
        "segment": lambda: ft.segment(points),
        "summarize": lambda: ft.summarize(segmented),
        "features": lambda: ft.features(points),
        "evaluate": lambda: ft.evaluate(segmented, label="label"),
        "classify": lambda: detector.classify(points),
    }
    return {f"{len(table):,} points": form} | {
        k: milliseconds(c, len(table)) for k, c in calls.items()
    }


def command(*arguments: object, **environment: str) -> str:
    start = time.perf_counter()
    words = [sys.executable, "-m", "fasttraj", *map(str, arguments), "--quiet"]
    subprocess.run(words, check=True, env=environ | environment)
    return f"{time.perf_counter() - start:.2f} s"


def commands(table: pa.Table, folder: Path) -> dict[str, str]:
    source, out = folder / "in.parquet", folder / "out.parquet"
    ft.write(table, source)
    segment = ("segment", source, "-o", out)
    with tempfile.TemporaryDirectory() as empty:
        first = command(*segment, NUMBA_CACHE_DIR=empty, XDG_CACHE_HOME=empty)
    return {
        "Parquet, points": f"{len(table):,}",
        "segment, first ever": first,
        "segment": command(*segment),
        "with --summary": command(*segment, "--summary", folder / "summary.parquet"),
        "evaluate": command("evaluate", out, "--label", "label"),
    }


def main() -> None:
    rows = []
    for points in map(int, sys.argv[1:] or (1_000, 1_000_000, 20_000_000)):
        table = real_points(points)
        print(markdown([functions(form, table) for form in FORMS]), end="\n\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            rows.append(commands(table, Path(folder)))
    print(markdown(rows))


if __name__ == "__main__":
    main()
