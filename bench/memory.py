"""Peak memory of `segment` above its input: python -m bench.memory (Linux)"""

import multiprocessing
import re
import tempfile
from pathlib import Path

import pyarrow as pa

import fasttraj as ft
from bench.data import SHAPES, markdown, one_track, real_points


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def bytes_a_point(path: Path) -> float:
    """In a fresh process, on a mapped file, so that no freed memory is there to be reused."""
    table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    table.validate(full=True)
    for column in table.columns:
        for buffer in filter(None, column.chunk(0).buffers()):
            max(memoryview(buffer)[::4096])  # makes the pages resident
    ft.segment(table[:5000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    ft.segment(table)
    return (resident("VmHWM") - before) / len(table)


def main() -> None:
    points, rows = real_points(10_000_000).select(["trajectory_id", "time", "lon", "lat"]), []
    sparse = {"one track, a fix a minute": lambda table: one_track(table, 60)}
    for shape, reshape in (SHAPES | sparse).items():
        with (
            tempfile.TemporaryDirectory() as folder,
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            table, path = reshape(points).combine_chunks(), Path(folder, "points.arrow")
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write(table)
            rows.append(
                {
                    "10 million points": shape,
                    "bytes a point": f"{pool.apply(bytes_a_point, [path]):.1f}",
                }
            )
    print(markdown(rows))


if __name__ == "__main__":
    main()
