"""Choosing a method's options from labelled tracks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice, unknown
from fasttraj.methods.base import Method
from fasttraj.methods.behaviours import Behaviours
from fasttraj.methods.registry import as_method
from fasttraj.methods.space import search
from fasttraj.methods.tsmf import TSMF
from fasttraj.options import names, one_of, whole
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.tracks import Tracks
from fasttraj.tuning.folds import Folds
from fasttraj.tuning.scores import Scores

SCORES = ("segment_f1", "harmonic_mean", "covering", "purity", "coverage")
BUDGET = 100
FOLDS = 5

Methods = str | Method | Sequence[str | Method] | None
Progress = Callable[[int, int | None], None]


def default_methods() -> list[Method]:
    """What `tune` chooses among when it is given no method."""
    return [TSMF(), Behaviours()]


def tune(
    points: Any,
    method: Methods = None,
    *,
    label: str | None = None,
    truth: str | None = None,
    score: str = SCORES[0],
    budget: int = BUDGET,
    folds: int = FOLDS,
    seed: int = 0,
    fixed: str | Sequence[str] = (),
    threads: int | None = None,
    progress: Progress | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Method:
    """The method, with the options that score best on these labelled tracks.

    `method` is a name, a method, or a list of them that share the `budget` of trials equally. Each
    is first tried as given. Options named in `fixed` keep their value, as `max_gap` always does. A
    method that learns is scored on `folds` that it was not trained on, and then trained on all.
    `Tuner` also tells how well the choice does on trajectories that it has not seen.
    """
    settings: dict[str, Any] = {"score": score, "budget": budget, "folds": folds, "seed": seed}
    tuner = Tuner(
        points, label=label, truth=truth, threads=threads, progress=progress, **settings, **columns
    )
    return tuner.best(method, fixed)


class Tuner:
    """Searches on one labelled table, with the keywords of `tune`. They share their trials.

    `progress` is told the number of trials so far.
    """

    def __init__(
        self,
        points: Any,
        *,
        label: str | None = None,
        truth: str | None = None,
        score: str = SCORES[0],
        budget: int = BUDGET,
        folds: int = FOLDS,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress | None = None,
        **columns: Unpack[ColumnKeywords],
    ) -> None:
        self.score = one_of(*SCORES)("score", score)
        self.budget = whole(1, 10_000)("budget", budget)
        self.seed = whole(0, 2**63 - 1)("seed", seed)
        folds = whole(2, 100)("folds", folds)
        self.folds = Folds(Tracks(points, columns, threads), label, truth, folds, self.seed)
        self._everything = frozenset(range(self.folds.count))
        self._progress = progress
        self._known: dict[tuple[Any, ...], NDArray[np.float64]] = {}
        self._methods: list[Method] = []

    def best(self, method: Methods = None, fixed: str | Sequence[str] = ()) -> Method:
        """The choice that all the labelled tracks make."""
        given, changes = self._choose(self._listed(method), fixed, self._everything)
        chosen = given.replace(**changes)
        return self.folds.trained(chosen, self._everything) if chosen.learns() else chosen

    def cross_validated(self, method: Methods = None, fixed: str | Sequence[str] = ()) -> Scores:
        """Scores with each fold segmented by the choice that the other folds make without it."""
        if self.folds.count < 2:
            raise InputError(
                "Cross-validation needs two labelled trajectories or more, and there is one. ",
                advice("Add some, or name the column that tells them apart with {id}."),
            )
        methods, held_out = self._listed(method), []
        for fold in range(self.folds.count):
            others = self._everything - {fold}
            held_out.append(self._sums(*self._choose(methods, fixed, others), others)[fold])
        return Scores.from_sums(np.array(held_out))

    def scores(self, method: str | Method) -> Scores:
        """Of a method as it stands, on all the tracks."""
        return Scores.from_sums(self.folds.sums(as_method(method)))

    def _listed(self, method: Methods) -> list[Method]:
        if method is None:
            method = default_methods()
        listed: Sequence[Any] = method if isinstance(method, list | tuple) else [method]
        methods = [as_method(each) for each in listed]
        if not 0 < len(methods) <= self.budget:
            raise InputError(
                f"Give at least one method and a trial for each, not {len(methods)} ",
                advice("methods and {budget}.", budget=self.budget),
            )
        return methods

    def _choose(
        self, methods: list[Method], fixed: str | Sequence[str], folds: frozenset[int]
    ) -> tuple[Method, dict[str, Any]]:
        """The best method and changes to its options, judged on these folds and no others."""
        options = {name: None for method in methods for name in method.options()}
        fixed = names("fixed", fixed)
        for name in fixed:
            if name not in options:
                raise unknown("option", name, options)
        scales, budget, results = self.folds.scales(folds), self.budget // len(methods), []
        for method in methods:
            space = {k: v for k, v in method.search_space(scales).items() if k not in fixed}
            judge = partial(self._judge, method, folds)
            results.append((method, *search(space, vars(method), judge, budget, self.seed)))
        return max(results, key=lambda result: result[2])[:2]

    def _judge(self, method: Method, folds: frozenset[int], changes: dict[str, Any]) -> float:
        try:
            method.replace(**changes)
        except InputError:  # on data of extreme scales, a range can pass an option's limit
            return -np.inf
        sums = [
            self._sums(method, changes, folds - {fold} or folds)[fold] for fold in sorted(folds)
        ]
        # The last bits depend on the order of the rows, and must not decide between equal trials.
        return float(round(getattr(Scores.from_sums(np.array(sums)), self.score), 10))

    def _sums(
        self, method: Method, changes: dict[str, Any], training: frozenset[int]
    ) -> NDArray[np.float64]:
        """Each fold's sums. If nothing is learnt, one segmentation serves every choice of folds."""
        # Methods need not be hashable. Keeping them alive keeps their ids distinct.
        key = (id(method), tuple(changes.items()), training if method.learns() else None)
        if key not in self._known:
            self._methods.append(method)
            trial = method.replace(**changes)
            trial = self.folds.trained(trial, training) if method.learns() else trial
            self._known[key] = self.folds.sums(trial)
            if self._progress:
                self._progress(len(self._known), None)
        return self._known[key]
