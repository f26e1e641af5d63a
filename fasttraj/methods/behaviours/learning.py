"""Fitting behaviours to sampled cells, with labels or without. A state of -1 leaves a cell out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice
from fasttraj.methods.behaviours.model import Mixtures, cheapest_states
from fasttraj.signals.cells import Cells
from fasttraj.signals.channels import OWN, SPEED, TURN, Channels, weight_row

# Nats for a switch: without labels, and for each root unit of time in the median true segment.
_SWITCH_COST = 8.0
_SWITCH_COST_PER_ROOT_UNIT = 1.6
_ROUNDS = 8
# A labelled behaviour may hold several motions, as a bus both cruises and halts.
_GAUSSIANS_PER_LABEL = 3
_CELLS_PER_GAUSSIAN = 30
# Every Gaussian has at least this share of the channel's whole variance.
_FLOOR = 0.01
# How much a label's rarity counts against it.
_PRIOR = 0.2

States = NDArray[np.integer]


class Fit(NamedTuple):
    mixtures: Mixtures
    states: States
    switch_cost: float


def fit_without_labels(cells: Cells, channels: Channels, count: int, penalty: float) -> Fit:
    """Alternate between fitting and decoding, from several first splits, and keep the best."""
    floors, moving = _floors(channels), cells.weight > 0
    speed = channels.values[SPEED]
    splits = [
        _equal_shares(channels.values[c], count) for c in (SPEED, TURN, *range(OWN, len(floors)))
    ]
    slowest, fastest = np.quantile(speed[moving], [0.01, 0.99]).tolist()
    splits.append(np.linspace(slowest, fastest, count + 1)[1:-1].searchsorted(speed))
    best, least = None, np.inf
    for states in splits:
        for _ in range(_ROUNDS):
            mixtures = _gaussians(channels, states, count, floors)
            costs = mixtures.costs(channels, count)
            states = cheapest_states(cells, costs, _SWITCH_COST * penalty)
        nats = np.take_along_axis(costs, states[None], 0).sum(dtype=float)
        states = np.where(moving, states, -1)
        nats += _SWITCH_COST * penalty * len(segment_starts(states))
        if nats < least and len(np.unique(states[moving])) == count:
            best, least = Fit(mixtures, states, _SWITCH_COST), nats
    if best is None:
        raise InputError(
            f"These tracks do not show {count} distinct behaviours. ",
            advice("Ask for fewer with {n}, lower {penalty}, or give more points."),
        )
    return best


def fit_labels(cells: Cells, channels: Channels, states: States, count: int) -> Fit:
    floors, rows = _floors(channels), []
    for label in range(count):
        members = np.flatnonzero(states == label)
        own = Channels(channels.values.take(members, 1), channels.weights.take(members, 1))
        wanted = int(np.clip(len(members) // _CELLS_PER_GAUSSIAN, 1, _GAUSSIANS_PER_LABEL))
        parts = _equal_shares(own.values[SPEED], wanted)
        for _ in range(_ROUNDS):
            _, parts, sizes = np.unique(parts, return_inverse=True, return_counts=True)
            fitted = _gaussians(own, parts, len(sizes), floors, np.log(sizes / len(parts)))
            parts = fitted.costs(own, len(sizes)).argmin(axis=0)
        rarity = _PRIOR * np.log(len(members) / np.count_nonzero(states >= 0))
        rows.append(
            (np.full(len(sizes), label), fitted.log_share + rarity, fitted.mean, fitted.variance)
        )
    starts = segment_starts(states)
    units = np.median(np.add.reduceat(cells.weight, starts)[states[starts] >= 0])
    mixtures = Mixtures(*map(np.concatenate, zip(*rows, strict=True)))
    return Fit(mixtures, states, _SWITCH_COST_PER_ROOT_UNIT * float(np.sqrt(units)))


def segment_starts(states: States) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(states, prepend=-2))


def _equal_shares(values: NDArray[Any], count: int) -> States:
    return np.quantile(values, np.arange(1, count) / count).searchsorted(values)


def _floors(channels: Channels) -> NDArray[np.float64]:
    whole = _gaussians(channels, np.zeros(channels.values.shape[1], int), 1, 0.0)
    return _FLOOR * whole.variance[0] + 1e-9 * (1 + whole.mean[0] ** 2)


def _gaussians(
    channels: Channels, states: States, count: int, floors: Any, log_share: Any = None
) -> Mixtures:
    """One for each state. Where a state never saw a channel, it takes that of all the cells."""
    mean, variance = np.empty((2, count, len(channels.values)))
    for channel, values in enumerate(channels.values.astype(np.float64)):
        weight = channels.weights[weight_row(channel)]
        sums = np.stack([np.bincount(states, weight * values**power, count) for power in range(3)])
        total, linear, square = np.where(sums[0] > 0, sums, sums.sum(axis=1, keepdims=True))
        mean[:, channel] = linear / np.maximum(total, 1e-30)
        variance[:, channel] = np.maximum(
            square / np.maximum(total, 1e-30) - mean[:, channel] ** 2, 0
        )
    log_share = np.zeros(count) if log_share is None else log_share
    return Mixtures(np.arange(count), log_share, mean, variance + floors)
