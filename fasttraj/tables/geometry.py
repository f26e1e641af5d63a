"""Columns of point geometry (GeoParquet, GeoArrow, WKB, WKT) and their reference systems."""

import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice
from fasttraj.tables.arrays import floats, is_text, matches, plain, require_numbers, value_bytes

Coordinates = tuple[NDArray[np.float64], NDArray[np.float64]]

LON_LAT = "OGC:CRS84"
_USUAL_NAMES = ("geometry", "geom", "wkb_geometry", "wkt")
_MERCATOR_RADIUS_M = 6_378_137.0
WKB_POINT_BYTES = 21
_EWKB_HAS_SRID = 0x20000000


@dataclass(frozen=True)
class Crs:
    """A coordinate reference system, as far as distances depend on it."""

    definition: str | None = None
    """PROJJSON or a code; None if unknown."""
    geographic: bool | None = None
    """Whether `to_standard` gives degrees or metres; None if unknown."""
    scale: float = 1.0
    web_mercator: bool = False

    @staticmethod
    @functools.lru_cache(32)
    def read(definition: str | None) -> "Crs":
        if definition in (LON_LAT, "EPSG:4326"):
            return Crs(LON_LAT, True)
        if definition is None or not definition.startswith("{"):
            mercator = definition == "EPSG:3857"
            return Crs(definition, mercator or None, web_mercator=mercator)
        crs = json.loads(definition)
        while "source_crs" in crs or "components" in crs:  # bound, or with a height
            crs = crs.get("source_crs") or crs["components"][0]
        system = crs.get("coordinate_system", {})
        unit = system.get("axis", [{}])[0].get("unit")
        geographic = system.get("subtype") == "ellipsoidal" or crs.get("type") == "GeographicCRS"
        scale = unit.get("conversion_factor", 1) if isinstance(unit, dict) else None
        if scale and geographic:
            scale = math.degrees(scale)
        # Web Mercator's metres are too long by 1 / cos(latitude), so it goes back to degrees.
        mercator = "Pseudo Mercator" in crs.get("conversion", {}).get("method", {}).get("name", "")
        return Crs(definition, geographic or mercator, scale or 1.0, mercator)

    @property
    def is_degrees(self) -> bool:
        return bool(self.geographic) and math.isclose(self.scale, 1) and not self.web_mercator

    def to_standard(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> Coordinates:
        if self.web_mercator:
            north = 2 * np.arctan(np.tanh(y / (2 * _MERCATOR_RADIUS_M)))
            return np.degrees(x / _MERCATOR_RADIUS_M), np.degrees(north)
        return (x, y) if self.scale == 1 else (x * self.scale, y * self.scale)


@dataclass(frozen=True)
class Geometry:
    name: str
    crs: Crs = Crs()

    @classmethod
    def by_name(cls, names: Sequence[str]) -> Self | None:
        return next((cls(name) for name in names if name.lower() in _USUAL_NAMES), None)

    @classmethod
    def beside(cls, names: Sequence[str], crs: Crs) -> Self:
        """A new column, with a name that is not taken."""
        name = "geometry"
        while name in names:
            name += "_"
        return cls(name, crs)

    @property
    def axes(self) -> tuple[str, str]:
        """The names under which a `Frame` offers the coordinates, in degrees or metres."""
        return f"{self.name}.x", f"{self.name}.y"

    @property
    def geographic(self) -> bool | None:
        """Whether `axes` are degrees; None if the system is unknown."""
        return self.crs.geographic

    def metadata(self) -> dict[bytes, bytes]:
        """GeoParquet's description of this column, as WKB."""
        column: dict[str, Any] = {"encoding": "WKB", "geometry_types": []}
        if (crs := self.crs.definition) != LON_LAT:
            column["crs"] = json.loads(crs) if crs and crs.startswith("{") else crs
        geo = {"version": "1.0.0", "primary_column": self.name, "columns": {self.name: column}}
        return {b"geo": json.dumps(geo).encode()}


def find_geometry(schema: pa.Schema) -> Geometry | None:
    def geometry(name: str, crs: Any) -> Geometry:
        return Geometry(name, Crs.read(json.dumps(crs) if isinstance(crs, dict) else crs))

    try:
        if geo := (schema.metadata or {}).get(b"geo"):
            described = json.loads(geo)
            name = described["primary_column"]
            if name in schema.names:
                return geometry(name, described["columns"][name].get("crs", LON_LAT))
        for field in schema:
            metadata = field.metadata or {}
            if metadata.get(b"ARROW:extension:name", b"").startswith(b"geoarrow."):
                described = json.loads(metadata.get(b"ARROW:extension:metadata") or "{}")
                return geometry(field.name, described.get("crs"))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The description of the geometry column is damaged ({error!r}). Save the table again."
        ) from None
    return Geometry.by_name(schema.names)


def decode_points(column: pa.ChunkedArray, name: str) -> Coordinates:
    """The x and y of each point; NaN where it is null or empty."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    column = plain(column)
    kind = column.type
    if is_text(kind):
        if not pc.all(matches(column, r"(?i)^\s*(point|$)"), min_count=0).as_py():
            raise _not_points(name)
        column = pc.extract_regex(column, r"\(\s*(?P<x>\S+)\s+(?P<y>[^\s)]+)")
        axes = [pc.struct_field(column, axis) for axis in "xy"]
    elif pa.types.is_struct(kind) and {"x", "y"} <= {field.name for field in kind}:
        axes = [pc.struct_field(column, axis) for axis in "xy"]
    elif kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.null()):
        parts = [_wkb_points(chunk, name) for chunk in column.chunks if len(chunk)]
        x, y = np.concatenate([np.empty((2, 0)), *parts], axis=1)
        return x, y
    else:
        raise _not_points(name)
    x, y = (floats(require_numbers(axis, name)) for axis in axes)
    return x, y


def _not_points(name: str) -> InputError:
    return InputError(
        f"Column {name!r} holds something other than points. ",
        advice(
            "Give a row for each point, or name the coordinates with {lon} and {lat}, or {x} and "
            "{y}."
        ),
    )


def _wkb_points(chunk: pa.Array, name: str) -> NDArray[np.float64]:
    offsets, data = value_bytes(chunk)
    sizes = np.diff(offsets)
    present = (sizes > 0) & (floats(chunk.is_valid()) > 0)
    points = np.full((2, len(chunk)), np.nan)
    starts, sizes = offsets[:-1][present], sizes[present]
    if not len(starts):
        return points
    if sizes.min() < WKB_POINT_BYTES:
        raise _not_points(name)
    big_endian = data[starts] == 0

    def read(dtype: str, at: NDArray[np.int64]) -> NDArray[Any]:
        size = np.dtype(dtype).itemsize
        values = np.ndarray(len(data) - size + 1, dtype, data, strides=(1,))[at]
        return np.where(big_endian, values.byteswap(), values) if big_endian.any() else values

    # A height or a measure adds thousands to the type in ISO's WKB, and high bits in PostGIS's.
    shape = read("<u4", starts + 1)
    srid = 4 * ((shape & _EWKB_HAS_SRID) > 0)
    if ((shape & 0xFFFF) % 1000 != 1).any() or (sizes < WKB_POINT_BYTES + srid).any():
        raise _not_points(name)
    points[0, present], points[1, present] = (read("<f8", starts + srid + at) for at in (5, 13))
    return points
