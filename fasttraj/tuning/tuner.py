"""Choosing a method's options from labelled tracks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice, unknown
from fasttraj.methods.base import Method
from fasttraj.methods.baselines.gap import Gap
from fasttraj.methods.behaviours import Behaviours
from fasttraj.methods.registry import as_method
from fasttraj.methods.space import AfterLearning, search
from fasttraj.methods.tsmf import TSMF
from fasttraj.options import names, one_of, whole
from fasttraj.runtime.progress import Progress
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tracks.tracks import Tracks
from fasttraj.tuning.folds import Folds
from fasttraj.tuning.scores import Scores, Tolerance

SCORES = ("segment_f1", "harmonic_mean", "covering", "purity", "coverage", "boundary_f1")
BUDGET = 100
FOLDS = 5

Methods = str | Method | Sequence[str | Method] | None
FoldSet = frozenset[int]


class _Trial(NamedTuple):
    """A method as it was given, and changes to its options."""

    given: Method
    learning: tuple[tuple[str, Any], ...]
    """Those that it is trained with."""
    afterwards: tuple[tuple[str, Any], ...]

    @property
    def key(self) -> tuple[Any, ...]:
        return id(self.given), self.learning, self.afterwards  # methods need not be hashable


Tried = list[tuple[_Trial, NDArray[np.float64]]]
"""The trials of a search in turn, each with a row of sums for each fold."""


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
    tolerance: Tolerance = None,
    budget: int = BUDGET,
    folds: int = FOLDS,
    seed: int = 0,
    fixed: str | Sequence[str] = (),
    threads: int | None = None,
    progress: Progress | None = None,
    **columns: Unpack[ColumnKeywords],
) -> Method:
    """Choose a method's options from labelled tracks.

    A method that learns is scored on folds that it was not trained on, and then trained on all.
    `Tuner` also tells how well the choice does on trajectories that it has not seen.

    Args:
        points: Any table of labelled tracks.
        method: A name, a method, or a list of them that share the budget equally. Each is first
            tried as given. By default, `TSMF` and `Behaviours`.
        label: The column of true behaviours.
        truth: A column of true segment ids, to use in place of the streaks of one label.
        score: The field of `Scores` to make highest.
        tolerance: As for `evaluate`. To make `boundary_f1` highest, it is "auto" by default.
        budget: The most trials.
        folds: How many groups of whole trajectories to cross-validate with.
        seed: Of the folds and the search.
        fixed: Options that keep their value, as `max_gap` always does.
        threads: By default, as many as Arrow uses.
        progress: Is told the number of segmentations so far.
        **columns: The usual column keywords.

    Returns:
        The best method, ready for `segment` and `save`.

    Examples:
        >>> points = synthetic.tracks(6)
        >>> method = ft.tune(points, "cbsmot", label="label", budget=20)
        >>> method.name
        'cbsmot'
    """
    tuner = Tuner(
        points,
        label=label,
        truth=truth,
        score=score,
        tolerance=tolerance,
        budget=budget,
        folds=folds,
        seed=seed,
        threads=threads,
        progress=progress,
        **columns,
    )
    return tuner.best(method, fixed)


class Tuner:
    """Searches on one labelled table, which share their trials.

    Args:
        points: Any table of labelled tracks.
        label: As for `tune`, like all the keywords.
        truth: A column of true segment ids.
        score: The field of `Scores` to make highest.
        tolerance: Of `boundary_f1`.
        budget: The most trials in a search.
        folds: How many groups of whole trajectories to cross-validate with.
        seed: Of the folds and the search.
        threads: By default, as many as Arrow uses.
        progress: Is told the number of segmentations so far.
        **columns: The usual column keywords.

    Examples:
        >>> from fasttraj.tuning import Tuner
        >>> tuner = Tuner(synthetic.tracks(6), label="label", budget=10)
        >>> tuner.cross_validated("spd").segment_f1 > tuner.scores("gap").segment_f1
        True
    """

    def __init__(
        self,
        points: Any,
        *,
        label: str | None = None,
        truth: str | None = None,
        score: str = SCORES[0],
        tolerance: Tolerance = None,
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
        if score == "boundary_f1" and tolerance is None:
            tolerance = "auto"
        tracks = Tracks(points, columns, threads)
        self.folds = Folds(tracks, label, truth, folds, self.seed, tolerance)
        self._everything = frozenset(range(self.folds.count))
        self._progress = progress
        self._known: dict[tuple[Any, ...], NDArray[np.float64]] = {}
        self._trained: dict[tuple[Any, ...], Method | InputError] = {}
        self._methods: list[Method] = []  # kept alive, so that their ids stay distinct

    def best(self, method: Methods = None, fixed: str | Sequence[str] = ()) -> Method:
        """The choice that all the labelled tracks make.

        Args:
            method: As for `tune`.
            fixed: As for `tune`.

        Returns:
            The best method, trained if it learns.

        Examples:
            >>> from fasttraj.tuning import Tuner
            >>> tuner = Tuner(synthetic.tracks(6), label="label", budget=10)
            >>> tuner.best("spd").name
            'spd'
        """
        chosen = self._choose(self._listed(method), fixed, self._everything)
        return self._ready(chosen, self._everything)

    def cross_validated(self, method: Methods = None, fixed: str | Sequence[str] = ()) -> Scores:
        """Scores with each fold segmented by the choice that the other folds make without it.

        Where they have too little to learn from, the fold is cut at its gaps alone.

        Args:
            method: As for `tune`.
            fixed: As for `tune`.

        Returns:
            The scores to expect on new tracks.

        Examples:
            >>> from fasttraj.tuning import Tuner
            >>> tuner = Tuner(synthetic.tracks(6), label="label", budget=10)
            >>> tuner.cross_validated("spd").segment_f1 > 0.3
            True
        """
        chosen = self._held_out(method, fixed)
        return Scores.from_sums(np.array([self._sums(*each)[k] for k, each in enumerate(chosen)]))

    def choices(self, method: Methods = None, fixed: str | Sequence[str] = ()) -> list[Method]:
        """For each fold, the method that `cross_validated` segments it with.

        Args:
            method: As for `tune`.
            fixed: As for `tune`.

        Returns:
            The methods, in the order of the folds.

        Examples:
            >>> from fasttraj.tuning import Tuner
            >>> tuner = Tuner(synthetic.tracks(6), label="label", budget=10)
            >>> len(tuner.choices("spd"))
            5
        """
        return [self._ready_or_gaps(*each) for each in self._held_out(method, fixed)]

    def scores(self, method: str | Method) -> Scores:
        """Of a method as it stands, on all the tracks.

        Args:
            method: A name or a method.

        Returns:
            What `evaluate` would.

        Examples:
            >>> from fasttraj.tuning import Tuner
            >>> tuner = Tuner(synthetic.tracks(6), label="label", budget=10)
            >>> tuner.scores(ft.Gap(max_gap=None)).segments
            6
        """
        return Scores.from_sums(self.folds.sums(as_method(method)))

    def _held_out(
        self, method: Methods, fixed: str | Sequence[str]
    ) -> list[tuple[_Trial, FoldSet]]:
        """For each fold, the choice of the other folds, and those folds."""
        if self.folds.count < 2:
            raise InputError(
                "Cross-validation needs two labelled trajectories or more, and there is one. ",
                advice("Add some, or name the column that tells them apart with {id}."),
            )
        methods = self._listed(method)
        others = [self._everything - {fold} for fold in range(self.folds.count)]
        return [(self._choose(methods, fixed, each), each) for each in others]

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
        self._methods += methods
        return methods

    def _choose(self, methods: list[Method], fixed: str | Sequence[str], folds: FoldSet) -> _Trial:
        """The best trial that these folds can train, judged on them and no others."""
        options = {name: None for method in methods for name in method.options()}
        fixed = names("fixed", fixed)
        for name in fixed:
            if name not in options:
                raise unknown("option", name, options)
        searches = [self._search(m, fixed, folds, self.budget // len(methods)) for m in methods]
        every = [each for tried in searches for each in tried]
        ranked = [trial for trial, _ in sorted(every, key=lambda each: -self._value(each[1]))]
        if any(method.learns() for method in methods):
            ranked = self._trusted(searches) + ranked
        return next((trial for trial in ranked if self._can_train(trial, folds)), ranked[0])

    def _search(self, method: Method, fixed: Sequence[str], folds: FoldSet, budget: int) -> Tried:
        ranges = method.search_space(self.folds.scales(folds))
        space = {name: values for name, values in ranges.items() if name not in fixed}
        late = {name for name, values in space.items() if isinstance(values, AfterLearning)}
        tried = []

        def judge(changes: dict[str, Any]) -> float:
            try:
                method.replace(**changes)
            except InputError:  # on data of extreme scales, a range can pass an option's limit
                return -np.inf
            early = tuple(change for change in changes.items() if change[0] not in late)
            trial = _Trial(method, early, tuple(c for c in changes.items() if c[0] in late))
            sums = [self._sums(trial, folds - {fold} or folds)[fold] for fold in sorted(folds)]
            tried.append((trial, np.array(sums)))
            return self._value(tried[-1][1])

        search(space, vars(method), judge, budget, self.seed)
        return tried

    def _trusted(self, searches: list[Tried]) -> list[_Trial]:
        """The trials within a standard error of the best, the least searched first.

        A learner is scored on tracks that it has not seen, whereas the best of many trials has
        been lucky on these. So methods as given lead, learners first, unless a search clearly wins.
        """
        firsts = sorted(
            (tried[0] for tried in searches), key=lambda each: not each[0].given.learns()
        )
        found = [
            (max(tried, key=lambda each: self._value(each[1]))[0], self._expected(tried))
            for tried in searches
        ]
        candidates = [(trial, self._value(sums)) for trial, sums in firsts]
        candidates += sorted(found, key=lambda each: -each[1])
        best = max(value for _, value in candidates)
        error = math.sqrt(best * (1 - best) / Scores.from_sums(firsts[0][1]).true_segments)
        return [trial for trial, value in candidates if value >= best - error]

    def _expected(self, tried: Tried) -> float:
        """The score of a search, with each fold given the trial that the other folds prefer."""
        folds, held_out = np.arange(len(tried[0][1])), []
        for fold in folds:
            others = folds != fold if len(folds) > 1 else folds
            held_out.append(max(tried, key=lambda each: self._value(each[1][others]))[1][fold])
        return self._value(np.array(held_out))

    def _value(self, sums: NDArray[np.float64]) -> float:
        # The last bits depend on the order of the rows, and must not decide between equal trials.
        return float(round(getattr(Scores.from_sums(sums), self.score), 10))

    def _sums(self, trial: _Trial, training: FoldSet) -> NDArray[np.float64]:
        """Each fold's sums. If nothing is learnt, one segmentation serves every choice of folds."""
        key = (*trial.key, training if trial.given.learns() else None)
        if key not in self._known:
            self._known[key] = self.folds.sums(self._ready_or_gaps(trial, training))
            if self._progress:
                self._progress(len(self._known), None)
        return self._known[key]

    def _ready_or_gaps(self, trial: _Trial, training: FoldSet) -> Method:
        can_cut = self._can_train(trial, training)
        return self._ready(trial, training) if can_cut else Gap(max_gap=trial.given.max_gap)

    def _can_train(self, trial: _Trial, training: FoldSet) -> bool:
        try:
            self._ready(trial, training)
        except InputError:
            return False
        return True

    def _ready(self, trial: _Trial, training: FoldSet) -> Method:
        """The trial's method, trained if it learns. A training that fails is tried only once."""
        method = trial.given.replace(**dict(trial.learning))
        if method.learns():
            key = (id(trial.given), trial.learning, training)
            if key not in self._trained:
                try:
                    self._trained[key] = self.folds.trained(method, training)
                except InputError as error:
                    self._trained[key] = InputError(error)  # without the frames that it holds
            if isinstance(outcome := self._trained[key], InputError):
                raise InputError(outcome)
            method = outcome
        return method.replace(**dict(trial.afterwards)) if trial.afterwards else method
