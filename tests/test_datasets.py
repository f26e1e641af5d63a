import hashlib
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq
import pytest

from datasets.__main__ import main
from datasets.fetch import CATALOGUE, DOWNLOADS

FILES = {
    "a.txt": b"tid;sid;latitude;longitude;time;label\n2;1;1.5;3;2004-01-01 00:10:00;STOP\n"
    b"2;0;1;3;2004-01-01 00:00:00;MOVE\n",
    "b.txt": b"tid;sid;latitude;longitude;time;label\n10;1;5;6;2004-02-01 00:00:00;STOP\n",
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder laid out like the repository, and a catalogue entry to match it."""
    (tmp_path / "mirror" / "fishing").mkdir(parents=True)
    for name, content in FILES.items():
        (tmp_path / "mirror" / "fishing" / name).write_bytes(content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setitem(DOWNLOADS["fishing"], "files", checksums)
    return tmp_path / "mirror"


@pytest.fixture(params=["folder", "server"])
def source(request, mirror, monkeypatch):
    if request.param == "folder":
        yield str(mirror)
        return
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=mirror)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def fetch_fishing(folder, source):
    return main([str(folder), "--only", "fishing", "--source", source])


def test_a_download_is_prepared_credited_and_not_repeated(source, mirror, tmp_path, capsys):
    assert fetch_fishing(tmp_path / "data", source) == 0
    assert "Soares" in capsys.readouterr().out
    table = pq.read_table(tmp_path / "data" / "segmentation" / "fishing.parquet")
    assert table.drop_columns(["time", "lon"]).to_pydict() == {
        "trajectory_id": ["10", "2", "2"],
        "lat": [5, 1, 1.5],
        "label": ["fishing", "not_fishing", "fishing"],
        "true_segment": [0, 1, 2],
    }
    shutil.rmtree(mirror / "fishing")
    assert fetch_fishing(tmp_path / "data", source) == 0


@pytest.mark.parametrize("fault", ["Cannot get", "checksum"])
def test_a_failure_leaves_only_whole_files_and_resumes(source, mirror, tmp_path, capsys, fault):
    second, data = mirror / "fishing" / "b.txt", tmp_path / "data"
    second.unlink()
    if fault == "checksum":
        second.write_bytes(FILES["b.txt"][:-5])
    assert fetch_fishing(data, source) == 2
    assert re.search(f"{fault}.*again.*--source", capsys.readouterr().err)
    assert [path.name for path in data.rglob("*") if path.is_file()] == ["a.txt"]

    second.write_bytes(FILES["b.txt"])
    (data / "paper" / "fishing" / "a.txt").write_bytes(b"damaged since")
    assert fetch_fishing(data, source) == 0
    assert (data / "paper" / "fishing" / "a.txt").read_bytes() == FILES["a.txt"]


def test_every_set_has_its_origin_licence_and_credit():
    for entry in CATALOGUE["sets"].values():
        assert all(entry[key] for key in ("about", "origin", "licence", "credit"))
        assert all(
            re.fullmatch("[0-9a-f]{64}", digest) for digest in entry.get("files", {}).values()
        )


def test_the_real_files_give_the_sets_that_we_measure_on(data, tmp_path):
    for entry in DOWNLOADS.values():
        (tmp_path / entry["folder"]).symlink_to(data / "paper" / entry["folder"].lower())
    assert main([str(tmp_path / "data"), "--source", str(tmp_path)]) == 0
    for name in DOWNLOADS:
        ours, theirs = (f / "segmentation" / f"{name}.parquet" for f in (tmp_path / "data", data))
        assert pq.read_table(ours).equals(pq.read_table(theirs))
