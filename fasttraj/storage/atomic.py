"""Writing files whole or not at all, on disk or in an object store."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from fasttraj.errors import FilePath, InputError
from fasttraj.storage.addresses import PathLike, is_remote, local_path, locate, public_name

_PRIVATE, _USUAL = 0o600, 0o666
_UPLOAD_BYTES = 1 << 26


def cannot_write(path: PathLike, cause: str) -> InputError:
    return InputError("Cannot write ", FilePath(public_name(path)), f": {cause}")


def real_path(path: PathLike) -> Path:
    """The local file that a name leads to, through any links."""
    return Path(os.path.realpath(local_path(path)))


def check_writable(path: PathLike) -> None:
    (_check_remote if is_remote(path) else _check_local)(path)


def _check_local(path: PathLike) -> None:
    target = real_path(path)
    if not target.parent.is_dir():
        raise cannot_write(path, f"there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise cannot_write(path, "it is not a regular file. Give a file name.")
    if not os.access(target.parent, os.W_OK):
        raise cannot_write(path, "its folder is read-only.")


def _check_remote(address: PathLike) -> None:
    from pyarrow.fs import FileType

    filesystem, path = locate(address)
    bucket = path.partition("/")[0]
    with suppress(OSError):  # a login may be good for only a part of the bucket
        if filesystem.get_file_info(bucket).type == FileType.NotFound:
            raise cannot_write(address, f"there is no bucket {bucket}.")
    try:
        found = filesystem.get_file_info(path)
    except (OSError, ValueError) as error:
        raise cannot_write(address, str(error)) from None
    if found.type == FileType.Directory:
        raise cannot_write(address, "it is a folder. Give a file name.")


def folder_for_drafts(path: PathLike, temp_dir: PathLike | None = None) -> Path:
    """Beside a local file, since the system's temporary folder is often small or in memory."""
    if temp_dir:
        return local_path(temp_dir)
    return Path(tempfile.gettempdir()) if is_remote(path) else real_path(path).parent


@contextmanager
def atomic_path(path: PathLike, temp_dir: PathLike | None = None) -> Iterator[Path]:
    """A hidden, local draft to write to, which becomes `path` once the block has succeeded.

    The draft of a remote file waits in `temp_dir`. Arrow cannot abandon an upload, so it begins
    only when there is a whole file to send.
    """
    check_writable(path)
    target = None if is_remote(path) else real_path(path)
    # The draft has the ending of the name given, from which libraries choose a format.
    name = f".{secrets.token_hex(4)}.partial.{PurePath(public_name(path)).name[-50:]}"
    draft = folder_for_drafts(path, None if target else temp_dir) / name
    try:
        draft.touch(_USUAL if target and not target.exists() else _PRIVATE, exist_ok=False)
        yield draft
        if target is None:
            # In this thread, Ctrl-C would close the stream and so publish a part of the file.
            with ThreadPoolExecutor(1, "fasttraj") as thread:
                thread.submit(_upload, draft, path).result()
            return
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _upload(draft: Path, address: PathLike) -> None:
    filesystem, path = locate(address)
    # Arrow's `copy_files` would not report a part that failed.
    with draft.open("rb") as source, filesystem.open_output_stream(path, None) as target:
        while block := source.read(_UPLOAD_BYTES):
            target.write(block)
            target.flush()  # or the whole file would queue in memory
