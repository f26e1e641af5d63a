"""Turning a fit into a model: behaviours in order of speed, their reach, and their description."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.behaviours.learning import Fit, segment_starts
from fasttraj.methods.behaviours.model import CHANNEL_CONSTANTS, Model
from fasttraj.options import NS_PER_SECOND
from fasttraj.signals.cells import Cells
from fasttraj.signals.channels import OWN, SPEED, Channels, speed_channel, weight_row

# A behaviour reaches this many times faster and slower than nearly all of its spells; on a user's
# column, this many times its spread beyond nearly all of its cells.
_REACH = 2.0
_NEARLY_ALL = (0.01, 0.99)
_SPELL_CELLS = 6
_ANY = 1e30


def make_model(
    cells: Cells,
    channels: Channels,
    fit: Fit,
    *,
    unit_s: float,
    typical_speed: float,
    names: Sequence[Any] | None,
    columns: Sequence[str],
) -> Model:
    seconds = np.diff(cells.time, prepend=0).clip(0) / NS_PER_SECOND
    starts = segment_starts(fit.states)
    segment_s = np.add.reduceat(seconds, starts)
    spells = np.union1d(starts, np.arange(0, len(cells), _SPELL_CELLS))
    spell_s, spell_m = np.add.reduceat(seconds, spells), np.add.reduceat(cells.length, spells)
    cosine = cells.east * np.roll(cells.east, 1) + cells.north * np.roll(cells.north, 1)
    turn = np.degrees(np.arccos(cosine.clip(-1, 1)))
    has_turn = (cells.length > 0) & (np.roll(cells.length, 1) > 0)

    count = int(fit.states.max()) + 1
    high = np.full((count, len(channels.values)), _ANY)
    low = -high
    rows = []
    for state in range(count):
        members, segments = fit.states == state, fit.states[starts] == state
        own = fit.states[spells] == state
        slowest, fastest = np.quantile(spell_m[own] / spell_s[own], _NEARLY_ALL)
        for bound, speed in ((low, slowest / _REACH), (high, fastest * _REACH)):
            relative = np.float32(speed / typical_speed)
            bound[state, SPEED] = speed_channel(relative, CHANNEL_CONSTANTS.speed_knee)
        row = {
            "share_of_time": seconds[members].sum() / seconds[fit.states >= 0].sum(),
            "speed_mps": _quantile(cells.speed[members]),
            "slow_mps": _quantile(cells.speed[members], 0.1),
            "fast_mps": _quantile(cells.speed[members], 0.9),
            "turn_deg": _quantile(turn[members & has_turn]),
            "duration_s": _quantile(segment_s[segments]),
        }
        for channel, name in enumerate(columns, OWN):
            known = channels.values[channel, members & (channels.weights[weight_row(channel)] > 0)]
            row[f"median_{name}"] = _quantile(known)
            if len(known):
                spread = _REACH * np.sqrt(
                    fit.mixtures.variance[fit.mixtures.behaviour == state, channel].max()
                )
                low[state, channel], high[state, channel] = np.add(
                    np.quantile(known, _NEARLY_ALL), [-spread, spread]
                )
        rows.append(row)

    order = np.argsort([row["speed_mps"] for row in rows], kind="stable")
    mixtures: dict[str, Any] = vars(fit.mixtures) | {
        "behaviour": order.argsort()[fit.mixtures.behaviour]
    }
    return Model(
        **mixtures,
        low=low[order],
        high=high[order],
        unit_s=unit_s,
        typical_speed=typical_speed,
        switch_cost=fit.switch_cost,
        names=None if names is None else [names[state] for state in order],
        description={name: [rows[state][name] for state in order] for name in rows[0]},
    )


def _quantile(values: NDArray[Any], share: float = 0.5) -> float | None:
    return float(np.quantile(values, share)) if len(values) else None
