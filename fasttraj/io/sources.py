"""Which files an input stands for, what format each has, and opening them."""

import glob
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from fasttraj.errors import FilePath, InputError
from fasttraj.storage.atomic import PathLike

Inputs = PathLike | Iterable[PathLike]
File = Path | zipfile.Path

FORMATS = {
    suffix: format
    for format, suffixes in {
        "parquet": ".parquet .pq .parq .geoparquet",
        "arrow": ".arrow .feather .ipc .arrows",
        "text": ".csv .tsv .txt .tab .psv .dat",
        "gpx": ".gpx",
        "geolife": ".plt",
        "zip": ".zip",
        "geojson": ".geojson",
    }.items()
    for suffix in suffixes.split()
}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_NOT_DATA = re.compile(r"(?i)[._]|(readme|licen[cs]e|citation)\b")


def _name(file: File | PathLike) -> PurePath:
    return PurePath(file.name if isinstance(file, zipfile.Path) else file)


def codec_of(file: File | PathLike) -> str | None:
    return _CODECS.get(_name(file).suffix.lower())


def suffix_of(file: File | PathLike) -> str:
    """The ending that tells the format, which is the last but one of a compressed file."""
    name = _name(file)
    return PurePath(name.stem if codec_of(file) else name).suffix.lower()


def format_of(file: File | PathLike) -> str | None:
    return FORMATS.get(suffix_of(file))


def is_text_file(path: PathLike) -> bool:
    """Whether the name is that of a delimited text file."""
    return format_of(path) == "text"


def _natural(file: File) -> list[Any]:
    parts = re.split(r"([0-9]+)", str(file))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _data_files(folder: File) -> list[File]:
    def walk(folder: File) -> Iterator[File]:
        for entry in folder.iterdir():
            if _NOT_DATA.match(entry.name):
                continue
            if entry.is_dir():
                yield from walk(entry)
            elif format_of(entry) not in (None, "geojson") and entry.is_file():
                yield entry

    files = sorted(walk(folder), key=_natural)
    if not files:
        raise InputError(f"{folder} holds no Parquet, Arrow, delimited text, GPX or GeoLife files.")
    # The text files among GeoLife's tracks are their labels.
    return [file for file in files if format_of(file) == "geolife"] or files


def _paths(inputs: Inputs) -> list[Path]:
    """The files and folders that are named, or that globs match."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    paths = []
    for name in inputs if several else [inputs]:  # type: ignore[union-attr]
        if not isinstance(name, str | os.PathLike):
            raise InputError(f"Expected the name of a file or folder, not a {type(name).__name__}.")
        path = Path(name).expanduser()
        found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not (found := sorted(found, key=_natural)):
            raise InputError(f"There is no file or folder {name}.")
        paths += found
    if not paths:
        raise InputError("Give at least one file or folder to read.")
    return paths


def input_files(inputs: Inputs) -> list[Path]:
    """The files that some file names, folders and globs stand for, each once."""
    files: dict[Path, Any] = {}
    for path in _paths(inputs):
        if not path.is_dir() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Save it as one first.")
        for file in _data_files(path) if path.is_dir() else [path]:
            files.setdefault(Path(str(file)).resolve(), file)
    return list(files.values())


def named_files(inputs: Inputs) -> dict[str, File]:
    """The input's files, those inside zip files too, by their paths from the folder they share."""
    paths = _paths(inputs)
    root = os.path.commonpath([os.path.abspath(p if p.is_dir() else p.parent) for p in paths])  # noqa: PTH100
    files: dict[str, File] = {}
    for path in input_files(paths):
        name = Path(os.path.relpath(path, root)).as_posix()
        if format_of(path) == "zip":
            with blaming(path):
                members: list[Any] = _data_files(zipfile.Path(path))
            files |= {f"{name}/{member.at}": member for member in members}
        else:
            files[name] = path
    return files


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """A file's bytes, decompressed."""
    with file.open("rb") as stream:
        codec = codec_of(file)
        yield io.BufferedReader(pa.CompressedInputStream(stream, codec)) if codec else stream


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Turn whatever goes wrong in reading `file` into an `InputError` that names it."""
    try:
        yield
    except InputError as error:
        if str(file) in error.paths:
            raise
        raise InputError(FilePath(file), ": ", error) from None
    except (
        pa.ArrowException, OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error,
        RuntimeError,  # how zipfile refuses a password or a compression method
    ) as error:  # fmt: skip
        raise InputError(
            FilePath(file),
            f": it cannot be read ({str(error).strip()[:300]}). Check that it is whole, and "
            "in the format that its name says.",
        ) from None
