"""A damaged file is read or refused with an `InputError`; nothing else may happen."""

import gzip
import io
import os
import random
import zipfile
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

import fasttraj as ft
from fasttraj import synthetic
from fasttraj.io import scan
from tests.io.test_delimited import SAME
from tests.io.test_reading import GPX, PLT

ROUNDS = int(os.environ.get("FASTTRAJ_FUZZ_ROUNDS", "150"))
INSERTS = [
    *(bytes([byte]) for byte in b',;\t|" \n\r#.-+:/0TZe<>&\0\xff'),
    *b"NA 9999 1e999 \xef\xbb\xbf \xc2\xa0 .123456789 +25:00 \xd9\xa3 id time date PM x".split(),
]


def originals(name, tmp_path):
    texts = [text.encode() for text in SAME.values()]
    if name.endswith(("parquet", "arrow", "arrows")):
        ft.write(synthetic.tracks(2, 5), tmp_path / name)
        return [(tmp_path / name).read_bytes()]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        for number in range(2):
            members.writestr(zipfile.ZipInfo(f"{number}.csv"), texts[number], zipfile.ZIP_DEFLATED)
    return {
        "a.csv": [*texts, b"date,time,lon,lat\n13.01.24,1:02 pm,1,2\n", b"1 2 3.5 4\n2 2 3 4\n"],
        "a.csv.gz": [gzip.compress(texts[0], mtime=0)],
        "a.zip": [archive.getvalue()],
        "a.gpx": [GPX.encode()],
        "a.plt": [PLT.encode()],
    }[name]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        new = rng.choice([*INSERTS, *(rng.randbytes(1) for _ in range(8))])
        content[at : at + rng.choice([0, len(new), len(new), len(new), 20])] = new
    return bytes(content)


def test_a_damaged_column_name(saved, tmp_path):
    (content,) = originals("a.arrow", tmp_path)
    with pytest.raises(ft.InputError, match="cannot be read"):
        ft.read(saved(content.replace(b"label", b"lab\xffl"), "a.arrow"))


def test_a_damaged_time_zone(saved, tmp_path):
    (content,) = originals("a.arrow", tmp_path)
    with pytest.raises(ft.InputError, match="U#C"):
        ft.write(ft.read(saved(content.replace(b"UTC", b"U#C"), "a.arrow")), tmp_path / "a.csv")


def test_a_damaged_length(saved, tmp_path):
    ft.write(pa.table({"x": np.zeros(1234)}), tmp_path / "a.arrows")
    size, huge = ((count * 8).to_bytes(8, "little") for count in (1234, 1 << 50))
    with pytest.raises(ft.InputError, match="cannot be read"):
        ft.read(saved((tmp_path / "a.arrows").read_bytes().replace(size, huge), "a.arrows"))


@pytest.mark.filterwarnings("ignore::fasttraj.UnusableRowsWarning")
@pytest.mark.parametrize(
    "name",
    ["a.csv", "a.csv.gz", "a.zip", "a.gpx", "a.plt", "a.geoparquet", "a.arrow", "a.arrows"],
)
def test_damaged_files(saved, tmp_path, small_blocks, name):
    rng, contents, outcomes = random.Random(0), originals(name, tmp_path), set()
    for _ in range(ROUNDS * (4 if name == "a.csv" else 1)):
        path, table = saved(damaged(rng.choice(contents), rng), name), None
        with suppress(ft.InputError):
            table = ft.segment(ft.read(path), "gap")
            ft.write(table, tmp_path / "out.csv")
        outcomes.add(table is None)
        if table is not None:
            as_written = ft.segment(scan(path, verbatim=True), "gap")
            assert scan(path).read_all().schema == ft.read(path).schema
            assert as_written["segment_id"] == table["segment_id"]
    assert True in outcomes
