import pickle

import pytest

import fasttraj as ft
from fasttraj.errors import FilePath, Keyword, Row, advice

ERROR = ft.InputError(
    FilePath("a.csv"), ": 'see row 3' at ", Row(1200), ". ", advice("Give {time} or {id}.", id=None)
)


def test_an_error_keeps_rows_keywords_and_paths_as_data():
    assert str(ERROR) == "a.csv: 'see row 3' at row 1,200. Give time= or id=None."
    assert (ERROR.rows, ERROR.paths) == ([1200], ["a.csv"])
    assert ERROR.keywords == [Keyword("time"), Keyword("id", None)]


def test_an_error_crosses_processes_whole():
    copy = pickle.loads(pickle.dumps(ERROR))
    assert (type(copy), copy.parts, copy.args) == (ft.InputError, ERROR.parts, (str(ERROR),))


def test_renumbering_leaves_the_users_text_alone():
    assert "'see row 3' at row 2,200." in str(ERROR.renumbered(lambda row: row + 1000))


def test_a_cell_that_names_a_row_is_quoted_as_it_is(points):
    bad = points.slice(500).set_column(2, "lon", [["see row 3"] * (len(points) - 500)])
    good = points[:500].set_column(2, "lon", points["lon"][:500].cast("string"))
    with pytest.raises(ft.InputError, match="'see row 3'"):
        ft.segment_batches([good, bad]).read_all()
