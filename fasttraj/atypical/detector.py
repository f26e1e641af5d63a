"""The detector: fitted on typical trajectories alone, it gives a verdict on any other."""

import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.atypical.bezier import DEGREE, SAMPLES, check_degree, check_samples
from fasttraj.atypical.features import Features
from fasttraj.atypical.fitted import Fitted, from_saved
from fasttraj.atypical.inputs import Arrays, map_paths, ordered_tracks, with_ids
from fasttraj.atypical.paths import RESOLUTION, Paths, coordinates
from fasttraj.atypical.scene import FINE_RESOLUTION, RouteScene, Scene
from fasttraj.atypical.search import Integers
from fasttraj.errors import InputError, advice
from fasttraj.options import number, one_of, option, whole
from fasttraj.runtime.threads import thread_count
from fasttraj.storage.model_file import Saved
from fasttraj.storage.saveable import Saveable
from fasttraj.tables.arrays import from_numpy, plain, take, to_numpy
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.tracks import Tracks

RULES = ("conformal", "two_nearest", "nearest_pair", "closest_pair")


@dataclass(frozen=True, kw_only=True)
class AtypicalDetector(Saveable):
    """Flags trajectories whose Bezier curve is far from that of every typical trajectory."""

    name: ClassVar[str] = "atypical-detector"

    alpha: float = option(0.05, number(0, 0.5, above=True), "The share of false alarms to accept.")
    neighbours: int = option(1, whole(1, 100), "Measure to this nearest typical trajectory.")
    score: str = option(
        "curve", one_of("curve", "off_route"), "'off_route' suits data with partial tracks."
    )
    degree: int = option(DEGREE, check_degree, "Of the Bezier curve.")
    samples: int = option(SAMPLES, check_samples, "Points taken from each curve.")
    features: str = option(
        "shape", one_of("shape", "published"), "'published' is x, y and dx/dy at each sample."
    )
    rule: str = option("conformal", one_of(*RULES), "The others read the published threshold.")

    _fitted: Fitted | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rule != "conformal" and (self.score != "curve" or self.neighbours != 1):
            raise InputError(
                f"The rule {self.rule!r} needs ",
                advice("{score} and {neighbours}.", score="curve", neighbours=1),
            )

    def fit(
        self, typical: Any, *, threads: int | None = None, **columns: Unpack[ColumnKeywords]
    ) -> Self:
        """Learn from trajectories that are all typical. Returns this detector."""
        tracks = ordered_tracks(typical, columns, threads)
        self.fit_tracks(tracks)
        return self

    def classify(
        self, unknown: Any, *, threads: int | None = None, **columns: Unpack[ColumnKeywords]
    ) -> Any:
        """A row for each trajectory, in order of first appearance.

        It has the id, `distance`, `p_value`, `atypical`, the id of the `nearest` typical
        trajectory, and how far and where it strays most: `off_route`, `off_route_x` and
        `off_route_y`, or `off_route_m`, `off_route_lon` and `off_route_lat`. A trajectory that was
        fitted, with the same id and points, is judged against the others.
        """
        tracks = ordered_tracks(unknown, columns, threads)
        verdicts = self.verdicts(tracks)
        tracks.report()
        return tracks.frame.like(verdicts)

    def fit_classify(
        self, points: Any, *, threads: int | None = None, **columns: Unpack[ColumnKeywords]
    ) -> Any:
        """Fit, and judge each trajectory against all the others."""
        tracks = ordered_tracks(points, columns, threads)
        self.fit_tracks(tracks)
        return tracks.frame.like(self.verdicts(tracks))

    def verdicts(self, tracks: Tracks) -> pa.Table:
        """What `classify` returns, for `ordered_tracks`. The caller reports unusable rows."""
        fitted = self.fitted
        if tracks.columns.geographic != self.geographic:
            axes = "{lon} and {lat}" if self.geographic else "{x} and {y}"
            raise InputError(
                "The detector was fitted on another kind of coordinates. ",
                advice("Give " + axes + " in the same units, or fit again."),
            )
        rows = fitted.rows_of(tracks.ids, len(tracks))
        judged = map_paths(tracks, self._resolution, lambda paths, at: self._judge(paths, rows[at]))
        places, _ = judged.pop("track"), judged.pop("fixes")
        results = {name: from_numpy(values) for name, values in judged.items()}
        results["nearest"] = fitted.ids.take(results["nearest"])
        if len(places) < len(tracks):
            position = np.full(len(tracks), -1)
            position[places] = np.arange(len(places))
            with_nulls = from_numpy(position, position >= 0)
            results = {name: values.take(with_nulls) for name, values in results.items()}
        return with_ids(tracks, np.arange(len(tracks)), results)

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("The detector is not fitted. Call fit() with typical trajectories.")
        return self._fitted

    @property
    def geographic(self) -> bool:
        """Whether it was fitted on longitude and latitude."""
        return self.fitted.scene.paths.geographic

    @property
    def false_alarm_rate(self) -> float | None:
        """The share of typical trajectories expected to be flagged; None under a published rule."""
        ranks = len(self.fitted.calibration) + 1
        return max(1, int(self.alpha * ranks)) / ranks if self.rule == "conformal" else None

    def replace(self, **options: Any) -> Self:
        """A copy with some options changed. It stays fitted if only `alpha` or `rule` change."""
        changed = super().replace(**options)
        if self.options() | {"alpha": changed.alpha, "rule": changed.rule} == changed.options():
            changed._keep(self._fitted)
        return changed

    def learnt(self) -> dict[str, Any]:
        return self.fitted.to_saved()

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        detector = cls(**saved.options)
        paths, groups, ids, calibration = from_saved(
            saved.learnt, detector._resolution, detector.neighbours
        )
        scene = detector._scene(paths, thread_count(None))
        scene.group(groups)
        detector._keep(Fitted(scene, ids, calibration))
        return detector

    @property
    def _resolution(self) -> int:
        return RESOLUTION if self.score == "curve" else FINE_RESOLUTION

    def _scene(self, paths: Paths, threads: int) -> Scene:
        published = self.features == "published"
        features = Features.scaled_to(paths, published, self.degree, self.samples)
        return (Scene if self.score == "curve" else RouteScene)(paths, features, threads)

    def _keep(self, fitted: Fitted | None) -> None:
        object.__setattr__(self, "_fitted", fitted)  # the options are frozen, the fit is not

    def fit_tracks(self, tracks: Tracks) -> None:
        """What `fit` does, for `ordered_tracks`."""
        traced = map_paths(tracks, self._resolution, lambda paths, _: vars(paths))
        tracks.report()
        if len(traced["track"]) <= self.neighbours:
            raise InputError(
                f"Fitting needs at least {self.neighbours + 1} typical trajectories, and found "
                f"{len(traced['track'])}. ",
                advice("Give more, or name the column that parts them with {id}."),
            )
        assert tracks.ids is not None
        ids = plain(take(tracks.ids, traced["track"])).combine_chunks()
        order = to_numpy(pc.sort_indices(ids), pa.int64(), 0)  # so that row order changes nothing
        scene = self._scene(Paths(traced["points"], traced["wander"])[order], tracks.threads)
        calibration = scene.find_copies(traced["fixes"][order], self.neighbours, tracks.threads)
        self._keep(Fitted(scene, ids.take(from_numpy(order)), calibration))
        if (rate := self.false_alarm_rate) and rate > self.alpha:
            warnings.warn(
                f"{len(calibration)} distinct typical trajectories are too few for alpha "
                f"{self.alpha:g}. Whatever is further out than all of them is flagged: expect "
                f"{rate:.1%} false alarms.",
                stacklevel=3,
            )

    def _judge(self, paths: Paths, rows: Integers) -> Arrays:
        fitted = self.fitted
        own = fitted.own_groups(paths, rows)
        found = fitted.scene.measure(paths, own, self.neighbours, self.rule)
        as_far, others = fitted.rank(found.distance, own)
        p_value = (as_far + 1) / (others + 1)
        if self.rule == "conformal":
            atypical = (p_value <= self.alpha) | (as_far == 0)
        else:
            bar = fitted.calibration.min() if found.bar is None else found.bar
            atypical = fitted.without_rounding(found.distance) > bar
        place = coordinates(paths.points[np.arange(len(paths)), :, found.where])
        return {
            "distance": found.distance,
            "p_value": p_value,
            "atypical": atypical,
            "nearest": found.nearest,
            "off_route_m" if self.geographic else "off_route": found.off_route,
            **{f"off_route_{axis}": values for axis, values in place.items()},
        }
