"""Downloading the TS-MF paper's files, and turning them into labelled tables."""

import hashlib
import tomllib
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from fasttraj.errors import InputError
from fasttraj.storage.atomic import atomic_path

CATALOGUE = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
DOWNLOADS = {name: entry for name, entry in CATALOGUE["sets"].items() if "files" in entry}

_MAX_BYTES = 64 << 20
_TIMEOUT_S = 60


def fetch(name: str, entry: dict[str, Any], folder: Path, source: str) -> Path:
    """Put a set's files in paper/ and its table in segmentation/, and return the table's path."""
    if not source.startswith(("http://", "https://")):
        source = Path(source).expanduser().resolve().as_uri()
    originals = folder / "paper" / entry["folder"].lower()
    for file, checksum in entry["files"].items():
        _download(f"{source.rstrip('/')}/{entry['folder']}/{file}", originals / file, checksum)
    table = prepare([originals / file for file in sorted(entry["files"])], entry)
    target = folder / "segmentation" / f"{name}.parquet"
    target.parent.mkdir(exist_ok=True)
    with atomic_path(target) as draft:
        pq.write_table(table, draft)
    return target


def _download(url: str, target: Path, checksum: str) -> None:
    if target.is_file() and hashlib.sha256(target.read_bytes()).hexdigest() == checksum:
        return
    mend = (
        "Run the command again, which keeps the files that it has; or clone the repository and "
        "give its Trajlib2/databases folder as --source."
    )
    try:
        with urlopen(url, timeout=_TIMEOUT_S) as response:
            content = response.read(_MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise InputError(f"Cannot get {url}: {error}. {mend}") from None
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{url} is cut short or changed: its checksum is wrong. {mend}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(target) as draft:
        draft.write_bytes(content)


def prepare(files: list[Path], entry: dict[str, Any]) -> pa.Table:
    """The points by id and time, with true segments numbered from 0 across the whole set."""
    own = entry["columns"]
    columns = {
        "trajectory_id": (own["trajectory_id"], pa.string()),
        "time": ("time", pa.timestamp("us")),
        "lon": ("longitude", pa.float64()),
        "lat": ("latitude", pa.float64()),
        "label": (own["label"], pa.string()),
        "true_segment": (own["true_segment"], pa.string()),
    }
    types = dict(columns.values())
    options = {
        "parse_options": pa.csv.ParseOptions(delimiter=entry["delimiter"]),
        "convert_options": pa.csv.ConvertOptions(column_types=types, include_columns=list(types)),
    }
    table = pa.concat_tables(pa.csv.read_csv(file, **options) for file in files)
    table = table.rename_columns(list(columns))
    table = table.sort_by([("trajectory_id", "ascending"), ("time", "ascending")])

    numbers: dict[tuple[str, str], int] = {}
    keys = zip(table["trajectory_id"].to_pylist(), table["true_segment"].to_pylist(), strict=True)
    renamed = entry.get("labels", {})
    changed = {
        "time": table["time"].cast(pa.timestamp("us", "UTC")),
        "label": [renamed.get(label, label) for label in table["label"].to_pylist()],
        "true_segment": np.int32([numbers.setdefault(key, len(numbers)) for key in keys]),
    }
    return pa.table({name: changed.get(name, table[name]) for name in columns})
