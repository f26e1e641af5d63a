"""Searching folders and matching globs, alike on a disk, in a zip file and in an object store."""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from fasttraj.errors import FilePath, InputError

_NOTES = re.compile(r"(?i)(read_?me|licen[cs]e|citation)(\.(txt|md|rst|cff|html?|pdf))?")
_BOOKKEEPING = re.compile(
    r"\..*|__MACOSX|_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_.*)"
)
_WILDCARD = re.compile(r"[*?[]")
_HOW_TO_OPEN = {
    "a Delta": "deltalake.DeltaTable(path).to_pyarrow_table()",
    "an Iceberg": "pyiceberg's table.scan().to_arrow()",
}


def identity(path: Any) -> str:
    """The same for every name of a file or folder."""
    return str(path.resolve() if isinstance(path, Path) else path)


def _natural(path: Any) -> list[Any]:
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _entries(folder: Any) -> list[Any]:
    """What a folder holds, less its notes and the files that programs keep for themselves."""
    entries = [
        entry
        for entry in folder.iterdir()
        if not _BOOKKEEPING.fullmatch(entry.name) and not _NOTES.fullmatch(entry.name)
    ]
    # Links come last, so that a file keeps its own name where a link also leads to it.
    return sorted(entries, key=lambda e: (isinstance(e, Path) and e.is_symlink(), _natural(e)))


def _tree(folder: Any, seen: set[str]) -> Iterator[tuple[Any, list[Any]]]:
    """Each folder from `folder` down, with its entries; once, wherever links lead."""
    if identity(folder) not in seen:
        seen.add(identity(folder))
        yield folder, (entries := _entries(folder))
        for entry in entries:
            if entry.is_dir() and not entry.name.startswith("_"):
                yield from _tree(entry, seen)


def search(folder: Any, is_data: Callable[[Any], object]) -> tuple[list[Any], list[Any]]:
    """The data files at any depth, and what else there is."""
    files, others = [], []
    refuse_table_formats([folder])
    for each, entries in _tree(folder, set()):
        names = {entry.name for entry in entries}
        _refuse_table_format(each, names.__contains__)
        for entry in entries:
            if entry.name == "labels.txt" and "Trajectory" in names:  # GeoLife's, read with it
                continue
            if not entry.name.startswith("_") and is_data(entry) and entry.is_file():
                files.append(entry)
            elif entry.name.startswith("_") or not entry.is_dir():
                others.append(entry)
    return sorted(files, key=_natural), others


def glob(pattern: Any) -> list[Any]:
    """The files and folders that match, where `**` stands for any number of folders."""
    if not any(map(_WILDCARD.search, pattern.parts)) or pattern == pattern.parent:
        return [pattern] if pattern.exists() else []
    if pattern.exists():  # its brackets are part of its name
        return [pattern]
    folders, name = [path for path in glob(pattern.parent) if path.is_dir()], pattern.name
    if name == "**":
        seen: set[str] = set()
        found = [each for folder in folders for each, _ in _tree(folder, seen)]
    else:
        # Only a name that is spelt out from its start takes what a search would leave.
        is_open = _WILDCARD.match(name)
        entries = (e for f in folders for e in (_entries(f) if is_open else f.iterdir()))
        found = [entry for entry in entries if entry.name == name or fnmatch(entry.name, name)]
    return sorted(found, key=_natural)


def refuse_table_formats(folders: Iterable[Any]) -> None:
    """Refuse folders that are, or are partitions of, a table whose log says which files count."""
    tops = {}
    for folder in {str(folder): folder for folder in folders}.values():
        while "=" in folder.name:
            folder = folder.parent
        tops[str(folder)] = folder
        if folder.name == "data":
            tops[str(folder.parent)] = folder.parent
    for top in tops.values():
        _refuse_table_format(top, lambda name, top=top: (top / name).is_dir())  # type: ignore[misc]


def _refuse_table_format(folder: Any, holds: Callable[[str], bool]) -> None:
    metadata = folder / "metadata"
    if holds("_delta_log"):
        kind = "a Delta"
    elif (
        holds("metadata")
        and metadata.is_dir()
        and any(".metadata.json" in entry.name for entry in metadata.iterdir())
    ):
        kind = "an Iceberg"
    else:
        return
    raise InputError(
        FilePath(folder),
        f" is {kind} table, whose files include rows that were deleted or replaced. Open it with "
        f"{_HOW_TO_OPEN[kind]} or Spark, and pass or save the table that results.",
    )
