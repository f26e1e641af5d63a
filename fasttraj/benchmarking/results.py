"""What a benchmark found, as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.benchmarking import text
from fasttraj.benchmarking.entrants import DEFAULTS, SCALE, TUNED
from fasttraj.benchmarking.sets import MEAN, SUMMARY
from fasttraj.io import write
from fasttraj.options import one_of
from fasttraj.storage.addresses import PathLike, public_name
from fasttraj.storage.atomic import atomic_path
from fasttraj.tables.arrays import from_strings, nan_as_null
from fasttraj.tuning.scores import Scores

SETTINGS = {DEFAULTS: "With no options", SCALE: "Given the scale", TUNED: "Tuned"}
TEXT_ENDINGS = {".md": "markdown", ".tex": "latex"}
_INTERVAL = (0.025, 0.975)


@dataclass(frozen=True)
class Outcome:
    """Of one method on one set."""

    scores: Scores
    resampled: NDArray[np.float64]
    points: int
    seconds: float


@dataclass(frozen=True, repr=False)
class Benchmark:
    """What `benchmark` returns. It prints as Markdown, and `fasttraj.plot.benchmark` draws it.

    Attributes:
        score: The field of `Scores` that the tables show.
        scales_s: The true scale of each set, by its name.

    Examples:
        >>> results = ft.benchmark("tsmf", {"mine": synthetic.tracks(4)})
        >>> results.settings, list(results.scales_s)
        (['defaults', 'scale'], ['mine'])
    """

    score: str
    scales_s: Mapping[str, float]
    _outcomes: Mapping[tuple[str, str], Mapping[str, Outcome]]
    """By setting and method, and then by set."""

    @property
    def settings(self) -> list[str]:
        """Those that were run."""
        return list(dict.fromkeys(setting for setting, _ in self._outcomes))

    def table(self, setting: str | None = None) -> pa.Table:
        """The score of each method on each set.

        Args:
            setting: One of `settings`; by default, the first.

        Returns:
            A row for each `method`, with a column for each set, their `mean`, its 95% interval
            from `low` to `high`, the `mean_rank` and `points_per_s`. A method that lacks a score on
            some set has no mean and no rank.

        Examples:
            >>> results = ft.benchmark("tsmf", {"mine": synthetic.tracks(4)})
            >>> results.table("scale")["method"].to_pylist()
            ['tsmf', 'no-cuts', 'regular', 'gap']
        """
        setting = one_of(*self.settings)("setting", setting or self.settings[0])
        found = {name: sets for (s, name), sets in self._outcomes.items() if s == setting}
        scores = np.array([self._scores(sets) for sets in found.values()])
        rows = []
        for (name, sets), own, rank in zip(found.items(), scores, _mean_ranks(scores), strict=True):
            spread = _spread(list(sets.values())) if len(sets) == len(self.scales_s) else {}
            summary = dict.fromkeys(SUMMARY) | spread | {MEAN: own.mean(), "mean_rank": rank}
            rows.append({"method": name, **dict(zip(self.scales_s, own, strict=True)), **summary})
        return _as_table(rows)

    def details(self) -> pa.Table:
        """Every score.

        Returns:
            A row for each `setting`, `method` and `set`, with the fields of `Scores`, the interval
            of `score` from `low` to `high`, and `points_per_s`. The set "mean" has the summary.

        Examples:
            >>> results = ft.benchmark("tsmf", {"mine": synthetic.tracks(4)})
            >>> results.details()["set"].to_pylist()[:2]
            ['mine', 'mean']
        """
        rows = []
        for setting in self.settings:
            for row in self.table(setting).to_pylist():
                key = {"setting": setting, "method": row["method"]}
                for name, outcome in self._outcomes[setting, row["method"]].items():
                    rows.append(key | {"set": name} | outcome.scores.figures() | _spread([outcome]))
                summary = {self.score if name == MEAN else name: row[name] for name in SUMMARY}
                rows.append(key | {"set": MEAN} | summary)
        return _as_table(rows)

    def to_text(self, style: str = "markdown") -> str:
        """A table for each setting.

        Args:
            style: "markdown" or "latex" (with booktabs), with the best in bold; or "plain".

        Returns:
            The scores in percent.

        Examples:
            >>> results = ft.benchmark("tsmf", {"mine": synthetic.tracks(4)})
            >>> results.to_text("plain").splitlines()[0]
            'With no options: segment_f1 in percent'
        """
        write_table = text.STYLES[one_of(*text.STYLES)("style", style)]
        return "\n\n".join(
            write_table(f"{SETTINGS[each]}: {self.score} in percent", text.lines(self.table(each)))
            for each in self.settings
        )

    def save(self, path: PathLike) -> None:
        """Write the results, whole or not at all.

        Args:
            path: A name that ends in .md or .tex, or in .csv, .parquet or the like for `details`.

        Examples:
            >>> results = ft.benchmark("tsmf", {"mine": synthetic.tracks(4)})
            >>> results.save("results.tex")
        """
        ending = PurePath(public_name(path)).suffix.lower()
        if ending not in TEXT_ENDINGS:
            write(self.details(), path)
            return
        with atomic_path(path) as draft:
            draft.write_text(f"{self.to_text(TEXT_ENDINGS[ending])}\n", encoding="utf-8")

    __repr__ = _repr_markdown_ = to_text

    def _scores(self, sets: Mapping[str, Outcome]) -> list[float]:
        return [getattr(sets[n].scores, self.score) if n in sets else np.nan for n in self.scales_s]


def _spread(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The interval of the mean score, and the speed over all the points."""
    low, high = np.quantile(np.mean([each.resampled for each in outcomes], axis=0), _INTERVAL)
    speed = sum(each.points for each in outcomes) / sum(each.seconds for each in outcomes)
    return {"low": low, "high": high, "points_per_s": speed}


def _mean_ranks(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Among the rows that have every score. The best is 1, and equals share their mean rank."""
    is_whole, scores = ~np.isnan(scores).any(axis=1), scores.round(10)
    own, others = scores[:, None], scores[is_whole]
    ranks = (others > own).sum(axis=1) + ((others == own).sum(axis=1) + 1) / 2
    return np.where(is_whole, ranks.mean(axis=1), np.nan)


def _as_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    def column(name: str) -> pa.Array:
        values = [row.get(name) for row in rows]
        if isinstance(values[0], str):
            return from_strings(map(str, values))
        numbers = nan_as_null(np.array(values, float))
        return numbers.cast(pa.int64()) if isinstance(values[0], int) else numbers

    return pa.table({name: column(name) for name in {name: None for row in rows for name in row}})
