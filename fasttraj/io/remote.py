"""A file or folder in an object store, with as much of `Path` as reading needs."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any

import pyarrow as pa

from fasttraj.storage.addresses import PathLike, locate, public_name

_BUFFER_BYTES = 1 << 20  # each read is a request


@dataclass(frozen=True)
class RemotePath:
    scheme: str
    key: str
    """With the bucket before it."""
    filesystem: Any = field(compare=False)
    listed: Any = field(default=None, compare=False)
    """Its `FileInfo`, if the listing of its folder gave one."""

    @staticmethod
    def at(address: PathLike) -> "RemotePath":
        filesystem, key = locate(address)
        return RemotePath(public_name(address).partition(":")[0], key, filesystem)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.scheme, f"{self.key}/{name}", self.filesystem)

    @property
    def parts(self) -> tuple[str, ...]:
        return f"{self.scheme}:/", *self.key.split("/")

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.scheme, self.key.rpartition("/")[0] or self.key, self.filesystem)

    @cached_property
    def _kind(self) -> str:
        return (self.listed or self.filesystem.get_file_info(self.key)).type.name

    def exists(self) -> bool:
        return self._kind != "NotFound"

    def is_dir(self) -> bool:
        return self._kind == "Directory"

    def is_file(self) -> bool:
        return self._kind == "File"

    def iterdir(self) -> list["RemotePath"]:
        from pyarrow.fs import FileSelector

        entries = self.filesystem.get_file_info(FileSelector(self.key))
        return [RemotePath(self.scheme, each.path, self.filesystem, each) for each in entries]

    def open(self, _mode: str) -> IO[bytes]:
        stream = self.filesystem.open_input_stream(self.key, compression=None)
        return io.BufferedReader(stream, _BUFFER_BYTES)

    def open_for_seeking(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.key)
