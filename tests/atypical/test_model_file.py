"""A detector's file with a value of the wrong type opens and works, or is refused."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fasttraj as ft
from fasttraj.storage.model_file import Saved, read_model, write_model
from tests.atypical.tracks import table, traffic

DETECTOR = Path(__file__).parent.parent / "models/detector-v1.json"
UNKNOWN = table(traffic(3, seed=1))
NUMBERS, LETTERS = pa.array(range(6)), pa.array("abcdef")


def with_ids(ids, path):
    saved, column, sink = read_model(DETECTOR), pa.table({"id": ids}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, column.schema) as writer:
        writer.write(column)
    learnt = saved.learnt | {"ids": np.frombuffer(sink.getvalue(), np.uint8)}
    write_model(Saved(saved.kind, saved.options, learnt), path)
    return path


@pytest.mark.parametrize(
    "ids",
    [LETTERS.cast(pa.string_view()), LETTERS.dictionary_encode()],
    ids=lambda ids: str(ids.type),
)
def test_ids_in_another_encoding_work(ids, tmp_path):
    verdicts = ft.load(with_ids(ids, tmp_path / "m.json")).classify(pl.from_arrow(UNKNOWN))
    nearest = ft.load(DETECTOR).classify(UNKNOWN)["nearest"]
    assert verdicts["nearest"].to_list() == LETTERS.take(nearest).to_pylist()


@pytest.mark.parametrize(
    "ids",
    [
        pa.nulls(6),
        pa.array([0, None, 2, 3, 4, 5]),
        pa.array([["a"]] * 6, pa.list_(pa.string_view())),
        pa.array([{"a": 1}] * 6),
        pa.array([(1, 1, 1)] * 6, pa.month_day_nano_interval()),
        pa.UnionArray.from_sparse(pa.array([0] * 6, pa.int8()), [NUMBERS]),
        pc.run_end_encode(NUMBERS),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_that_no_fit_gives_are_refused(ids, tmp_path):
    with pytest.raises(ft.InputError, match=r"damaged.*\bids?\b"):
        ft.load(with_ids(ids, tmp_path / "m.json"))


@pytest.mark.parametrize("part", ["options", "learnt"])
def test_each_field_of_another_type_is_refused(part, tmp_path):
    document, path = json.loads(DETECTOR.read_bytes()), tmp_path / "m.json"
    an_array = document["learnt"]["ids"]
    for name, value in document[part].items():
        for wrong in (None, True, "2", 2.5, [], [value], {}, an_array):
            if wrong != value:
                path.write_text(json.dumps(document | {part: document[part] | {name: wrong}}))
                with pytest.raises(ft.InputError, match="damaged"):
                    ft.load(path)
