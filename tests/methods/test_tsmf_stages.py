"""Each stage of the default method, against a slow and obvious version of it."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fasttraj.markov.viterbi import decode
from fasttraj.methods.tsmf import TSMF
from fasttraj.methods.tsmf.merging import merge_pieces
from fasttraj.methods.tsmf.pearson import THRESHOLD, choose_candidates, pearson_scores
from fasttraj.methods.tsmf.pieces import make_pieces
from fasttraj.methods.tsmf.states import share_states
from fasttraj.signals.cells import CELLS_PER_UNIT, make_cells
from fasttraj.signals.channels import OWN, measure_channels
from fasttraj.signals.placing import place_cuts
from fasttraj.signals.standardising import OWN_FLOOR, standardise
from tests.tracks import PLANAR, fixes_of, wanders

K = TSMF.constants
IMPORTANCE = np.array([1, 2, 0.5, 3])


@st.composite
def stages(draw):
    s = SimpleNamespace(fixes=fixes_of(draw(wanders()), channels=["depth"], **PLANAR))
    s.units = TSMF().units(s.fixes) * draw(st.sampled_from([1, 4]))
    s.cells = make_cells(s.fixes, s.units)
    s.channels = measure_channels(s.fixes, s.cells, K.speed_knee, K.surge_offset)
    s.raw, s.weights = (
        s.channels.values.astype(float),
        s.channels.weights[[0, 0, 0, 1]].astype(float),
    )
    s.floors, s.contrasts = standardise(
        s.cells, s.channels, (K.speed_floor, K.turn_floor, K.surge_floor)
    )
    s.values = s.channels.values.astype(float)
    s.scores = pearson_scores(s.channels, IMPORTANCE)
    s.candidates = choose_candidates(s.cells, s.scores, s.units)
    s.pieces = make_pieces(s.cells, s.channels, IMPORTANCE, s.floors, s.candidates.copy())
    return s


def runs(offsets):
    return enumerate(itertools.pairwise(offsets.tolist()))


def moments(values, weights):
    if not weights.sum():
        return 0.0, 0.0
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights)


def cells_between(s, start, end):
    return np.arange(s.pieces.cell[start] + 1, s.pieces.cell[end] + 1)


def nats(s, run, start, end):
    cells = cells_between(s, start, end)
    return sum(
        importance * w.sum() * math.log(moments(v, w)[1] + floor) / 2
        for v, w, importance, floor in zip(
            s.values[:, cells], s.weights[:, cells], IMPORTANCE, s.floors[:, run], strict=True
        )
    )


@given(stages())
def test_cells_are_the_first_fixes_far_enough_apart(s):
    expected = []
    for run, (first, stop) in runs(s.fixes.offsets):
        kept = [first]
        for fix in range(first + 1, stop):
            if s.fixes.time[fix] - s.fixes.time[kept[-1]] >= int(s.units[run] / CELLS_PER_UNIT):
                kept.append(fix)
        expected += sorted({first, *kept[:-1], stop - 1})
    assert s.cells.fix.tolist() == expected


@given(stages())
def test_channels(s):
    for run, (first, stop) in runs(s.cells.offsets):
        fix = s.cells.fix[first:stop]
        steps, seconds = (
            np.diff(s.fixes.x[fix] + 1j * s.fixes.y[fix]),
            np.diff(s.fixes.time[fix]) / 1e9,
        )
        if len(steps) < 2 or not steps.any():
            continue
        speed = abs(steps) / seconds / (abs(steps).sum() / seconds.sum())
        direction = steps / np.maximum(abs(steps), 1e-150)
        bend = 2 - 2 * (direction[1:] * direction[:-1].conj()).real

        def lesser(changes):
            return np.minimum([np.inf, *changes], [*changes, np.inf])

        found, own = s.raw[:, first + 1 : stop], s.weights[:, first + 1 : stop]
        np.testing.assert_allclose(own[0], np.minimum(seconds * 1e9 / s.units[run], 1), rtol=1e-6)
        np.testing.assert_allclose(
            found[0], K.speed_knee * np.log1p(speed / K.speed_knee), atol=1e-3
        )
        np.testing.assert_allclose(found[1] ** 4, lesser(bend), atol=1e-5)
        np.testing.assert_allclose(
            found[2], np.log(lesser(abs(np.diff(speed))) + K.surge_offset), atol=1e-2
        )
        for cell, (a, b) in enumerate(itertools.pairwise(fix)):
            known = [depth for depth in s.fixes.channels[0][a + 1 : b + 1] if not np.isnan(depth)]
            assert (own[3, cell] > 0) == bool(known)
            assert not known or found[3, cell] == pytest.approx(np.mean(known), abs=1e-4)


@given(stages())
def test_standardising_and_contrast(s):
    for (run, (first, stop)), channel in itertools.product(runs(s.cells.offsets), range(4)):
        known = first + np.flatnonzero(s.weights[channel, first:stop])
        raw, w = s.raw[channel, known], s.weights[channel, known]
        mean, variance = moments(raw, w)
        if variance < 1e-4:
            continue
        floor = (K.speed_floor, K.turn_floor, K.surge_floor, OWN_FLOOR * variance)[channel]
        noise = (w[1:] * np.diff(raw) ** 2 * (np.diff(known) == 1)).sum() / w.sum() / 2
        np.testing.assert_allclose(
            s.values[channel, known], (raw - mean) / math.sqrt(variance + floor), atol=1e-3
        )
        assert s.floors[channel, run] == pytest.approx(floor / (variance + floor), rel=1e-2)
        assert s.contrasts[channel, run] == pytest.approx(
            (variance + floor) / (noise + floor), rel=1e-2
        )


@given(stages())
def test_scores_are_pearson_coefficients_of_the_windows(s):
    def vector(cells):
        means = [
            moments(v, w)[0] for v, w in zip(s.values[:, cells], s.weights[:, cells], strict=True)
        ]
        half = np.append(np.sqrt(IMPORTANCE) * means, 1)
        return np.append(half, -half)

    expected = np.full(len(s.cells), np.nan)
    for _, (first, stop) in runs(s.cells.offsets):
        for cell in range(first + 2, stop - 2):
            windows = slice(cell - 2, cell + 1), slice(cell + 1, min(cell + 4, stop))
            expected[cell] = np.corrcoef(*map(vector, windows))[0, 1]
    np.testing.assert_allclose(s.scores, expected, atol=1e-4)


@given(stages(), st.sampled_from([0, 1, 6, 30]))
def test_candidates_are_the_lowest_dips_kept_apart(s, units):
    r, expected = np.nan_to_num(s.scores, nan=9), []
    for run, (first, stop) in runs(s.cells.offsets):
        dips = [
            c
            for c in range(first + 1, stop - 1)
            if r[c - 1] > r[c] <= r[c + 1] and r[c] < np.float32(THRESHOLD)
        ]
        chosen = []
        for dip in sorted(dips, key=r.__getitem__):
            if all(
                abs(s.cells.time[dip] - s.cells.time[c]) >= int(units * s.units[run])
                for c in chosen
            ):
                chosen.append(dip)
        expected += sorted(chosen)
    assert (
        np.flatnonzero(choose_candidates(s.cells, s.scores, units * s.units)).tolist() == expected
    )


def cheapest_path(costs, switch_cost):
    paths = [(cost, [state]) for state, cost in enumerate(costs[0])]
    for row in costs[1:]:
        paths = [
            min(
                (total + cost + switch_cost * (path[-1] != state), [*path, state])
                for total, path in paths
            )
            for state, cost in enumerate(row)
        ]
    return min(paths)[1]


@given(seed=st.integers(0, 999), items=st.integers(1, 30), count=st.integers(1, 4))
def test_decoding_finds_the_cheapest_path(seed, items, count):
    costs, states = np.random.default_rng(seed).random((items, count)), np.zeros(items, np.int8)
    decode(costs.T.copy(), 0.4, 0, items, count, states)
    assert states.tolist() == cheapest_path(costs, 0.4)


@given(stages(), st.sampled_from([2.0, 20.0]))
def test_states_alternate_between_fitting_and_decoding(s, switch_cost):
    count = len(s.units)
    found = share_states(s.pieces, np.zeros(count, int), np.full(count, switch_cost), 1.5)
    for run, (first, stop) in runs(s.pieces.offsets):
        pieces = [cells_between(s, edge, edge + 1) for edge in range(first, stop - 1)]
        states = [int(s.values[0, cells] @ s.weights[0, cells] > 0) for cells in pieces]
        for _ in range(2):
            if len(set(states)) < 2:
                break
            costs = np.zeros((len(pieces), 2))
            members = [
                np.concatenate([p for p, st_ in zip(pieces, states, strict=True) if st_ == k])
                for k in (0, 1)
            ]
            for state, channel in itertools.product((0, 1), range(4)):
                v, w, floor = (
                    s.values[channel],
                    IMPORTANCE[channel] * s.weights[channel],
                    s.floors[channel, run],
                )
                if channel >= OWN and not all(w[cells].any() for cells in members):
                    continue
                mean, variance = moments(v[members[state]], w[members[state]])
                per_cell = np.log(variance + floor) + ((v - mean) ** 2 + floor) / (variance + floor)
                per_cell += 1.5 * np.log(w[members[state]].sum()) * (channel == 0)
                costs[:, state] += [w[cells] @ per_cell[cells] / 2 for cells in pieces]
            states = cheapest_path(costs, switch_cost)
        if len(pieces) > 1:
            assert np.diff(found[first : stop - 1]).tolist() == np.diff(states).tolist()


@given(stages(), st.sampled_from([0.5, 8.0]), st.integers(0, 99))
def test_merging_removes_the_cuts_that_do_not_pay(s, cost, seed):
    states = (np.random.default_rng(seed).random(len(s.pieces)) < 0.2).cumsum().astype(np.int8) % 2
    shared, other = np.full((2, len(s.units)), [[cost], [3 * cost]])
    expected = np.full(len(s.pieces), np.nan)
    for run, (first, stop) in runs(s.pieces.offsets):
        switches = [e for e in range(first + 1, stop - 1) if states[e] != states[e - 1]]
        edges = [first]
        for a, b in itertools.pairwise([first, *switches, stop - 1]):
            apart = sum(nats(s, run, e, e + 1) for e in range(a, b))
            edges += range(a + 1, b + 1) if nats(s, run, a, b) - apart >= 3 * cost else [b]
        while True:
            triples = list(zip(edges, edges[1:], edges[2:], strict=False))
            savings = [
                nats(s, run, a, c) - nats(s, run, a, b) - nats(s, run, b, c) for a, b, c in triples
            ]
            margins = [
                *(savings - np.where(np.isin(edges[1:-1], switches), cost, 3 * cost)),
                np.inf,
            ]
            assume((abs(np.diff(margins)) > 1e-6).all())  # rounding would settle a tie
            worst = [
                k for k in range(len(savings)) if margins[k] < 0 and margins[k] <= margins[k + 1]
            ]
            if not worst:
                break
            del edges[worst[0] + 1]
        expected[edges[1:-1]] = savings
    np.testing.assert_allclose(merge_pieces(s.pieces, states, shared, other), expected, atol=1e-4)


@given(stages())
def test_a_cut_moves_to_the_best_split_of_the_speeds_around_it(s):
    time, fix = s.fixes.time, s.cells.fix
    for cell in np.flatnonzero(s.candidates):
        window = np.arange(fix[cell - 2] + 1, fix[cell + 2] + 1)
        steps = time[window] - time[window - 1]
        speeds = s.fixes.length[window] / steps

        def misfit(first, window=window, steps=steps, speeds=speeds):
            return sum(
                steps[side].sum() * moments(speeds[side], steps[side])[1]
                for side in (window < first, window >= first)
            )

        (placed,), _ = place_cuts(s.fixes, s.cells, np.array([cell]), 0)
        dropouts = [
            i for i in window[steps > 0.6 * steps.sum()] if fix[cell - 1] < i <= fix[cell + 1]
        ]
        if dropouts:
            assert placed == dropouts[0]
        else:
            least = min(map(misfit, range(fix[cell - 1] + 2, fix[cell + 1] + 1)))
            assert misfit(placed) <= least + 1e-9 * misfit(0)
