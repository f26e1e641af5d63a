import pytest

from fasttraj.errors import InputError
from fasttraj.storage.addresses import is_remote, local_path, locate, public_name
from tests.s3 import bucket  # noqa: F401


def test_a_file_address_is_a_local_path(tmp_path):
    path = tmp_path / "São Paulo #1.csv"
    assert local_path(path.as_uri()) == local_path(path) == path
    assert locate(path.as_uri())[1] == path.as_posix()
    assert not is_remote(path.as_uri())


def test_a_public_name_has_no_login_or_options():
    assert public_name("s3://me:secret@b/day=1/a?.csv?region=x") == "s3://b/day=1/a?.csv"
    assert public_name("a?b=c.csv") == "a?b=c.csv"


def test_a_key_is_taken_as_written(bucket):  # noqa: F811
    key = "day=1/São Paulo #1 100%.csv"
    filesystem, path = locate(f"{bucket}/{key}?region=us-east-1")
    assert path == f"{bucket.removeprefix('s3://')}/{key}"
    with filesystem.open_output_stream(path) as stream:
        stream.write(b"abc")
    assert filesystem.get_file_info(path).size == 3


def test_an_unknown_option_is_named(bucket):  # noqa: F811
    with pytest.raises(InputError, match=r"Cannot reach s3://\S+/a.csv: .*colour"):
        locate(f"{bucket}/a.csv?colour=red")
