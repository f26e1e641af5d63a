"""The sample from which a baseline is fitted to many tracks at once."""

from typing import Any, TypeVar

from fasttraj.errors import InputError, advice
from fasttraj.methods.baselines.resampling import Resampling, Series
from fasttraj.methods.behaviours.sample import take_sample
from fasttraj.tables.columns import split_keywords
from fasttraj.tracks.tracks import Tracks

Kind = TypeVar("Kind", bound=Resampling)


def pooled(
    kind: type[Kind], points: Any, threads: int | None, keywords: dict[str, Any]
) -> tuple[Kind, Series]:
    """The method that the options among `keywords` make, and its series of a sample of points."""
    options, columns = split_keywords(keywords)
    method = kind(**options)
    tracks = Tracks(points, columns, threads)
    sample = take_sample(tracks, None, (), max_gap=method.max_gap, repair=method.repair, seed=0)
    series = method.series(sample.fixes)
    if len(series) == len(series.sizes):
        raise InputError(
            "There is no step to fit, as no track has two fixes without a gap between them. ",
            advice("Check {id} and {max_gap}."),
        )
    return method, series
