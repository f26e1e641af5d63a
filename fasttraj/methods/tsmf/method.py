"""The default method: its options, and its stages in order."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.base import Cuts, Method
from fasttraj.methods.space import Choice, Log, Scales, Space, ladder
from fasttraj.methods.tsmf.cells import Cells, make_cells
from fasttraj.methods.tsmf.channels import OWN, TURN, measure_channels, standardise
from fasttraj.methods.tsmf.constants import Constants
from fasttraj.methods.tsmf.merging import merge_pieces
from fasttraj.methods.tsmf.pearson import choose_candidates, pearson_scores
from fasttraj.methods.tsmf.pieces import make_pieces
from fasttraj.methods.tsmf.placing import place_cuts
from fasttraj.methods.tsmf.states import share_states
from fasttraj.motion.fixes import Fixes
from fasttraj.options import (
    NS_PER_SECOND,
    Duration,
    duration,
    either,
    names,
    nanoseconds,
    number,
    option,
)

UNITS_PER_MIN_DURATION = 4
_OWN_WEIGHT, _OWN_FLOOR = 3.0, 0.02
_LEAST_COST = 0.1


@dataclass(frozen=True, kw_only=True)
class TSMF(Method):
    """TS-MF on rolling windows of motion: Pearson candidates, shared states and MDL merging."""

    name = "tsmf"
    constants: ClassVar[Constants] = Constants()

    min_duration: Duration | Literal["auto"] = option(
        "auto", either(duration, "auto"), "The shortest segment, which also sets the scale."
    )
    penalty: float = option(1.0, number(0, 1e6, above=True), "Above 1 cuts less; below 1, more.")
    turn_weight: float = option(1.0, number(0, 1e3), "How much turning counts, from 0 for not.")
    channels: str | tuple[str, ...] | list[str] = option(
        (), names, "Your own numeric columns, to weigh beside the motion."
    )

    def channel_columns(self) -> tuple[str, ...]:
        return tuple(self.channels)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        return {
            "min_duration": Choice("auto", *ladder(scales.short_segment_s / 4, scales.segment_s)),
            "penalty": Log(0.05, 10),
            "turn_weight": Log(0.05, 5),
        }

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        k, own = self.constants, len(fixes.channels)
        run_ns = fixes.time[fixes.offsets[1:] - 1]
        if self.min_duration == "auto":
            unit_ns, shortest_ns = np.minimum(run_ns / k.units_per_run, k.unit_s * NS_PER_SECOND), 0
        else:
            shortest_ns = nanoseconds(self.min_duration)
            unit_ns = np.full(len(run_ns), shortest_ns / UNITS_PER_MIN_DURATION)
        cells = make_cells(fixes, unit_ns)
        channels = measure_channels(fixes, cells, None, k.speed_knee, k.surge_offset)
        floors, contrasts = np.empty((2, len(run_ns), OWN + own))
        least = np.array([k.speed_floor, k.turn_floor, k.surge_floor] + [_OWN_FLOOR] * own)
        standardise(cells.offsets, channels.values, channels.weights, least, floors, contrasts)

        pw = k.pearson_weight
        scores = pearson_scores(
            channels, np.array([1, pw * min(self.turn_weight, 1), pw] + [1] * own)
        )
        spacing_ns = np.maximum(k.spacing * unit_ns, shortest_ns).astype(np.int64)
        candidates = self.candidates(cells, scores, spacing_ns)
        turn_weight = k.turn_weight * self.turn_weight
        importance = np.array([1, turn_weight, k.surge_weight] + [_OWN_WEIGHT] * own)
        pieces = make_pieces(cells, channels, importance, candidates)

        contrasts[:, TURN] *= k.turnlead
        contrasts[:, TURN+1] = 0
        contrast = np.clip(contrasts.max(axis=1), 1, k.max_contrast)
        scale = (self.penalty * (np.minimum(unit_ns/k.unit_s/1e9,1)+.02)**k.short_power * contrast**-k.contrast_power).repeat(np.diff(pieces.offsets))
        credit = k.dropout_credit * pieces.dropout
        switches = np.maximum(k.switch_cost * scale - credit, _LEAST_COST)
        split = k.turn_in_split / k.turn_weight
        states = share_states(pieces, floors, contrasts.argmax(axis=1), switches, split, k.balance)
        shared = np.diff(states, prepend=np.int8(0)) != 0
        prices = np.maximum(
            np.where(shared, k.shared_cut_cost, k.cut_cost * (contrast**(k.contrast_power-k.cut_power)).repeat(np.diff(pieces.offsets))) * scale - credit, _LEAST_COST
        )
        savings = merge_pieces(pieces, floors, prices, shared)

        kept = np.flatnonzero(savings == savings)
        placed = place_cuts(fixes, cells, pieces.cell[kept], shortest_ns)
        starts = np.zeros(len(fixes), bool)
        starts[placed[placed >= 0] - int(k.lead)] = True
        if not details:
            return Cuts(starts)
        strength = np.zeros(len(fixes), np.float32)
        strength[placed[placed >= 0]] = savings[kept][placed >= 0]
        return Cuts(starts, strength, scores.repeat(np.diff(cells.fix, append=len(fixes))))

    def candidates(
        self, cells: Cells, scores: NDArray[np.float32], spacing_ns: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        return choose_candidates(cells, scores, self.constants.threshold, spacing_ns)
