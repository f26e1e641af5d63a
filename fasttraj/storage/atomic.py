"""Writing a file whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fasttraj.errors import InputError
from fasttraj.storage.addresses import PathLike


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A hidden path to write to, which takes the name `path` once the block has succeeded."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    # The name keeps its ending, from which libraries choose a format.
    draft = target.with_name(f".{secrets.token_hex(4)}.partial.{target.name[-100:]}")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except InputError as error:
        error.args = (str(error).replace(str(draft), str(path)),)
        raise
    finally:
        draft.unlink(missing_ok=True)
