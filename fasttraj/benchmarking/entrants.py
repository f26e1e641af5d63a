"""The rows of a benchmark: which method each runs, on each set and in each setting."""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fasttraj.benchmarking.sets import ALL, LabelledSet, listed
from fasttraj.errors import InputError, unknown
from fasttraj.methods.base import Method
from fasttraj.methods.behaviours import Behaviours
from fasttraj.methods.registry import METHODS
from fasttraj.methods.tsmf import TSMF
from fasttraj.tuning.comparison import blind_rules, refuse_equal_names
from fasttraj.tuning.tuner import default_methods

DEFAULTS, SCALE, TUNED = "defaults", "scale", "tuned"


@dataclass(frozen=True)
class Entrant:
    """A method that runs as it is given."""

    name: str
    method: Method

    def takes_part(self, setting: str) -> bool:
        return setting == TUNED or not self.method.learns() or isinstance(self.method, Behaviours)

    def untuned(self, on: LabelledSet, scale_s: float | None) -> Method:
        method = self._at(scale_s)
        if isinstance(method, Behaviours) and method.model is None:
            return method.trained(on.points, label=None, truth=None, **on.keywords)
        return method

    def to_tune(self) -> list[Method]:
        return [self.method]

    def _at(self, scale_s: float | None) -> Method:
        return self.method if scale_s is None else self.method.at_scale(scale_s)


class _Fitted(Entrant):
    """A baseline with one model for the whole set, which is fitted without labels."""

    def takes_part(self, setting: str) -> bool:
        return setting != TUNED

    def untuned(self, on: LabelledSet, scale_s: float | None) -> Method:
        method: Any = self._at(scale_s)
        return method.fit(on.points, **method.options(), **on.keywords)


class _Tune(Entrant):
    """What `tune` does when it is given no method."""

    def takes_part(self, setting: str) -> bool:
        return setting == TUNED

    def to_tune(self) -> list[Method]:
        return [method.replace(max_gap=self.method.max_gap) for method in default_methods()]


def built_in() -> dict[str, Entrant]:
    rows: list[Entrant] = [_Tune("tune", TSMF())]
    for name, kind in METHODS.items():
        rows.append(Entrant(name, kind()))
        if hasattr(kind, "fit") and not kind.learns():
            rows.append(_Fitted(f"{name}-fitted", kind()))
    return {row.name: row for row in rows}


def entrants(methods: Any, max_gap: Any) -> list[Entrant]:
    """Those asked for, all with one `max_gap`, and then the blind rules."""
    blind = [Entrant(name, method) for name, method in blind_rules(max_gap)]
    asked = [row for each in listed(methods) for row in _resolved(each)]
    rows = [replace(row, method=row.method.replace(max_gap=max_gap)) for row in asked]
    rows = [row for row in rows if row not in blind] + blind
    refuse_equal_names([row.name for row in rows])
    return rows


def _resolved(given: Any) -> Iterator[Entrant]:
    if isinstance(given, Mapping):
        for name, method in given.items():
            yield from (replace(row, name=str(name)) for row in _resolved(method))
    elif not isinstance(given, str):
        yield _own(given)
    elif ":" in given:
        try:
            found = pkgutil.resolve_name(given)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import {given}: {error}. Write it as module:Class.") from None
        yield _own(found)
    elif given == ALL:
        yield from built_in().values()
    elif given.lower() in built_in():
        yield built_in()[given.lower()]
    elif given not in dict(blind_rules(None)):
        raise unknown("method", given, built_in())


def _own(given: Any) -> Entrant:
    method = given() if isinstance(given, type) and issubclass(given, Method) else given
    if not isinstance(method, Method):
        raise InputError(f"{given!r} is not a method. Make it a subclass of fasttraj.Method.")
    return Entrant(getattr(method, "name", type(method).__name__), method)
