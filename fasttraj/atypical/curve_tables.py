"""Each trajectory's Bezier curve, as tables."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from fasttraj.atypical.bezier import DEGREE, SAMPLES, Curves, check_degree
from fasttraj.atypical.inputs import Arrays, map_paths, ordered_tracks, with_ids
from fasttraj.atypical.paths import RESOLUTION, coordinates, east_and_north
from fasttraj.options import one_of, whole
from fasttraj.tables.arrays import from_numpy
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.tracks import Tracks


def bezier_control_points(
    points: Any,
    *,
    degree: int = DEGREE,
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Any:
    """`degree` + 1 rows for each trajectory: its id, `point`, `x` and `y`.

    Control points of longitude and latitude lie off the ground, so they come as `x`, `y` and `z`
    in metres from the Earth's centre.
    """

    def control_points(curves: Curves) -> Arrays:
        return dict(zip("xyz", curves.control_points().swapaxes(0, 1), strict=False))

    return _curve_table(ordered_tracks(points, columns, threads), degree, control_points)


def bezier_samples(
    points: Any,
    *,
    samples: int = SAMPLES,
    degree: int = DEGREE,
    spacing: str = "parameter",
    threads: int | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Any:
    """`samples` rows for each trajectory: its id, `point`, the position, and `dx` and `dy`.

    The position is `x` and `y`, or `lon` and `lat`. `dx` and `dy` are the unit direction of travel
    (east and north), or 0 for a track of no length. `spacing` is "parameter" for equal steps of the
    curve's parameter, or "distance" for equal lengths of the curve.
    """
    samples = whole(2, 1000)("samples", samples)
    spacing = one_of("parameter", "distance")("spacing", spacing)

    def sample(curves: Curves) -> Arrays:
        positions, tangents = curves.sample(samples, spacing)
        dx, dy = east_and_north(positions, tangents)
        return {**coordinates(positions), "dx": dx, "dy": dy}

    return _curve_table(ordered_tracks(points, columns, threads), degree, sample)


def _curve_table(tracks: Tracks, degree: int, describe: Callable[[Curves], Arrays]) -> Any:
    """A row for each column of the (track, point) arrays that `describe` makes."""
    degree = check_degree("degree", degree)
    arrays = map_paths(tracks, RESOLUTION, lambda paths, _: describe(Curves(paths.points, degree)))
    tracks.report()
    places, _ = arrays.pop("track"), arrays.pop("fixes")
    each = next(iter(arrays.values())).shape[1]
    arrays = {"point": np.tile(np.arange(each, dtype=np.int32), len(places)), **arrays}
    columns = {name: from_numpy(values.ravel()) for name, values in arrays.items()}
    return tracks.frame.like(with_ids(tracks, places.repeat(each), columns))
