"""Coordinate reference systems. pyproj knows them; plain WGS 84 does without it."""

import functools
import json
import math
import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError
from fasttraj.runtime.extras import import_extra

Floats = NDArray[np.float64]
Bounds = tuple[float, float, float, float]
"""The least x and y, then the greatest."""

LON_LAT = "OGC:CRS84"
# Alone, in a URN or URL, or as the last identifier of WKT.
_WGS84 = re.compile(
    r"(?is)((.*\b(epsg|srid)[:/,\"][\d.]*?[:/,\" ]*)?(4326|4979)|(.*ogc\W.*)?crs84h?)[\"\]\s]*"
)
_TRUE_TO_SCALE = 0.005
"""How far a projection may stretch lengths, and still be measured as a plane."""
_PROBE_M = 100.0


@dataclass(frozen=True, eq=False)
class Crs:
    """A system as its source declares it. Nothing is looked up until it is asked about."""

    definition: str | None = None
    """PROJJSON, WKT, a code such as EPSG:2263, or a bare SRID; None if unknown."""

    @staticmethod
    @functools.lru_cache(32)
    def read(definition: str | None) -> "Crs":
        """The same object for the same text, which keeps what it has looked up."""
        return Crs(definition)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Crs) or None in (self.definition, other.definition):
            return isinstance(other, Crs) and self.definition == other.definition
        if self.definition == other.definition or (self.is_wgs84 and other.is_wgs84):
            return True
        return bool(self._horizontal.equals(other._horizontal, ignore_axis_order=True))

    @functools.cached_property
    def is_wgs84(self) -> bool:
        text = self.definition or ""
        if text.startswith("{"):
            id = json.loads(text).get("id", {})
            text = f"{id.get('authority')}:{id.get('code')}"
        return bool(_WGS84.fullmatch(text))

    @functools.cached_property
    def is_degrees(self) -> bool:
        """Whether the coordinates are longitude from Greenwich and latitude, as they stand."""
        if self.definition is None or self.is_wgs84:
            return self.is_wgs84
        crs = self._horizontal
        return (
            crs.is_geographic
            and not crs.is_derived
            and crs.prime_meridian.longitude == 0
            and math.isclose(crs.axis_info[0].unit_conversion_factor, math.radians(1))
        )

    @functools.cached_property
    def is_on_earth(self) -> bool:
        """False if it is unknown, or the local grid of a site."""
        return self.is_wgs84 or (
            self.definition is not None and not self._horizontal.is_engineering
        )

    @functools.cached_property
    def is_planar(self) -> bool:
        """Whether lengths can be measured on its plane, anywhere that it is meant for."""
        if self.is_degrees or not self.is_on_earth:
            return not self.is_degrees
        return self._area is not None and not self._stretches(*self._area)

    @functools.cached_property
    def scale(self) -> float:
        """The metres in a unit of x and y; 1 for angles, or if it is unknown."""
        if self.definition is None or self.is_wgs84 or self._horizontal.is_geographic:
            return 1.0
        return float(self._horizontal.axis_info[0].unit_conversion_factor)

    def stretches(self, bounds: Bounds) -> bool:
        """Whether a planar system is too far from true scale somewhere within these bounds."""
        least, greatest = self._true_corners
        if (least <= bounds[:2]).all() and (bounds[2:] <= greatest).all():
            return False
        return self._stretches(*_grid(bounds))

    def to_lon_lat(self, x: Floats, y: Floats, z: Floats | None = None) -> tuple[Floats, Floats]:
        """WGS 84 degrees, and NaN for a place that is not on the map."""
        if self.is_wgs84 or np.isnan(x).all():
            return x, y
        if not self.is_on_earth:
            raise InputError(
                "These coordinates are planar, with no reference system that gives their longitude "
                "and latitude. Declare one, or keep them planar."
            )
        height: list[Any] = [z] if self._horizontal.is_geocentric else []
        if height and z is None:
            raise InputError(f"Points in {self._horizontal.name} need a z. Give all three axes.")
        # pyproj takes an array of one element for a number.
        axes = (np.append(axis, np.nan) for axis in (x, y, *height))
        lon, lat = (axis[:-1] for axis in self._to_wgs84.transform(*axes)[:2])
        found = np.isfinite(lon) & np.isfinite(lat)
        return np.where(found, lon, np.nan), np.where(found, lat, np.nan)

    def projjson(self) -> dict[str, Any] | None:
        if self.definition is None or self.definition.startswith("{"):
            return json.loads(self.definition or "null")
        return dict(self._whole.to_json_dict())

    def _stretches(self, x: Floats, y: Floats) -> bool:
        """Compares short steps in four directions with their lengths on the ground."""
        angles, step = np.radians([[0], [45], [90], [135]]), _PROBE_M / self.scale
        starts = self.to_lon_lat(np.tile(x, len(angles)), np.tile(y, len(angles)))
        ends = (x + step * np.cos(angles)).ravel(), (y + step * np.sin(angles)).ravel()
        ground = self._horizontal.get_geod().inv(*starts, *self.to_lon_lat(*ends))[2]
        return bool((abs(ground / _PROBE_M - 1) > _TRUE_TO_SCALE).any())

    @functools.cached_property
    def _area(self) -> Floats | None:
        """The x and y of places all over the area that a projection is meant for."""
        crs = self._horizontal
        if not crs.is_projected or crs.area_of_use is None:
            return None
        west, south, east, north = crs.area_of_use.bounds
        places = _grid((west, south, east + 360 * (east < west), north))
        return np.array(self._to_wgs84.transform(*places, direction="INVERSE"))

    @functools.cached_property
    def _true_corners(self) -> Floats:
        """A box that needs no second look: the one around that area, if all of it is true."""
        assert self._area is not None
        corners = np.array([self._area.min(axis=1), self._area.max(axis=1)])
        is_true = np.isfinite(corners).all() and not self._stretches(*_grid(tuple(corners.flat)))
        return corners if is_true else np.full((2, 2), np.nan)

    @functools.cached_property
    def _whole(self) -> Any:
        pyproj = import_extra("geo", "pyproj", "A reference system other than WGS 84")
        srid = re.fullmatch(r"(?i)(?:srid:)?(\d+)", str(self.definition))
        for text in (f"EPSG:{srid[1]}", f"ESRI:{srid[1]}") if srid else (self.definition,):
            try:
                return pyproj.CRS(text)
            except pyproj.exceptions.CRSError:
                continue
        raise InputError(
            f"The reference system {str(self.definition)[:80]!r} is not known. Save the points "
            "with their EPSG code, or as longitude and latitude."
        )

    @functools.cached_property
    def _horizontal(self) -> Any:
        crs = self._whole
        while crs.is_bound or crs.is_compound:
            crs = crs.source_crs if crs.is_bound else crs.sub_crs_list[0]
        return crs

    @functools.cached_property
    def _to_wgs84(self) -> Any:
        crs, pyproj = self._whole, import_module("pyproj")
        try:
            return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError:
            raise InputError(
                f"The reference system {crs.name!r} cannot be turned into longitude and latitude. "
                "Give the points in another."
            ) from None


def _grid(bounds: Bounds) -> tuple[Floats, Floats]:
    x, y = np.meshgrid(np.linspace(*bounds[::2], 5), np.linspace(*bounds[1::2], 5))
    return x.ravel(), y.ravel()
