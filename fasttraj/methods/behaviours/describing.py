"""A model from a fit: behaviours in order of speed, their reach and their description."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttraj.markov.chain import Chain, even_rates
from fasttraj.methods.behaviours.blocks import AIMLESS_COSINE, STAY_SPEED
from fasttraj.methods.behaviours.model import Decoder, Model
from fasttraj.methods.behaviours.observations import CELLS_PER_UNIT, Observations
from fasttraj.methods.behaviours.sample import Sample

# Behaviours reach this many times slower and faster than any speed that was kept up in the sample,
# and this many standard deviations beyond any such value of a user's column.
_REACH = 2.0
_ANY = 1e38
# A behaviour is hard to tell from another if this share of it is taken for that one.
_CONFUSED_SHARE = 0.25
# Independent errors of position make a track double back, and the mean cosine of its turns -0.4.
_NOISE_COSINE = -0.2
# Quantiles are taken from about this many values at most.
_QUANTILE_VALUES = 20_000

Indices = NDArray[np.integer]


@dataclass(frozen=True)
class Lesson:
    """A sample, as a fit sees it."""

    sample: Sample
    seen: Observations
    scale_s: float
    unit_s: float
    typical_speed: float
    columns: tuple[str, ...]

    @cached_property
    def step_s(self) -> float:
        return _quantiles(self.seen.seconds[self.seen.seconds > 0], 0.5)[0] or self.unit_s


def first_chain(lesson: Lesson, count: int) -> Chain:
    """Every behaviour lasts as long as the scale. Steps count up to a few times that."""
    spell_s = max(lesson.scale_s, lesson.step_s)
    shortest_s = max(lesson.step_s / 8, spell_s / 1e12)  # keeps the ladder of steps short
    return Chain(even_rates(count, spell_s), shortest_s, 4 * spell_s)


def confusion(states: Indices, guesses: Indices, count: int) -> NDArray[np.float64]:
    """The share of each state (rows) that was taken for each. A state of -1 is left out."""
    pairs = (states.astype(np.intp) * count + guesses)[states >= 0]
    counts = np.bincount(pairs, minlength=count * count).reshape(count, count)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def make_model(
    lesson: Lesson,
    decoder: Decoder,
    states: Indices,
    confused: NDArray[np.float64],
    names: list[Any] | None,
    log_likelihood: float | None,
) -> Model:
    """`states` has each cell's behaviour, or -1; `confused` is a `confusion`."""
    rows = _describe(lesson, decoder, states)
    order = np.argsort([row["speed_mps"] or 0.0 for row in rows], kind="stable")
    rows, confused = [rows[state] for state in order], confused[np.ix_(order, order)]
    np.fill_diagonal(confused, 0)
    for row, shares in zip(rows, confused, strict=True):
        row["mistaken_for"] = int(shares.argmax()) if shares.max() >= _CONFUSED_SHARE else None

    has_cell = lesson.seen.cells.weight > 0
    slowest, fastest = _kept_up(lesson.seen.cells.speed[has_cell])
    reach = [(slowest / _REACH, fastest * _REACH)]
    for values in lesson.seen.own[:, has_cell]:
        known = values[~np.isnan(values)]
        margin = _REACH * known.std(dtype=float) if len(known) else 0.0
        least, most = _kept_up(known)
        reach.append((least - margin, most + margin))
    low, high = np.clip(reach, -_ANY, _ANY).T.copy()
    return Model(
        decoder.reordered(order),
        lesson.scale_s,
        lesson.unit_s,
        CELLS_PER_UNIT,
        lesson.step_s,
        low,
        high,
        None if names is None else [names[state] for state in order],
        {name: [row[name] for row in rows] for name in rows[0]},
        log_likelihood,
    )


def _describe(lesson: Lesson, decoder: Decoder, states: Indices) -> list[dict[str, Any]]:
    seen, cells, count = lesson.seen, lesson.seen.cells, len(decoder)
    starts = np.flatnonzero(np.diff(states, prepend=-2))
    spell, spell_s = states[starts], np.add.reduceat(seen.seconds, starts, dtype=float)
    time_s = np.bincount(spell + 1, spell_s, count + 1)[1:]
    # A gap counts with the last behaviour that was seen before it.
    known = np.flatnonzero(spell >= 0)
    last = known[np.maximum(starts[known].searchsorted(cells.offsets[:-1]) - 1, 0)]
    gap_s = np.bincount(spell[last], lesson.sample.gap_s, count)
    cosines, has_turn = seen.turn_cosines, (cells.length > 0) & (np.roll(cells.length, 1) > 0)

    rows = []
    for state, leaving in enumerate(decoder.chain.rates.sum(axis=1).tolist()):
        members = _some(np.flatnonzero(states == state))
        speed, slow, fast = _quantiles(cells.speed[members], 0.5, 0.1, 0.9)
        turns = np.degrees(np.arccos(cosines[members[has_turn[members]]].clip(-1, 1)))
        cosine = cosines[members].mean() if len(members) else 1.0
        is_stay = cosine < AIMLESS_COSINE and (speed or 0) < STAY_SPEED * lesson.typical_speed
        row = {
            "share_of_time": float(time_s[state] / time_s.sum()),
            "speed_mps": speed,
            "slow_mps": slow,
            "fast_mps": fast,
            "turn_deg": _quantiles(turns, 0.5)[0],
            "duration_s": _quantiles(spell_s[spell == state], 0.5)[0],
        }
        for name, values in zip(lesson.columns, seen.own[:, members], strict=True):
            row[f"median_{name}"] = _quantiles(values[~np.isnan(values)], 0.5)[0]
        row["mean_spell_s"] = 1 / leaving if leaving else None
        row["time_s"], row["gap_s"] = float(time_s[state]), float(gap_s[state])
        row["only_noise"] = int(is_stay or cosine < _NOISE_COSINE)
        rows.append(row)
    return rows


def _some(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: 1 + len(values) // _QUANTILE_VALUES]


def _quantiles(values: NDArray[Any], *shares: float) -> list[Any]:
    if not len(values):
        return [None] * len(shares)
    return list(np.quantile(_some(values).astype(float).clip(-_ANY, _ANY), shares).tolist())


def _kept_up(values: NDArray[np.float32]) -> tuple[float, float]:
    """The least and the greatest value that three cells in five reach, so a wild one is not."""
    if len(values) < 5:
        return -_ANY, _ANY
    # The median of five is that of the fifth and the middle two of the other four.
    a, b, c, d, e = (values[k : len(values) - 4 + k] for k in range(5))
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    medians = e.clip(np.minimum(low, high), np.maximum(low, high))
    return float(medians.min()), float(medians.max())
