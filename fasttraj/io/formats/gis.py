"""Reading the points of GeoJSON, GeoPackage, FlatGeobuf, Shapefile and KML files, with pyogrio."""

import shutil
import struct
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import FilePath, InputError, InputWarning
from fasttraj.io.parts import Part
from fasttraj.io.sources import (
    File,
    NoRows,
    opened_as_utf8,
    random_access,
    suffix_of,
    wrong_encoding,
)
from fasttraj.runtime.extras import import_extra
from fasttraj.tables.arrays import from_numpy, is_text, matches, plain, scalar, value_bytes
from fasttraj.tables.crs import Crs
from fasttraj.tables.dates import parse_times
from fasttraj.tables.geometry import Geometry, find_geometry, with_geoarrow
from fasttraj.tables.names import usual_names

SHAPEFILE_SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
_KML_DRAWING = ("id", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")
_ISO_TIME = r"^\d{4}[-/]\d\d[-/]\d\d[T ]\d"


def gis_part(file: File, encoding: str | None) -> Part:
    """The points of every layer. Other shapes are left out, and the user is told."""
    layers = read_layers(file, encoding)
    points = {name: table.filter(_are_points(table.columns[-1])) for name, table in layers.items()}
    points = {name: table for name, table in points.items() if _has_values(table.columns[-1])}
    others = sum(map(len, layers.values())) - sum(map(len, points.values()))
    if not points:
        lines = " Its features are other shapes, and each must be one point, with its time."
        raise NoRows("it has no points." + lines * bool(others))
    if others:
        left_out = f": {others:,} features are left out, as they are not points."
        warnings.warn(InputWarning(FilePath(file), left_out), stacklevel=1)
    table = _joined(points, is_kml=suffix_of(file) in (".kml", ".kmz"))
    try:
        table.validate(full=True)
    except pa.ArrowInvalid:
        raise wrong_encoding(encoding) from None
    for name in usual_names(table.column_names, "time"):
        times = table[name]
        if is_text(times.type) and pc.all(matches(times, _ISO_TIME)).as_py():
            with suppress(InputError):  # whoever uses the column will be told
                table = table.set_column(
                    table.column_names.index(name), name, parse_times(times, name)
                )
    return Part(file, table.schema, lambda: iter([table]))


def read_layers(file: File, encoding: str | None) -> dict[str, pa.Table]:
    """Each layer that has shapes, which are its last column."""
    suffix = suffix_of(file)
    pyogrio = import_extra("geo", "pyogrio", f"Reading a {suffix} file")
    # As times, GDAL would drop offsets from some formats, and all digits past the millisecond.
    options: dict[str, Any] = {"datetime_as_string": True}
    options |= {"DATE_AS_STRING": "YES"} if suffix in (".geojson", ".json") else {}
    options |= {"encoding": encoding} if suffix == ".shp" else {}
    layers = {}
    with tempfile.TemporaryDirectory() as folder:
        path = _plain_copy(file, Path(folder), encoding)
        try:
            for layer, shape in pyogrio.list_layers(path):
                if shape is not None:
                    about, table = pyogrio.read_arrow(path, layer=layer, **options)
                    *own, shapes = table.columns
                    name = Geometry.beside(table.column_names[:-1], Crs()).name
                    field = with_geoarrow(pa.field(name, pa.binary()), about["crs"])
                    schema = pa.schema([*list(table.schema)[:-1], field])
                    layers[layer] = pa.Table.from_arrays([*own, plain(shapes)], schema=schema)
        except RuntimeError as error:
            copy, own = str(path.with_suffix("")), Path(file.name).stem
            raise OSError(str(error).partition("; It might")[0].replace(copy, own)) from None
        if "json" in suffix:
            _check_features(file, path.read_bytes(), sum(map(len, layers.values())))
    return layers


def _check_features(file: File, text: bytes, found: int) -> None:
    """GDAL skips a GeoJSON feature that does not call itself one, and says nothing."""
    written = min(text.count(b'"geometry"'), text.count(b'"coordinates"'))
    if found < written:
        doubt = f': {written - found:,} features seem to lack "type": "Feature", and are left out.'
        warnings.warn(InputWarning(FilePath(file), doubt), stacklevel=1)


def _plain_copy(file: Any, folder: Path, encoding: str | None) -> Path:
    """GDAL gets a local file, whether this one is remote, compressed or in an archive."""
    suffix = suffix_of(file)
    if suffix == ".kmz":  # GDAL loses the custom fields of one that it opens itself
        members = zipfile.Path(zipfile.ZipFile(random_access(file))).iterdir()
        file, suffix = next((m for m in members if suffix_of(m) == ".kml"), file), ".kml"
    path = folder / f"points{suffix}"
    copies = {path: file}
    for ending in SHAPEFILE_SIDECARS if suffix == ".shp" else ():
        for spelt in (ending, ending.upper()):
            if (sidecar := file.parent / (Path(file.name).stem + spelt)).exists():
                copies[path.with_suffix(ending)] = sidecar
    for target, source in copies.items():
        recoded = opened_as_utf8(source, encoding if "json" in suffix else None)
        with recoded as stream, target.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    if suffix == ".shp":
        _check_shapefile(path, path.with_suffix(".dbf"))
    return path


def _check_shapefile(shapes: Path, fields: Path) -> None:
    """GDAL reads what there is of a file that is cut short, and says nothing."""
    if not fields.exists():
        raise InputError("its .dbf file, which has the columns, is missing. Put it beside it.")
    with shapes.open("rb") as shp, fields.open("rb") as dbf:
        (words,) = struct.unpack(">24xI", shp.read(28).ljust(28))
        rows, header, width = struct.unpack("<4xIHH", dbf.read(12).ljust(12))
    if shapes.stat().st_size < 2 * words or fields.stat().st_size < header + rows * width:
        raise OSError("it or its .dbf file is cut short")


def _are_points(shapes: pa.ChunkedArray) -> pa.Array:
    """True for a feature with no shape too, which is a row with no position."""
    offsets, data = value_bytes(shapes.combine_chunks())
    present = np.diff(offsets) > 0
    kinds = np.ones(len(shapes), np.int64)
    low, high = (data[offsets[:-1][present] + at].astype(np.int64) for at in (1, 2))
    kinds[present] = (low + 256 * high) % 1000  # GDAL gives ISO's little-endian WKB
    return from_numpy(kinds == 1)


def _has_values(column: pa.ChunkedArray) -> bool:
    return bool(column.null_count < len(column))


def _joined(layers: dict[str, pa.Table], is_kml: bool) -> pa.Table:
    """The layers as one table. If there are several and no id column, each is a trajectory."""
    first, *others = layers.values()
    different = InputError(
        "its layers differ in their systems or types. Save each as its own file."
    )
    if any(find_geometry(table.schema) != find_geometry(first.schema) for table in others):
        raise different
    try:
        table = pa.concat_tables(layers.values(), promote_options="permissive")
    except pa.ArrowException:
        raise different from None
    if is_kml:  # GDAL gives every file all of KML's fields
        unused = (n for n in table.column_names if n in _KML_DRAWING or not _has_values(table[n]))
        table = table.drop_columns(list(unused))
    label = "layer" if usual_names(table.column_names, "id") else "trajectory_id"
    if not others or label in table.column_names:
        return table
    names = [pa.repeat(scalar(name), len(layer)) for name, layer in layers.items()]
    return table.add_column(0, label, pa.chunked_array(names))
