"""Untidy inputs that the tests of files, streams and Spark share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj import synthetic


def untidy(count=12, points=200, seed=3):
    """Grouped tracks with text ids, in which some rows lack an id, a time or a position."""
    table = synthetic.tracks(count, points, seed)
    rng = np.random.default_rng(seed)
    ids = pc.binary_join_element_wise("v", table["trajectory_id"].cast(pa.string()), "")
    table = table.set_column(0, "trajectory_id", ids)
    for name in ("trajectory_id", "time", "lat"):
        column = pc.if_else(rng.random(len(table)) < 0.02, None, table[name])
        table = table.set_column(table.column_names.index(name), name, column)
    return table.append_column("row", pa.array(np.arange(len(table))))


def shuffled(table, seed=0):
    return table.take(np.random.default_rng(seed).permutation(len(table)))


def decoded(table):
    """Without dictionaries, whose order is an accident of how a table was cut."""
    fields = [
        (field.name, field.type.value_type if pa.types.is_dictionary(field.type) else field.type)
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def assert_same(table, expected):
    assert table.schema.names == expected.schema.names
    assert table.schema.types == expected.schema.types
    for name in table.column_names:
        assert table[name].to_pylist() == expected[name].to_pylist(), name
