import pytest

import fasttraj as ft
from fasttraj.errors import InputWarning

POINTS = "".join(
    f'<trkpt lat="1" lon="2.{i}"><ele>5</ele><time>2024-01-01T10:00:0{i}Z</time></trkpt>\n'
    for i in range(3)
)
END = "</trkseg></trk></gpx>"
GPX = f'<?xml version="1.0" encoding="UTF-8"?><gpx><trk><name>Été</name><trkseg>{POINTS}{END}'


@pytest.fixture
def clean(saved):
    return ft.read(saved(GPX, "a.gpx"))


@pytest.mark.parametrize("start", ["\r\n  ", "\ufeff", "\ufeff\n"])
def test_blanks_before_the_declaration(saved, clean, start):
    assert ft.read(saved(start + GPX, "a.gpx")) == clean


@pytest.mark.parametrize(
    "end", ["", "</trks", '<trkpt lat="1" lon="2.9"><ele>5</ele><ti', "\0" * 99]
)
def test_a_file_that_was_never_closed(saved, clean, end):
    with pytest.warns(InputWarning, match="never closed"):
        assert ft.read(saved(GPX.replace(END, end), "a.gpx")) == clean


def test_encodings(saved, clean):
    for name in ("ISO-8859-1", "UTF-16"):
        assert ft.read(saved(GPX.replace("UTF-8", name).encode(name), "a.gpx")) == clean
    mislabelled = saved(GPX.encode("cp1252"), "a.gpx")
    with pytest.raises(ft.InputError, match="encoding='cp1252'"):
        ft.read(mislabelled)
    assert ft.read(mislabelled, encoding="cp1252") == clean
    plt = "title\n" * 6 + "39.9,116.3,0,492,39744.1,2008-10-23,02:53:04\n"
    assert len(ft.read(saved(plt.encode("utf-16"), "a.plt"), encoding="utf-16")) == 1


def test_an_extension_never_stands_for_the_points_own_values(saved, clean):
    names = ("time", "ele", "lat", "timestamp")
    extensions = "".join(f"<e:{name}>99</e:{name}>" for name in names)
    text = GPX.replace("<ele>", f"<extensions>{extensions}</extensions><ele>")
    table = ft.read(saved(text, "a.gpx"))
    assert table.select(clean.column_names) == clean
    assert [table[f"{name}_extension"][0].as_py() for name in names] == [99] * 4


def test_damage_within_the_file_is_refused(saved):
    with pytest.raises(ft.InputError, match="not well-formed"):
        ft.read(saved(GPX.replace("</ele>", "</time>", 1), "a.gpx"))
