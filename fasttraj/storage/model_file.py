"""The one file format of saved methods and detectors: versioned JSON, with no code in it."""

import base64
import json
import os
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fasttraj.errors import FilePath, InputError
from fasttraj.storage.addresses import PathLike, locate, public_name
from fasttraj.storage.atomic import atomic_path

FORMAT = "fasttraj-model"
VERSION = 2
MAX_BYTES = 2 << 30
_DTYPES = ("<f8", "<f4", "<i8", "<i4", "|u1")


@dataclass(frozen=True)
class Saved:
    """A model as stored: its registered name, its options, and what it has learnt."""

    kind: str
    options: dict[str, Any]
    learnt: dict[str, Any] = field(default_factory=dict)
    """JSON values and NumPy arrays."""
    version: int = VERSION
    """Of the format. A class converts what an earlier one held when it is restored."""

    def as_read(self) -> "Saved":
        """What would come back from a file."""
        return Saved(**json.loads(_to_json(vars(self)), object_hook=_decode_array))


def _to_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, default=_encode_array, allow_nan=False)


def _encode_array(array: Any) -> dict[str, Any]:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"a model file cannot hold a {type(array).__name__}")
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    data = array.tobytes()
    return {
        "dtype": array.dtype.str,
        "shape": array.shape,
        "crc32": zlib.crc32(data),
        "base64": base64.b64encode(data).decode(),
    }


def _decode_array(entry: dict[str, Any]) -> Any:
    if "base64" not in entry:
        return entry
    if entry["dtype"] not in _DTYPES:
        raise ValueError(f"an array has the type {entry['dtype']!r}")
    data = base64.b64decode(entry["base64"], validate=True)
    if zlib.crc32(data) != entry["crc32"]:
        raise ValueError("an array fails its checksum")
    return np.frombuffer(data, entry["dtype"]).reshape(entry["shape"])


def write_model(saved: Saved, path: PathLike) -> None:
    document = {"format": FORMAT, "version": saved.version, **vars(saved)}
    text = _to_json(document)
    if len(text) > MAX_BYTES:
        raise InputError("The model is over the 2 GiB that a model file holds. Fit fewer tracks.")
    with atomic_path(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read_model(path: PathLike) -> Saved:
    filesystem, name = locate(path)
    path = public_name(path)
    try:
        with filesystem.open_input_file(name) as file:
            if file.size() > MAX_BYTES:
                raise ValueError("it is larger than 2 GiB")
            document = json.loads(file.read(), object_hook=_decode_array)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError("Cannot read the model ", FilePath(path), f": {cause}.") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise damaged(path, error) from None
    if not isinstance(document, dict) or str(document.get("format")) != FORMAT:
        raise InputError(FilePath(path), " is not a fasttraj model. Give a file written by save().")
    parts = {"version": int, "kind": str, "options": dict, "learnt": dict}
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise InputError(
            FilePath(path),
            f" has model format {version}, and this fasttraj reads up to {VERSION}. "
            "Upgrade fasttraj.",
        )
    for part, kind in parts.items():
        if not isinstance(document.get(part), kind):
            raise damaged(path, f"it has no {part!r}")
    return Saved(document["kind"], document["options"], document["learnt"], document["version"])


def checked_array(
    learnt: dict[str, Any],
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    low: float,
    high: float,
) -> NDArray[Any]:
    """A loaded array that kernels can trust. In `shape`, None stands for any length."""
    array = learnt.get(name)
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"it has no array {name!r} of the right type")
    if any(want not in (None, have) for want, have in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{name!r} has the shape {array.shape}")
    if not ((array >= low) & (array <= high)).all():
        raise ValueError(f"{name!r} has values out of range")
    return array


def damaged(path: PathLike, cause: object) -> InputError:
    return InputError(
        FilePath(public_name(path)),
        f" is truncated, damaged or not a fasttraj model ({cause}). Save the model again.",
    )
