"""Where a file is: at a path, or at an s3://, gs:// or file:// address."""

import os
import re
from pathlib import Path
from typing import Any

from fasttraj.errors import FilePath, InputError

PathLike = str | os.PathLike[str]

# A key is taken as written, with its spaces and its globs. Only `?name=value` ends it.
_REMOTE = re.compile(
    r"(?P<scheme>s3|gs|gcs)://(?P<login>[^/]*@)?(?P<bucket>[^/?]*)(?P<key>.*?)"
    r"(?P<options>\?[a-z_]+=.*)?",
    re.DOTALL,
)


def is_remote(address: PathLike) -> bool:
    return bool(_REMOTE.fullmatch(str(address)))


def public_name(address: PathLike) -> str:
    """The address without its login and options: what a message shows and a format is read from."""
    remote = _REMOTE.fullmatch(str(address))
    return remote.expand(r"\g<scheme>://\g<bucket>\g<key>") if remote else os.fspath(address)


def local_path(address: PathLike) -> Path:
    """The path that a name or a file:// address stands for."""
    if str(address).startswith("file://"):
        from urllib.request import url2pathname  # slow to import

        return Path(url2pathname(str(address).removeprefix("file://").removeprefix("localhost")))
    return Path(address).expanduser()


def locate(address: PathLike) -> tuple[Any, str]:
    """The `pyarrow.fs` filesystem that holds an address, and the path within it."""
    from pyarrow import fs  # loads the clouds' libraries

    if not (remote := _REMOTE.fullmatch(str(address))):
        return fs.LocalFileSystem(), local_path(address).absolute().as_posix()
    try:
        filesystem, bucket = fs.FileSystem.from_uri(
            remote.expand(r"\g<scheme>://\g<login>\g<bucket>\g<options>")
        )
    except (OSError, ValueError) as error:
        cause = str(error).replace(remote["login"] or "", "")
        raise InputError("Cannot reach ", FilePath(public_name(address)), f": {cause}") from None
    return filesystem, bucket + remote["key"].rstrip("/")
