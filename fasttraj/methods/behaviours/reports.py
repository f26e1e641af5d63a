"""Tables about a model, and about models with different numbers of behaviours."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from fasttraj.errors import InputError
from fasttraj.methods.behaviours.model import Model
from fasttraj.methods.behaviours.names import as_arrow
from fasttraj.methods.behaviours.unlabelled import Unlabelled
from fasttraj.tables.arrays import from_numpy, from_strings, nan_as_null

# Entries of a description that are shown as words, so that they follow a change of names.
_NOTED = ("only_noise", "mistaken_for")


def names_or_numbers(model: Model) -> list[Any]:
    return model.names or list(range(len(model.decoder)))


def description_table(model: Model) -> pa.Table:
    figures = {k: _floats(v) for k, v in model.description.items() if k not in _NOTED}
    behaviours = as_arrow(names_or_numbers(model))
    return pa.table({"behaviour": behaviours, **figures, "note": from_strings(_notes(model))})


def transition_table(model: Model, seconds: float) -> pa.Table:
    names, chain = names_or_numbers(model), model.decoder.chain
    # Long after the start the matrix no longer changes, and rounding errors would only grow.
    seconds = min(seconds, 1e12 / max(chain.rates.max(), 1e-30))
    matrix = chain.over(np.array([seconds]))[0]
    columns = {
        f"to_{name}": from_numpy(column) for name, column in zip(names, matrix.T, strict=True)
    }
    return pa.table({"behaviour": as_arrow(names), **columns})


def counts_table(sample: Unlabelled, counts: Iterable[int]) -> pa.Table:
    """A row for a fit of each number of behaviours."""
    seen = sample.seen
    rows: list[tuple[Any, ...]] = []
    for count in counts:
        try:
            model = sample.model(count)
        except InputError:
            rows.append((count, None, None, None, None, "not this many distinct behaviours"))
            continue
        decoder, weight = model.decoder, seen.cells.weight
        costs = decoder.evidence.costs(seen)
        states = decoder.states(seen, costs)
        sure = decoder.probabilities(seen, costs)[states, np.arange(len(seen))]
        assert model.log_likelihood is not None
        bic = (
            sample.parameters(count) * math.log1p(weight.sum(dtype=float))
            - 2 * model.log_likelihood
        )
        notes = "; ".join(f"{k}: {note}" for k, note in enumerate(_notes(model)) if note)
        smallest = min(model.description["share_of_time"])
        certainty = float(np.average(sure, weights=seen.seconds))
        rows.append((count, model.log_likelihood, bic, certainty, smallest, notes))
    numbers, *figures, all_notes = zip(*rows, strict=True)
    titles = ("log_likelihood", "bic", "mean_probability", "smallest_share")
    table = dict(zip(titles, map(_floats, figures), strict=True))
    return pa.table({"n": from_numpy(np.array(numbers)), **table, "note": from_strings(all_notes)})


def _notes(model: Model) -> list[str]:
    names = dict(enumerate(names_or_numbers(model)))
    noise, rivals = (model.description.get(entry, [None] * len(names)) for entry in _NOTED)
    notes = []
    for is_noise, rival in zip(noise, rivals, strict=True):
        parts = ["only position noise"] if is_noise else []
        parts += [f"hard to tell from {names[rival]}"] if rival in names else []
        notes.append(", ".join(parts))
    return notes


def _floats(values: Iterable[float | None]) -> pa.Array:
    return nan_as_null(np.array(values, float))
